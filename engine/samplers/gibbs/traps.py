"""Tells chains that are trapped from those that have found the posterior.

Discrete parameters trap a chain: a class that is empty, or swapped with another, stays so however unlikely that is.
No chain is ever copied from another, so R-hat still asks that several found the same peak by themselves.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.samplers.gibbs.sweep import Chain

_TRAP_DEPTH = 7.0  # in log mass: a thousandth of it


class Visit(NamedTuple):
    """Where a chain is, from a few draws."""

    log_mass: float  # roughly, and up to a constant
    means: Floats
    sds: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, log_densities: Floats, continuous: Floats) -> Visit:
        """From the density with labels summed out, and the continuous parameters by (element, draw).

        Density alone would favour a narrow peak with clear labels over a wide one that holds more.
        """
        sds = continuous.std(axis=1)
        log_mass = float(log_densities.mean() + np.log(sds[sds > 0]).sum())
        return cls(log_mass if math.isfinite(log_mass) else -math.inf, continuous.mean(axis=1), sds)

    @np.errstate(all="ignore")
    def distance(self, other: Visit) -> float:
        return float(np.nan_to_num(np.abs(self.means - other.means) / (self.sds + other.sds)).max(initial=0.0))


def choose(visits: Mapping[Chain, Visit], count: int) -> tuple[list[Chain], bool]:
    """The chains to go on with, and whether none of them is trapped."""
    best = max(visits.values(), key=lambda visit: visit.log_mass)
    lowest = best.log_mass - _TRAP_DEPTH - math.sqrt(len(best.means) / 2)  # a normal's log density varies by this much
    sound = [chain for chain, visit in visits.items() if visit.log_mass >= lowest]
    # The one furthest from the first comes next, so that a second peak, if any chain has found one, is seen.
    furthest = max(sound, key=lambda chain: visits[chain].distance(visits[sound[0]]))
    by_mass = sorted(visits, key=lambda chain: -visits[chain].log_mass)
    return list(dict.fromkeys([sound[0], furthest, *sound, *by_mass]))[:count], len(sound) >= count
