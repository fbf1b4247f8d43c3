"""What a result says and how far to trust it, in words for someone who is not a statistician."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from service.report.tables import Summaries, by_variable
from service.report.wording import ends_of, has_named_values, level_name, number, percent, spell, spread_of

DEFAULT_LEVEL = 0.95
NAMED_ESTIMATES = 4
CLEAR_LEAD = 0.95  # the probability from which an arm or a model is called the best
# Bayes factors from which the evidence earns each word (Lee and Wagenmakers' reading of Jeffreys' scale).
_EVIDENCE = {30: "very strong", 10: "strong", 3: "moderate", 1: "only weak"}
_CHECKED = {
    "exact": "The method is exact.",
    **dict.fromkeys(["laplace", "vi", "bic"], "The computation is an approximation, which passed its checks."),
}


class Outcome(NamedTuple):
    """A request and its result, both as plain JSON values."""

    operation: str
    request: Mapping[str, Any]
    result: Mapping[str, Any]

    @property
    def level(self) -> float:
        return self.request.get("level", DEFAULT_LEVEL)

    @property
    def summaries(self) -> Summaries:
        """Of a `posterior` or `sample`. The quantities come first, since they are what was asked about."""
        return {**self.result["quantities"], **self.result["parameters"]}


class Verdict(NamedTuple):
    findings: list[str]
    trust: str
    grade: Literal["sound", "caution", "unsound"]


def verdict_on(outcome: Outcome) -> Verdict:
    result = outcome.result
    if not result["diagnostics"]["converged"]:
        advice = "The computation failed its checks, so the figures may be far off. The warnings say what to try."
        return Verdict(["Do not act on these numbers."], advice, "unsound")
    findings = _FINDINGS[outcome.operation](outcome) if outcome.operation in _FINDINGS else []
    checked = _CHECKED.get(result["method"], "The computation passed its checks.")
    if result["warnings"]:
        return Verdict(findings, f"{checked} Read the warnings before you act on it.", "caution")
    return Verdict(findings, f"{checked} The answer holds as far as the model suits the data.", "sound")


def provenance(result: Mapping[str, Any]) -> str:
    """The method, the seed and the diagnostics, in a line."""
    facts = {
        "method": result["method"],
        "seed": None if result["seed"] is None else str(result["seed"]),
        **result["diagnostics"],
    }
    return " · ".join(
        f"{name.replace('_', ' ')}: {spell(value)}" for name, value in facts.items() if value not in (None, [])
    )


def _estimate(name: str, summary: Mapping[str, Any], level: float) -> str:
    chances = summary.get("probabilities")
    if chances and (len(chances) == 2 or has_named_values(summary)):
        likeliest = max(chances, key=chances.__getitem__)
        return f"{name} is most likely {likeliest}, with a probability of {percent(chances[likeliest])}."
    if None in ends_of(summary):
        return f"{name} has no range that can be stated."
    median, lower, upper = (number(value, spread_of(summary)) for value in (summary["median"], *ends_of(summary)))
    return f"{name} is about {median}, and lies between {lower} and {upper} with {level_name(level)} probability."


def _estimates(summaries: Summaries, level: float) -> list[str]:
    """Of the first few quantities, with a long vector in one sentence."""
    findings = []
    for variable, names in by_variable(summaries).items():
        medians = {name: summaries[name]["median"] for name in names if summaries[name]["median"] is not None}
        if len(medians) < NAMED_ESTIMATES:
            findings += [_estimate(name, summaries[name], level) for name in names[:NAMED_ESTIMATES]]
        else:
            ends = [pick(medians, key=medians.__getitem__) for pick in (min, max)]
            low, high = (f"{number(medians[name], spread_of(summaries[name]))} for {name}" for name in ends)
            findings.append(f"The {len(names):,} values of {variable} run from about {low} to {high}.")
        if len(findings) >= NAMED_ESTIMATES:
            break
    return findings[:NAMED_ESTIMATES]


def _posterior(outcome: Outcome) -> list[str]:
    return _estimates(outcome.summaries, outcome.level)


def _predict(outcome: Outcome) -> list[str]:
    predictions = outcome.result["predictions"]
    if len(predictions) > 1:
        return [f"There are {len(predictions):,} predictions, each with the range that it is likely to fall in."]
    return [_estimate("The prediction", summary, outcome.level) for summary in predictions]


def _test(outcome: Outcome) -> list[str]:
    null, log_factor = outcome.request["null_hypothesis"], outcome.result["log_bayes_factor_10"]
    rival = f", rather than {outcome.request['alternative']}," if outcome.request.get("alternative") else ""
    findings = [f"The probability that {null}{rival} is {percent(outcome.result['probability_null'])}."]
    if log_factor is not None:
        strength = next(word for factor, word in _EVIDENCE.items() if abs(log_factor) >= math.log(factor))
        findings.append(f"The data are {strength} evidence {'against' if log_factor > 0 else 'for'} it.")
    return findings


def _leader(entries: list[Mapping[str, Any]], field: str, kind: str) -> tuple[Mapping[str, Any], str]:
    best = max(entries, key=lambda entry: entry[field])
    chance = percent(best[field])
    if best[field] >= CLEAR_LEAD:
        return best, f"The best {kind} is {best['name']}, with a probability of {chance}."
    return best, f"No {kind} is clearly the best. The likeliest is {best['name']}, with a probability of {chance}."


def _compare(outcome: Outcome) -> list[str]:
    models = [model for model in outcome.result["models"] if model["probability"] is not None]
    return [_leader(models, "probability", "model")[1]] if models else []


def _ab_test(outcome: Outcome) -> list[str]:
    arms = outcome.result.get("arms")
    if not arms:
        return [f"The arms to play next are {spell(outcome.result['chosen'])}."]
    best, finding = _leader(arms, "probability_best", "arm")
    findings = [finding]
    if best is not arms[0] and best.get("difference"):
        findings.append(_estimate(f"Its lead over {arms[0]['name']}", best["difference"], outcome.level))
    if best["expected_loss"] is not None:
        findings.append(f"Choosing it now has an expected loss of {number(best['expected_loss'])}.")
    return findings


def _decide(outcome: Outcome) -> list[str]:
    result = outcome.result
    if len(result.get("rows") or ()) > 1:
        return [f"The best choice for each of the {len(result['rows']):,} rows is below."]
    kind = "estimate" if result.get("action") is None else "action"
    return [f"The best {kind} is {spell(result.get(kind))}, with an expected loss of {spell(result['expected_loss'])}."]


def _risk(outcome: Outcome) -> list[str]:
    findings = []
    rules = outcome.result["rules"]
    for field, measure in [("bayes_risk", "On average over the prior"), ("max_risk", "In the worst case")]:
        if known := [rule for rule in rules if rule.get(field) is not None]:
            best = min(known, key=lambda rule: rule[field])
            risk = "the least risk," if len(rules) > 1 else "a risk of"
            findings.append(f"{measure}, the rule {best['name']} has {risk} {number(best[field])}.")
    for rule in rules[:NAMED_ESTIMATES]:
        if rule.get("type_1_error") is not None and rule.get("type_2_error") is not None:
            findings.append(
                f"The rule {rule['name']} rejects a true null {percent(rule['type_1_error'])} of the time, "
                f"and keeps a false one {percent(rule['type_2_error'])} of the time."
            )
    return findings


def study_rates(outcome: Outcome) -> dict[str, float]:
    """How often each thing happened in the studies that `calibrate` simulated."""
    events = {"coverage": f"The {level_name(outcome.level)} interval holds the truth"}
    if outcome.request.get("stop_when"):
        events |= {"stop_probability": "It ends with a finding", "wrong_stop_probability": "It ends with a wrong one"}
    return {event: outcome.result[field] for field, event in events.items()}


def _calibrate(outcome: Outcome) -> list[str]:
    design = f"The study has a size of {spell(outcome.result['size'])}"
    if outcome.request.get("stop_when"):
        design += f", and stops at a probability of {spell(outcome.result['probability'])}"
    return [f"{design}.", *(f"{event} {percent(rate)} of the time." for event, rate in study_rates(outcome).items())]


def _integrate(outcome: Outcome) -> list[str]:
    estimate, error = outcome.result["estimate"], outcome.result["standard_error"]
    return [f"The expectation is {number(estimate, error)}, with a standard error of {number(error, error)}."]


_FINDINGS: dict[str, Callable[[Outcome], list[str]]] = {
    "posterior": _posterior,
    "sample": _posterior,
    "predict": _predict,
    "test": _test,
    "compare": _compare,
    "ab-test": _ab_test,
    "decide": _decide,
    "risk": _risk,
    "calibrate": _calibrate,
    "integrate": _integrate,
}
