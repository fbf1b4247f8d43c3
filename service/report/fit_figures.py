"""The plots that need the fit itself: its densities, its prior, its predictions and its chains."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.custom import CustomModel
from engine.distributions.base import Distribution
from engine.draws import Draws
from engine.errors import EngineError
from engine.evidence.prior import prior_of
from engine.kernels.summaries import smoothed_density
from engine.model import Model
from engine.posterior import Posterior, find_element
from engine.sampled import SampledPosterior
from engine.simulation.prior import draw_prior
from service.report import plots
from service.report.figures import Figure
from service.report.plots import Belief, Curve
from service.report.replicates import MOST_ROWS, replicates_of
from service.report.tables import Summaries, by_variable, leading_names
from service.report.wording import ends_of
from service.storage.draws import StoredDraws

MOST_PANELS = 6
MOST_TRACES = 4
MOST_COLUMNS = 2
MOST_BARS = 60
PRIOR_DRAWS = 10_000
PRIOR_STREAM = 2
MOST_PRIOR_VALUES = 10_000_000
CURVE_POINTS = 200
WIDEST_WHOLE_PRIOR = 5  # a prior up to so many times as wide as the posterior is shown whole
_SHOWN_MASS = np.array([0.002, 0.998])


class _Marginal(NamedTuple):
    """One element's distribution: exact, or else its draws in rising order."""

    known: Distribution | Floats
    discrete: bool

    @classmethod
    def of(cls, name: str, posterior: Posterior) -> _Marginal:
        variable, index = find_element(posterior.variables, name)
        exact = posterior.marginal(variable, index)
        return cls(exact, variable.discrete) if exact else cls.among(name, posterior.draws)

    @classmethod
    def among(cls, name: str, draws: Draws) -> _Marginal:
        variable, index = find_element(draws.variables, name)
        values = draws.by_variable[variable.name].reshape(variable.size, -1)[index]
        defined = values[~np.isnan(values)]
        return cls(np.sort(defined if len(defined) else values), variable.discrete)

    def ends(self) -> Floats:
        if isinstance(self.known, Distribution):
            return np.asarray(self.known.quantile(_SHOWN_MASS), float)
        return np.quantile(self.known, _SHOWN_MASS, method="nearest")

    def curve(self, points: Floats) -> Curve:
        if isinstance(self.known, Distribution):
            return Curve(points, np.exp(self.known.log_density(points)))
        if self.discrete:
            return Curve(points, (self.known == points[:, None]).mean(axis=1))
        # Smoothing must not spill past a bound, and the draws show where one is.
        is_inside = (self.known[0] <= points) & (points <= self.known[-1])
        return Curve(points, smoothed_density(self.known, points) * is_inside)


def belief_figure(model: Model, posterior: Posterior, summaries: Summaries) -> Iterator[Figure]:
    uncertain = [name for name, summary in summaries.items() if summary["sd"] != 0 and plots.can_draw(ends_of(summary))]
    # Long vectors have their forest plots, unless there is nothing else.
    few = [name for group in by_variable(uncertain).values() if len(group) <= 2 for name in group]
    if not (names := leading_names(few or uncertain, MOST_PANELS)):
        return
    try:
        priors = _priors(model, posterior, names)
        why_none = "The prior may be improper, so it has no curve."
    except EngineError:
        priors, why_none = {}, "The prior could not be simulated in good time, so it is left out."
    with np.errstate(all="ignore"):
        panels = [
            _discrete_belief(name, priors.get(name), summaries[name]["probabilities"], model.states)
            if summaries[name].get("probabilities")
            else _belief(name, _Marginal.of(name, posterior), priors.get(name))
            for name in names
        ]
    if drawn := [panel for panel in panels if panel]:
        if priors:
            caption = "What was believed before the data and after. Where the two match, the data said little."
            yield Figure("Prior against posterior", caption, plots.beliefs(drawn))
        else:
            yield Figure("The posterior", f"How plausible each value is. {why_none}", plots.beliefs(drawn))


