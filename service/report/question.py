"""What was asked, as tables. Lists of data are only counted, since the page gets forwarded."""

from collections.abc import Iterator, Mapping
from typing import Any

from service.report.tables import MOST_ROWS, TextTable
from service.report.verdict import Outcome
from service.report.wording import heading, shorten, spell

LONGEST_LINE = 500
MOST_MODELS = 10

_DATA_FIELDS = ("data", "new")
_SHOWN_ELSEWHERE = ("model", "models", "arms", "seed", "time_limit_seconds", "density_points")


def question_tables(outcome: Outcome) -> Iterator[TextTable]:
    request = outcome.request
    if model := request.get("model"):
        stated = {**model, "statements": model.get("statements") or outcome.result.get("statements")}
        yield _facts("The model", {**stated, "prior": None} if outcome.result.get("prior") else stated)
    for entry, found in zip(
        (request.get("models") or ())[:MOST_MODELS], outcome.result.get("models", ()), strict=False
    ):
        yield _facts(f"The model {found['name']}", entry.get("model") or {"job": entry["job"]})
    if arms := request.get("arms"):
        rows = [(arm["name"], _data(arm.get("data") or {})) for arm in arms[:MOST_ROWS]]
        yield TextTable("The data", (), rows)
    others = _facts("The question", {field: request[field] for field in request if field not in _SHOWN_ELSEWHERE})
    if others.rows:
        yield others


def _facts(title: str, fields: Mapping[str, Any]) -> TextTable:
    return TextTable(title, (), [(heading(f), _text(f, value)) for f, value in fields.items() if value is not None])


def _text(field: str, value: Any) -> str:
    if field in _DATA_FIELDS:
        return _data(value)
    if isinstance(value, list) and all(isinstance(line, str | dict) for line in value):
        lines = list(map(spell, value[:MOST_ROWS]))
        lines += [f"… and {len(value) - MOST_ROWS:,} more"] * (len(value) > MOST_ROWS)
        return "\n".join(shorten(line, LONGEST_LINE) for line in lines)
    return shorten(spell(value), LONGEST_LINE)


def _data(data: Mapping[str, Any]) -> str:
    if columns := data.get("columns"):
        return f"{len(next(iter(columns.values()))):,} rows of {shorten(', '.join(columns), LONGEST_LINE)}"
    return ", ".join(_datum(field, value) for field, value in data.items() if value is not None)


def _datum(field: str, value: Any) -> str:
    if not isinstance(value, list):
        return f"{field}={spell(value)}"
    return f"{len(value):,} {field}" if field in ("values", "rows") else f"{len(value):,} values of {field}"
