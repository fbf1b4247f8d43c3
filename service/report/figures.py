"""Which plots suit a result, and what each one means."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from service.report import plots
from service.report.plots import Curve, Estimate
from service.report.tables import by_name, by_variable
from service.report.verdict import Outcome, study_rates
from service.report.wording import ends_of, level_name

MOST_NAMED_ROWS = 40
EXTREMES = 8  # from each end of a vector too long to name
MOST_FORESTS = 3


class Figure(NamedTuple):
    title: str
    caption: str
    svg: Markup | None  # without one, the caption says why


def result_figures(outcome: Outcome) -> list[Figure]:
    """The plots that need nothing but the result."""
    return list(_FIGURES[outcome.operation](outcome)) if outcome.operation in _FIGURES else []


def _estimates(summaries: Mapping[str, Mapping[str, Any] | None]) -> list[Estimate]:
    found = [(name, summary["median"], *ends_of(summary)) for name, summary in summaries.items() if summary]
    return [Estimate(*fields) for fields in found if plots.can_draw(fields[1:])]  # type: ignore[arg-type]


def _forests(title: str, estimates: list[Estimate], level: float, as_percent: bool = False) -> Iterator[Figure]:
    caption = f"Each dot is a median, and its line the {level_name(level)} interval."
    if len(estimates) > MOST_NAMED_ROWS:
        estimates = sorted(estimates, key=lambda estimate: estimate.median)
        overview = f"The {len(estimates):,} medians in order, with {level_name(level)} intervals."
        yield Figure(title, overview, plots.caterpillar(estimates))
        title, estimates = f"{title}: the lowest and the highest", estimates[:EXTREMES] + estimates[-EXTREMES:]
    if estimates:
        yield Figure(title, caption, plots.forest(estimates, as_percent))


def _bars(title: str, caption: str, entries: Sequence[Mapping[str, Any]], field: str) -> Iterator[Figure]:
    are_probabilities = field.startswith("probability")
    known = [(entry["name"], entry[field]) for entry in entries if plots.can_draw([entry.get(field)])]
    if len(known) > MOST_NAMED_ROWS:
        known = sorted(known, key=lambda bar: bar[1], reverse=are_probabilities)[:MOST_NAMED_ROWS]
        caption += f" The best {MOST_NAMED_ROWS} are shown."
    if known:
        yield Figure(title, caption, plots.bars(dict(known), are_probabilities))


def _groups(outcome: Outcome) -> Iterator[Figure]:
    summaries = outcome.summaries
    vectors = [(variable, names) for variable, names in by_variable(summaries).items() if len(names) > 2]
    # The last are derived from the others, and so are on the scale that people care about.
    for variable, names in vectors[::-1][:MOST_FORESTS]:
        estimates = _estimates({name: summaries[name] for name in names})
        yield from _forests(f"Each value of {variable}", estimates, outcome.level)


def _predictions(outcome: Outcome) -> Iterator[Figure]:
    predictions = outcome.result["predictions"]
    chances = predictions[0].get("probabilities") if len(predictions) == 1 else None
    if chances and len(chances) <= MOST_NAMED_ROWS:
        yield Figure("The prediction", "The probability of each value.", plots.bars(chances))
    else:
        yield from _forests("Each prediction", _estimates(by_name(predictions)), outcome.level)


def _hypotheses(outcome: Outcome) -> Iterator[Figure]:
    null = outcome.result["probability_null"]
    entries = [
        {"name": outcome.request["null_hypothesis"], "probability": null},
        {"name": outcome.request.get("alternative") or "the alternative", "probability": 1 - null},
    ]
    yield from _bars("The hypotheses", "The probability of each, given the data.", entries, "probability")


def _models(outcome: Outcome) -> Iterator[Figure]:
    caption = "The probability of each model, if one of them is right."
    yield from _bars("The models", caption, outcome.result["models"], "probability")


def _arms(outcome: Outcome) -> Iterator[Figure]:
    arms = outcome.result.get("arms") or []
    yield from _bars("Which arm is the best?", "The probability that each is.", arms, "probability_best")
    values = _estimates({arm["name"]: arm["value"] for arm in arms})
    yield from _forests("The value of each arm", values, outcome.level, outcome.request.get("metric") == "conversion")
    if lifts := _estimates({arm["name"]: arm.get("lift") for arm in arms[1:]}):
        yield from _forests(f"Lift over {arms[0]['name']}", lifts, outcome.level, as_percent=True)


def _actions(outcome: Outcome) -> Iterator[Figure]:
    actions = outcome.result.get("actions") or []
    yield from _bars("The actions", "The expected loss of each. Lower is better.", actions, "expected_loss")


def _risk_curves(outcome: Outcome) -> Iterator[Figure]:
    rules = outcome.result["rules"]
    truths = np.array(outcome.result.get("truths") or outcome.request.get("truths") or [], float)
    order = np.argsort(truths)
    lines = {
        rule["name"]: Curve(truths[order], np.array(rule["risks"], float)[order])
        for rule in rules[: len(plots.SERIES)]
        if len(truths) and len(rule.get("risks") or ()) == len(truths)
    }
    if lines:
        caption = "Each rule's average loss at each of the true values asked about. Lower is better."
        yield Figure(
            "Risk curves", caption, plots.risk_curves(lines, (outcome.request.get("model") or {}).get("states"))
        )
    elif len(rules) > 1:
        yield from _bars("The rules", "The risk of each in the worst case. Lower is better.", rules, "max_risk")


def _rates(outcome: Outcome) -> Iterator[Figure]:
    yield Figure("In repeated studies", "How often each thing happens.", plots.bars(study_rates(outcome)))


_FIGURES: dict[str, Callable[[Outcome], Iterator[Figure]]] = {
    "posterior": _groups,
    "sample": _groups,
    "predict": _predictions,
    "test": _hypotheses,
    "compare": _models,
    "ab-test": _arms,
    "decide": _actions,
    "risk": _risk_curves,
    "calibrate": _rates,
}
