"""Summaries of draws, with R-hat, effective sizes and Monte Carlo errors equal to ArviZ's."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.pareto import fit_pareto
from engine.draws import Draws, Variable
from engine.errors import Caveat
from engine.kernels import summaries as kernels
from engine.summary import Summary, SummarySettings
from engine.table import number_label

_VALUES_PER_BLOCK = 32_000  # a block's draws, ranks and sorted copy stay in the second-level cache
_MOST_LISTED_VALUES = 1_000
_DENSITY_RANGE = (0.001, 0.999)

# A moment is withheld when Hill's tail index and the Pareto shape both pass these. In theory the variance goes at ½
# and the mean at 1; the margins allow for noise in 4,000 draws, so that a Cauchy's mean is caught. Hill's index is
# steady but overstates light tails, and the Pareto shape is unbiased but noisy, hence both.
_NO_VARIANCE = (0.47, 0.42)
_NO_MEAN = (0.75, 0.6)


class DrawSummaries(NamedTuple):
    summaries: dict[str, Summary]
    warnings: list[Caveat]
    stuck_chains: list[int]  # those that never moved in some continuous element that other draws vary in


def summarise_draws(draws: Draws, settings: SummarySettings, control: Control) -> DrawSummaries:
    """Summarise each element. One that never varies has no R-hat or effective size; a NaN leaves nothing to say."""
    elements, chains, length = draws.values.shape
    owners = [variable for variable in draws.variables for _ in range(variable.size)]
    step = max(1, min(_VALUES_PER_BLOCK // (chains * length), -(-elements // 2)))

    def summarise_block(start: int) -> list[tuple[Summary, int]]:
        values = np.ascontiguousarray(draws.values[start : start + step], dtype=np.float64)
        return _summarise_block(values, owners[start : start + step], settings)

    rows = [row for block in control.map(summarise_block, range(0, elements, step)) for row in block]
    summaries = {name: summary for name, (summary, _) in zip(draws.element_names, rows, strict=True)}
    return DrawSummaries(summaries, _warnings(summaries), sorted({chain for _, chain in rows if chain >= 0}))


def list_names(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def _summarise_block(values: Floats, owners: list[Variable], settings: SummarySettings) -> list[tuple[Summary, int]]:
    described, ordered, _ = _describe(values, settings.level)
    for element in np.flatnonzero((described[:, kernels.ESS_MEAN :] == kernels.TOO_SLOW).any(axis=1)):
        series = _describe(values[element : element + 1], settings.level)[2]
        described[element, kernels.ESS_MEAN :] = [_effective_size_by_fft(each) for each in series]

    tail = (1 - settings.level) / 2
    probabilities = np.array([0.5, tail, 1 - tail, *settings.quantiles])
    quantiles = _quantiles(ordered, probabilities).tolist()
    rows = []
    for variable, row, points, ascending in zip(owners, described.tolist(), quantiles, ordered, strict=True):
        if math.isnan(ascending[-1]):
            rows.append((_undefined(), -1))
            continue
        if variable.discrete:  # the smallest value whose share reaches the probability
            points = ascending[np.ceil(probabilities * len(ascending)).astype(int).clip(1) - 1].tolist()
        summary = _summary(row, points, settings)
        if variable.discrete:
            _add_probabilities(summary, ascending)
        elif settings.density_points and ascending[0] < ascending[-1]:
            _add_density(summary, ascending, settings.density_points)
        if row[kernels.TAIL_INDEX] > _NO_VARIANCE[0] and not variable.bounded:
            _withhold_moments(summary, ascending, row[kernels.TAIL_INDEX])
        stuck = row[kernels.STUCK_CHAIN]
        # A quantity that mostly takes one value, like max(0, x), can rightly hold it for a whole chain.
        is_smooth = not variable.discrete and row[kernels.HDI_LOWER] < row[kernels.HDI_UPPER]
        rows.append((summary, int(stuck) if stuck >= 0 and is_smooth else -1))
    return rows


def _describe(values: Floats, level: float) -> tuple[Floats, Floats, Floats]:
    elements, chains, length = values.shape
    order = np.argsort(values.reshape(elements, -1))
    described, ordered = np.full((elements, kernels.COLUMNS), np.nan), np.empty(order.shape)
    series = np.empty((kernels.SERIES, 2 * chains, length // 2))
    kernels.describe(values, order, _normal_scores(series[0].size), float(level), ordered, series, described)
    return described, ordered, series


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> Floats:
    """Blom's scores for the ranks 1, 1.5, 2, … count."""
    scores = special.ndtri((np.arange(2, 2 * count + 1) / 2 - 0.375) / (count + 0.25))
    scores.flags.writeable = False
    return scores


