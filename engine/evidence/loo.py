"""Leave-one-out cross-validation from one fit, by Pareto-smoothed importance sampling (Vehtari et al., 2017)."""

import math
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.diagnostics.weights import smooth
from engine.distributions.numerics import log_sum_exp
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Node
from engine.graph.subsets import Subset
from engine.language.program import Program
from engine.language.values import sum_last
from engine.sampled import SampledPosterior
from engine.summary import SummarySettings

MOST_VALUES = 200_000_000  # rows × draws: some ten seconds' work
VALUES_AT_ONCE = 500_000


class CrossValidation(NamedTuple):
    pointwise: Floats  # each row's log predictive density, given the others
    unreliable: int = 0  # how many rows move the posterior too far to be left out by reweighting

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def standard_error(self) -> float | None:
        """From the sampling of the data, not of the draws. One row cannot show it."""
        rows = len(self.pointwise)
        return math.sqrt(rows * self.pointwise.var(ddof=1)) if rows > 1 else None


def log_likelihood_by_row(program: Program) -> Node:
    terms = []
    for observation in program.observations:
        each = observation.log_likelihood
        while len(each.axes) > 1:
            each = sum_last(each)
        terms.append(each.node)
    return build.add_all(terms)


def leave_one_out(posterior: SampledPosterior) -> CrossValidation | None:
    """None if there are too many rows for it to be worth the wait."""
    by_row, values = log_likelihood_by_row(posterior.program), posterior.parameter_values()
    count = posterior.draws.values[0].size
    if by_row.size * count > MOST_VALUES:
        return None
    efficiency, step = _efficiency(posterior), max(VALUES_AT_ONCE // count, 1)
    pointwise, unreliable = [], 0
    for start in range(0, by_row.size, step):
        posterior.control.report(start / by_row.size, "cross-validating")
        rows = Subset(np.arange(start, min(start + step, by_row.size)))(by_row)
        for log_likelihoods in evaluate([rows], values)[0]:
            weights = smooth(-log_likelihoods, efficiency)
            pointwise.append(log_sum_exp(weights.log_weights + log_likelihoods))
            unreliable += not weights.are_reliable
    return CrossValidation(np.array(pointwise), unreliable)


def _efficiency(posterior: SampledPosterior) -> float:
    """The mean effective size over the number of draws, which sets how much of each tail is smoothed."""
    summaries = posterior.summarise(SummarySettings()).values()
    sizes = [(sd / error) ** 2 for each in summaries if (sd := each["sd"]) and (error := each.get("mcse"))]
    return float(np.mean(sizes)) / posterior.draws.values[0].size if sizes else 1.0
