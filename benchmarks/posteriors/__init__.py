"""The posteriors that samplers are raced on, each written for bayesd, Stan and PyMC. Needs only NumPy."""

from benchmarks.posteriors.published import PUBLISHED
from benchmarks.posteriors.simulated import HELD_OUT, SCALED, SIMULATED

POSTERIORS = PUBLISHED | SIMULATED | HELD_OUT | SCALED
