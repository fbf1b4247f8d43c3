"""Any result as tables of text. They follow from its shape, so a new operation needs nothing here."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from service.operations.results import OperationResult
from service.report.wording import has_named_values, heading, interval, is_summary, level_name, number, spell, spread_of

Summaries = Mapping[str, Mapping[str, Any]]

MOST_ROWS = 100
MOST_COLUMNS = 6  # of records; more go in a second table

_SHOWN_ELSEWHERE = {*OperationResult.model_fields, "draws", "map", "mle", "statements", "observed"}
_CHECKS = {"ess_bulk": ("Bulk ESS", ",.0f"), "ess_tail": ("Tail ESS", ",.0f"), "r_hat": ("R-hat", ".3f")}


class TextTable(NamedTuple):
    title: str
    headings: Sequence[str]  # none for a list of facts
    rows: Sequence[Sequence[str]]
    left_out: int = 0

    @property
    def note(self) -> str:
        return f"{self.left_out:,} more rows are in the JSON result." if self.left_out else ""


def result_tables(result: Mapping[str, Any], level: float) -> list[TextTable]:
    tables: list[TextTable] = []
    facts = []
    for field, value in result.items():
        if field in _SHOWN_ELSEWHERE or not _says_something(field, value):
            continue
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        first = next(iter(parts), None)
        if is_summary(first):
            named = value if isinstance(value, dict) else by_name(value)
            tables.extend(_summary_tables(heading(field), named, level))
        elif isinstance(value, list) and isinstance(first, dict):
            tables.extend(_record_tables(heading(field), value, level))
        else:
            facts.append((heading(field), spell(value)))
    return [*tables, TextTable("Other figures" if tables else "Figures", (), facts)] if facts else tables


def _says_something(field: str, value: Any) -> bool:
    return value not in (None, [], {}) and not (field.endswith("_error") and value == 0)


def _row_name(record: Mapping[str, Any], row: int) -> str:
    return record.get("name") or f"row {row}"


def by_name(records: Sequence[Mapping[str, Any]]) -> Summaries:
    return {_row_name(record, row): record for row, record in enumerate(records)}


def by_variable(names: Iterable[str]) -> dict[str, list[str]]:
    """The names of the elements, under the name of their variable."""
    groups = defaultdict(list)
    for name in names:
        groups[name.partition("[")[0]].append(name)
    return groups


def leading_names(names: Collection[str], count: int) -> list[str]:
    """Up to `count` names, in order, taken in turns from each variable so that a long vector hides no other."""
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_variable(names).values()))
    chosen = set(itertools.islice((name for name in turns if name is not None), count))
    return [name for name in names if name in chosen]


def _summary_tables(title: str, summaries: Summaries, level: float) -> Iterator[TextTable]:
    shown = {name: summaries[name] for name in leading_names(summaries, MOST_ROWS)}
    quantiles = [quantile["probability"] for quantile in next(iter(shown.values()))["quantiles"]][:6]
    checks = [field for field in _CHECKS if any(summary.get(field) is not None for summary in shown.values())]
    headings = ["", "Mean", "SD", "Median", f"{level_name(level)} interval", *map(level_name, quantiles)]
    rows = []
    for name, summary in shown.items():
        if has_named_values(summary):
            continue  # the mean of some names says nothing
        spread = spread_of(summary)
        row = [name, *(number(summary[field], spread) for field in ("mean", "sd", "median")), interval(summary)]
        row += [number(value, spread) for value in _quantiles(summary, quantiles)]
        row += [spell(None) if summary.get(f) is None else format(summary[f], _CHECKS[f][1]) for f in checks]
        rows.append(row)
    if rows:
        yield TextTable(title, headings + [_CHECKS[field][0] for field in checks], rows, len(summaries) - len(shown))

    points = [{"name": name, **point} for name, summary in shown.items() for point in summary.get("points") or ()]
    if points:
        yield from _record_tables(f"{title} at the values asked for", points, level)
    chances = [
        {"name": name, "value": value, "probability": probability}
        for name, summary in shown.items()
        for value, probability in (summary.get("probabilities") or {}).items()
    ]
    if chances and (len(chances) <= MOST_ROWS // 4 or not rows):
        if len(chances) > MOST_ROWS:
            chances.sort(key=lambda chance: -chance["probability"])
        yield from _record_tables("Probabilities", chances, level)


def _quantiles(summary: Mapping[str, Any], probabilities: Sequence[float]) -> list[float | None]:
    values = {quantile["probability"]: quantile["value"] for quantile in summary["quantiles"]}
    return [values.get(probability) for probability in probabilities]


def _record_tables(title: str, records: Sequence[Mapping[str, Any]], level: float) -> Iterator[TextTable]:
    """One table of the plain numbers, and others of the wider fields, so that each fits a page."""
    shown = records[:MOST_ROWS]
    kinds: dict[str, str] = {}
    for record in shown:
        for field, value in record.items():
            if _says_something(field, value) and field != "name":
                is_plain = not isinstance(value, dict | list)
                estimates = f": median and {level_name(level)} interval"
                kinds[field] = "" if is_plain else estimates if is_summary(value) else ": details"
    for kind in sorted(set(kinds.values()), key=lambda kind: (kind == ": details", kind)):
        alike = [field for field in kinds if kinds[field] == kind]
        for start in range(0, len(alike), MOST_COLUMNS):
            fields = alike[start : start + MOST_COLUMNS]
            rows = [[_row_name(each, row), *(spell(each.get(f)) for f in fields)] for row, each in enumerate(shown)]
            continued = ", continued" if start else ""
            yield TextTable(title + kind + continued, ["", *map(heading, fields)], rows, len(records) - len(shown))