def _effective_size_by_fft(series: Floats) -> float:
    length = series.shape[1]
    size = 1 << (2 * length).bit_length()
    power = np.abs(np.fft.rfft(series - series.mean(axis=1, keepdims=True), size)) ** 2
    return kernels.effective_size(series, np.fft.irfft(power.mean(axis=0), size)[:length] / length)


def _quantiles(ordered: Floats, probabilities: Floats) -> Floats:
    last = ordered.shape[-1] - 1
    places = probabilities * last
    below = places.astype(np.int64)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    with np.errstate(invalid="ignore"):
        return np.where(low == high, low, low + (places - below) * (high - low))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _summary(row: list[float], points: list[float], settings: SummarySettings) -> Summary:
    median, lower, upper, *quantiles = points
    return {
        "mean": _finite(row[kernels.MEAN]),
        "sd": _finite(row[kernels.SD]),
        "median": median,
        "mode": row[kernels.MODE],
        "interval": {"lower": lower, "upper": upper},
        "hdi": {"lower": row[kernels.HDI_LOWER], "upper": row[kernels.HDI_UPPER]},
        "quantiles": [{"probability": p, "value": q} for p, q in zip(settings.quantiles, quantiles, strict=True)],
        "mcse": _finite(row[kernels.SD] / math.sqrt(row[kernels.ESS_MEAN]) if row[kernels.SD] else 0.0),
        "ess_bulk": _finite(row[kernels.ESS_BULK]),
        "ess_tail": _finite(min(row[kernels.ESS_LOW], row[kernels.ESS_HIGH])),
        "r_hat": _finite(row[kernels.R_HAT]),
    }


def _undefined() -> Summary:
    return {"mean": None, "sd": None, "median": None, "mode": None, "interval": None, "hdi": None, "quantiles": []}


def _add_probabilities(summary: Summary, ascending: Floats) -> None:
    starts = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1]]))
    values, shares = ascending[starts], np.diff(starts, append=len(ascending)) / len(ascending)
    if len(values) <= _MOST_LISTED_VALUES:
        summary["probabilities"] = dict(zip(map(number_label, values.tolist()), shares.tolist(), strict=True))
    # Among many rare values the commonest is noise, and the smoothed peak is the better guess.
    is_concentrated = shares.max() > 0.05
    nearest = np.abs(values - (summary["mode"] or 0.0)).argmin()
    summary["mode"] = float(values[shares.argmax() if is_concentrated else nearest])


def _add_density(summary: Summary, ascending: Floats, count: int) -> None:
    lower, upper = _quantiles(ascending, np.array(_DENSITY_RANGE))
    if math.isfinite(upper - lower):
        points = np.linspace(lower, upper, count)
        pairs = zip(points.tolist(), kernels.smoothed_density(ascending, points).tolist(), strict=True)
        summary["density"] = [{"value": value, "density": _finite(density)} for value, density in pairs]


def _withhold_moments(summary: Summary, ascending: Floats, tail_index: float) -> None:
    size = int(min(len(ascending) / 5, 3 * math.sqrt(len(ascending))))
    if size < 20 or summary["mean"] is None:
        return
    tails = ascending[-size:] - ascending[-size - 1], (ascending[size] - ascending[:size])[::-1]
    shape = max(fit_pareto(excesses)[0] for excesses in tails)
    # One long stay in the tail looks like a heavy one, so correlated draws have to show more.
    worth = min((summary.get("ess_tail") or 1.0) / len(ascending), 1.0)
    doubt = (1 / math.sqrt(worth) - 1) * 1.5 / math.sqrt(size)  # the shape's standard error, over independent draws'
    if shape > _NO_VARIANCE[1] + doubt * (tail_index < _NO_MEAN[0]):
        summary["sd"] = summary["mcse"] = None
    if tail_index > _NO_MEAN[0] and shape > _NO_MEAN[1]:
        summary["mean"] = None


def _warnings(summaries: dict[str, Summary]) -> list[Caveat]:
    undefined = [name for name, summary in summaries.items() if summary["median"] is None]
    heavy = [name for name, summary in summaries.items() if summary["sd"] is None and summary["median"] is not None]
    warnings: list[Caveat] = []
    if undefined:
        message = f"{list_names(undefined)}: not a number for some draws (a log of a negative, or 0/0), so left null."
        warnings.append({"code": "undefined-value", "message": message})
    if heavy:
        message = (
            f"{list_names(heavy)}: the tail is so heavy that the sd, and the mean where null, probably do not exist. "
            "Use the median and the interval."
        )
        warnings.append({"code": "missing-moment", "message": message})
    return warnings
