"""An arm of an experiment: its conjugate parts, the weight of their priors, and the value that they multiply to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.distributions.base import Values
from engine.distributions.continuous import Beta, Gamma, StudentT
from engine.errors import Caveat
from engine.families.base import ConjugateModel
from engine.families.normal import NormalInverseGamma

Belief = Beta | Gamma | NormalInverseGamma


@dataclass
class Revenue:
    """Revenue per visitor: the share who order, times the mean order."""

    share: Beta
    amount: StudentT

    def moments(self) -> tuple[float | None, float | None]:
        (share, share_sd), (amount, amount_sd) = self.share.moments(), self.amount.moments()
        if amount is None:
            return None, None
        return share * amount, None if amount_sd is None else product_sd(share, share_sd, amount, amount_sd)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        return self.share.draw(rng, size) * self.amount.draw(rng, size)


Value = Beta | Gamma | StudentT | Revenue


def product_sd(mean: Values, sd: Values, other_mean: Values, other_sd: Values) -> Values:
    """Of two independent factors."""
    return ((sd * other_sd) ** 2 + (sd * other_mean) ** 2 + (mean * other_sd) ** 2) ** 0.5


def value_of(beliefs: Sequence[Belief]) -> Value:
    """The distribution of what arms are compared on, from a belief about each part."""
    last = beliefs[-1]
    if not isinstance(last, NormalInverseGamma):
        return last
    mean = last.spread(1 / last.kappa)
    return Revenue(beliefs[0], mean) if isinstance(beliefs[0], Beta) else mean


class Arm(NamedTuple):
    name: str
    parts: Sequence[ConjugateModel]  # one, or for revenue the conversion and the order value

    @property
    def value(self) -> Value:
        return value_of([part.posterior for part in self.parts])


def weight(belief: Belief) -> float:
    """How many observations a belief about the value is worth."""
    if isinstance(belief, Beta):
        return float(belief.alpha + belief.beta)
    return float(belief.rate if isinstance(belief, Gamma) else belief.kappa)


def capped(prior: Belief, size: float) -> Belief:
    """The prior with the same centre, worth at most `size` observations."""
    if not prior.is_proper:
        return prior
    kept = min(1.0, size / weight(prior))
    if isinstance(prior, Beta):
        return Beta(prior.alpha * kept, prior.beta * kept)
    if isinstance(prior, Gamma):
        return Gamma(prior.shape * kept, prior.rate * kept)
    spread_kept = min(1.0, size / (2 * prior.shape))
    return NormalInverseGamma(prior.mean, prior.kappa * kept, prior.shape * spread_kept, prior.scale * spread_kept)


def prior_warnings(arms: Sequence[Arm]) -> list[Caveat]:
    outweighed = [
        f"`{arm.name}`" for arm in arms if any(2 * weight(part.prior) > weight(part.posterior) for part in arm.parts)
    ]
    if not outweighed:
        return []
    message = (
        f"The prior counts for more than the data in {', '.join(outweighed)}, and may hide a real difference. "
        "Gather more data, or cap its weight with `prior_size`."
    )
    return [{"code": "prior-outweighs-data", "message": message}]


def log_bayes_factor(arms: Sequence[Arm]) -> float | None:
    """Separate values against one that all arms share; None unless they have the same proper prior.

    If they share a value, each arm's data are predicted from the arms before it, and otherwise from the prior.
    """
    total = 0.0
    for first, *others in zip(*(arm.parts for arm in arms), strict=True):
        if not first.prior.is_proper or any(other.prior != first.prior for other in others):
            return None
        family, shared = first.family, first.posterior
        for other in others:
            if other.observe:
                before, shared = shared, family.update(shared, other.statistics)
                total += family.log_evidence(other.prior, other.statistics, other.posterior)
                total -= family.log_evidence(before, other.statistics, shared)
    return total


def thompson_choices(arms: Sequence[Arm], count: int, rng: np.random.Generator) -> list[str]:
    """Each choice is an arm with its probability of being the best."""
    draws = np.array([arm.value.draw(rng, count) for arm in arms])
    # Draws from vague priors can round to the same end of their range, and the first arm must not win those ties.
    winners = np.where(draws == draws.max(axis=0), rng.random(draws.shape), -1).argmax(axis=0)
    return [arms[winner].name for winner in winners.tolist()]
