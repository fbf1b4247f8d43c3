"""Numbers and other values of a result, spelled for reading."""

import math
import re
from collections.abc import Mapping
from typing import Any

ABSENT = "–"
LISTED_VALUES = 8

_is_number = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?").fullmatch
_CAPITALS = {"bayes": "Bayes", **{word: word.upper() for word in ("aic", "bic", "cdf", "elpd", "ess", "loo", "sd")}}


def number(value: float | None, spread: float | None = None) -> str:
    """About four figures; or, given the `spread` of the quantity, as many as show two figures of that."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if not spread or not math.isfinite(spread):
        if 1_000 <= abs(value) < 1e12:
            return f"{value:,.2f}".removesuffix(".00")
        return f"{value:.8f}".rstrip("0") if 1e-6 <= abs(value) < 1e-4 else f"{value:.4g}"
    places = 1 - math.floor(math.log10(spread))
    if places <= 8 and abs(value) < 1e12:
        return f"{value:z,.{max(places, 0)}f}"
    figures = places + math.floor(math.log10(abs(value) or spread))
    return f"{value:.{min(max(figures, 1), 16)}e}"


def percent(probability: float) -> str:
    """Never rounded to a certainty."""
    if probability < 0.001:
        return "under 0.1%"
    return "over 99.9%" if probability > 0.999 else f"{probability:.1%}"


def level_name(level: float) -> str:
    return f"{100 * level:.10g}%"


def is_summary(value: Any) -> bool:
    return isinstance(value, Mapping) and "median" in value and "hdi" in value and "quantiles" in value


def has_named_values(summary: Mapping[str, Any]) -> bool:
    """Whether the quantity's values are not numbers: a finite model's states."""
    return not all(map(_is_number, summary.get("probabilities") or ()))


def spread_of(summary: Mapping[str, Any]) -> float | None:
    """Like the sd, but there even when the tails are too heavy for one. None if the values are discrete."""
    lower, upper = ends_of(summary)
    is_discrete = bool(summary.get("probabilities"))
    return None if is_discrete or lower is None or upper is None else upper / 4 - lower / 4


def ends_of(summary: Mapping[str, Any]) -> tuple[float | None, float | None]:
    interval = summary["interval"] or {}
    return interval.get("lower"), interval.get("upper")


def interval(summary: Mapping[str, Any]) -> str:
    lower, upper = ends_of(summary)
    spread = spread_of(summary)
    return ABSENT if lower is None and upper is None else f"{number(lower, spread)} to {number(upper, spread)}"


def spell(value: Any) -> str:
    """Any value of a request or result, in a line."""
    match value:
        case None:
            return ABSENT
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            # A probability just short of 1 must not read as 1.
            return f"{value:.12g}" if 0.9999 < value < 1 else number(value)
        case list():
            more = f", … ({len(value):,} in all)" if len(value) > LISTED_VALUES else ""
            return f"[{', '.join(map(_spell_part, value[:LISTED_VALUES]))}{more}]"
        case dict() if is_summary(value):
            return f"{number(value['median'], spread_of(value))} ({interval(value)})"
        case dict():
            fields = [f"{key}={_spell_part(part)}" for key, part in value.items() if key != "type" and part is not None]
            listed = ", ".join(fields[:LISTED_VALUES]) + (", …" if len(fields) > LISTED_VALUES else "")
            return f"{value['type']}({listed})".removesuffix("()") if isinstance(value.get("type"), str) else listed
    return str(value)


def _spell_part(value: Any) -> str:
    """Within a list, where commas already have a meaning."""
    if isinstance(value, int | float):
        return spell(value).replace(",", "")
    return f"({spell(value)})" if isinstance(value, dict) and "type" not in value else spell(value)


def heading(field: str) -> str:
    text = " ".join(_CAPITALS.get(word, word) for word in field.split("_"))
    return text[0].upper() + text[1:]


def shorten(text: str, length: int) -> str:
    """Cut in the middle, since names in a group tend to differ at the end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
