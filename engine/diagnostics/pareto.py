"""The generalised Pareto fit that says how heavy a sample's tail is."""

import math

import numpy as np

from engine.arrays import Floats


def fit_pareto(excesses: Floats) -> tuple[float, float]:
    """The shape k and the scale of sorted excesses over a threshold. Moments exist below order 1/k.

    Zhang and Stephens' (2009) posterior mean over a grid, without the pull towards ½ that PSIS adds.
    """
    count = len(excesses)
    quartile = excesses[int(count / 4 + 0.5) - 1]
    if not quartile > 0:  # ties: there is no tail to speak of
        return -math.inf, 0.0
    points = 30 + int(math.sqrt(count))
    slopes = 1 / excesses[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    with np.errstate(all="ignore"):
        shapes = np.log1p(-np.outer(slopes, excesses)).mean(axis=1)
        profile = np.nan_to_num(count * (np.log(-slopes / shapes) - shapes - 1), nan=-np.inf)
        slope = np.average(slopes, weights=np.exp(profile - profile.max()))
        shape = np.log1p(-slope * excesses).mean()
        return float(shape), float(-shape / slope)
