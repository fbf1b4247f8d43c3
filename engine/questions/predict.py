"""What new data will look like."""

from collections.abc import Sequence
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.distributions.base import Distribution, VectorDistribution
from engine.draws import Draws, Variable
from engine.families.base import ConjugatePosterior
from engine.kernels.summaries import smoothed_density
from engine.language.expression import compile_expression
from engine.posterior import Posterior, check_stored_values
from engine.questions.quantities import exact_distribution, quantity_draws
from engine.summary import Summary, SummarySettings

NEW_DATA_STREAM = 1
POINTS_BETWEEN_CHECKS = 200  # the slowest distribution function takes a tenth of a second over this many


class Point(TypedDict):
    value: float
    density: float | None
    cdf: float | None
    row: NotRequired[list[float]]


class Prediction(Summary):
    points: list[Point]
    name: NotRequired[str]
    column: NotRequired[str]
    row: NotRequired[int]
    group: NotRequired[str]
    remaining: NotRequired[Summary]
    draws: NotRequired[Floats]


class PredictionSettings(NamedTuple):
    summary: SummarySettings
    at: Sequence[float] = ()
    include_draws: bool = False


def describe_exact(distribution: Distribution, settings: PredictionSettings, control: Control) -> Prediction:
    points: list[Point] = []
    for start in range(0, len(settings.at), POINTS_BETWEEN_CHECKS):
        values = np.array(settings.at[start : start + POINTS_BETWEEN_CHECKS], float)
        with np.errstate(over="ignore"):
            points += _points(values, np.exp(distribution.log_density(values)), distribution.cdf(values))
        control.check()
    return cast(Prediction, {**distribution.summary(settings.summary), "points": points})


def describe_draws(posterior: Posterior, values: Floats, settings: PredictionSettings) -> Prediction:
    """Of a continuous quantity whose `values`, of shape (chain, draw), follow from the posterior's draws."""
    summaries = posterior.summarise_draws(Draws((Variable("the prediction"),), values[None]), settings.summary)
    points = points_of_draws(values, settings.at, False, posterior.control)
    return cast(Prediction, {**summaries["the prediction"], "points": points})


def points_of_draws(values: Floats, at: Sequence[float], is_discrete: bool, control: Control) -> list[Point]:
    control.check()
    ascending, points = np.sort(values, axis=None), np.array(at, float)
    shares = ascending.searchsorted(points, "right") / len(ascending)
    if is_discrete:
        return _points(points, shares - ascending.searchsorted(points) / len(ascending), shares)
    # The smoother mirrors the draws at their extremes, so means nothing beyond them.
    densities = [smoothed_density(ascending, np.array([x]))[0] if ascending[0] <= x <= ascending[-1] else 0 for x in at]
    return _points(points, np.array(densities, float), shares)


def _points(values: Floats, densities: Floats, shares: Floats) -> list[Point]:
    columns = values.tolist(), densities.tolist(), shares.tolist()
    return [{"value": x, "density": density, "cdf": cdf} for x, density, cdf in zip(*columns, strict=True)]


def predict_observation(
    posterior: ConjugatePosterior, size: float, settings: PredictionSettings, rows: Sequence[Floats] = ()
) -> list[Prediction]:
    """One prediction, or one for each element of a vector. At `rows`, the density is that of the whole vector."""
    family, control = posterior.family, posterior.control
    predictive = family.predictive(posterior.belief, size)
    if isinstance(predictive, VectorDistribution):
        densities = [_joint_density(predictive, row, control) for row in rows]
        predictions = []
        for index, name in enumerate(family.variables[0].axes[0].keys):
            control.check()
            prediction = describe_exact(predictive.marginal(index), settings, control)
            prediction["name"] = name
            prediction["points"] += [
                {"value": row[index], "density": density, "cdf": None, "row": row.tolist()}
                for row, density in zip(rows, densities, strict=True)
            ]
            predictions.append(prediction)
    else:
        predictions = [describe_exact(predictive, settings, control)]
    posterior.warn_of_missing_moments({each.get("name", "the prediction"): each for each in predictions})
    if settings.include_draws:
        count = posterior.simulation.chains * (posterior.simulation.draws or 0)
        check_stored_values(count * len(predictions), posterior.limits)
        draws = predictive.draw(posterior.rng(NEW_DATA_STREAM), count).reshape(-1, count)
        for prediction, values in zip(predictions, draws, strict=True):
            prediction["draws"] = values
    return predictions


def _joint_density(predictive: VectorDistribution, row: Floats, control: Control) -> float:
    control.check()
    with np.errstate(over="ignore"):
        return float(np.exp(predictive.log_density(row)))


def predict_mean(posterior: Posterior, expectation: str, settings: PredictionSettings) -> list[Prediction]:
    """The posterior of the expected value of a new observation, which `expectation` states."""
    expression = compile_expression(expectation, posterior.variables)
    variable = expression.variable("mean")
    predictions: list[Prediction] = []
    draws = None
    for index in range(variable.size):
        distribution = exact_distribution(posterior, expression, index)
        if draws is None and (distribution is None or settings.include_draws):
            draws = quantity_draws(posterior, {"mean": expression}).values
        if distribution is None:
            assert draws is not None
            prediction = describe_draws(posterior, draws[index], settings)
        else:
            prediction = describe_exact(distribution, settings, posterior.control)
            posterior.warn_of_missing_moments({"the prediction": prediction})
        if variable.axes:
            prediction["name"] = variable.axes[0].keys[index]
        if settings.include_draws and draws is not None:
            prediction["draws"] = draws[index].ravel()
        predictions.append(prediction)
    return predictions