def _priors(model: Model, posterior: Posterior, names: Sequence[str]) -> dict[str, _Marginal]:
    """Those of the named elements that have a proper prior."""
    if not (isinstance(model, CustomModel) or isinstance(posterior, SampledPosterior)):
        prior = None if model.has_improper_prior else posterior.prior()
        return {name: _Marginal.of(name, prior) for name in names} if prior else {}
    program = model.program()
    priors: dict[str, _Marginal] = {}
    for variable, elements in by_variable(names).items():
        if part := prior_of(program, [variable]):  # so that thousands of group effects below it cost nothing
            count = min(PRIOR_DRAWS, MOST_PRIOR_VALUES // sum(each.size for each in part.reported))
            draws = draw_prior(part, posterior.rng(PRIOR_STREAM), count, posterior.control)
            priors |= {name: _Marginal.among(name, draws) for name in elements}
    return priors


def _belief(name: str, after: _Marginal, before: _Marginal | None) -> Belief | None:
    ends = after.ends()
    if before and np.ptp(both := np.concatenate([ends, before.ends()])) <= WIDEST_WHOLE_PRIOR * np.ptp(ends):
        ends = np.array([both.min(), both.max()])
    if not plots.can_draw(ends) or not np.ptp(ends):
        return None
    points = np.linspace(ends[0], ends[1], CURVE_POINTS)
    points = points.round() if after.discrete else points
    curve = after.curve(points)
    return Belief(name, curve, before and before.curve(points)) if plots.can_draw(curve.heights) else None


def _discrete_belief(
    name: str, before: _Marginal | None, chances: Mapping[str, float], states: Sequence[str]
) -> Belief | None:
    """A bar for each value, evenly spaced. A quantity with more values than fit is left to the table."""
    if len(chances) > MOST_BARS:
        return None
    places = np.arange(len(chances), dtype=float)
    values = np.array([states.index(key) if states else key for key in chances], float)
    prior = before and Curve(places, before.curve(values).heights)
    return Belief(name, Curve(places, np.array(list(chances.values()))), prior, list(chances))


def predictive_figures(model: Model, posterior: Posterior) -> Iterator[Figure]:
    title = "The data against the posterior predictive"
    try:
        columns = list(itertools.islice(replicates_of(model, posterior), MOST_COLUMNS))
    except EngineError as error:
        yield Figure(title, f"This plot is left out. {error.detail}", None)
        return
    for name, observed, simulated in columns:
        if not plots.can_draw([observed.min(), observed.max()]):
            continue
        if len(observed) == 1:
            caption = "What the fitted model would expect of a repeat. The data should lie within the bulk of it."
        else:
            caption = "If the model suits the data, most dots lie within the band of data simulated from it."
            caption += f" The plot uses {MOST_ROWS:,} rows, chosen at random." * (len(observed) == MOST_ROWS)
        yield Figure(title, caption, plots.predictive(name, observed, simulated.T))


def chain_figure(draws: StoredDraws, summaries: Summaries) -> Iterator[Figure]:
    """The elements that mixed worst, one from each variable in turn."""
    checked = [name for name, summary in summaries.items() if summary.get("ess_bulk") is not None]
    worst_first = sorted(checked, key=lambda name: summaries[name]["ess_bulk"])
    places = {name: place for place, name in enumerate(draws.element_names)}
    shown = {name: draws.read(places[name], places[name] + 1)[0] for name in leading_names(worst_first, MOST_TRACES)}
    shown = {name: values for name, values in shown.items() if plots.can_draw([values.min(), values.max()])}
    if shown:
        diverging = draws.statistics().get("diverging")
        caption = (
            "The parameters that were hardest to simulate, with a colour for each chain. Healthy traces overlap like "
            "noise, and healthy ranks lie near the dotted line."
        )
        if diverging is not None and diverging.any():
            caption += " Red crosses mark divergences."
        yield Figure("Traces and ranks", caption, plots.chains(shown, diverging))
