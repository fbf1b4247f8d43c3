"""The tape's own elementary functions, against mpmath."""

import mpmath
import numpy as np
import pytest

from engine.graph import build
from engine.graph.nodes import ELEMENTWISE
from engine.graph.tape import Tape
from engine.kernels.opcodes import Op

RANDOM = np.random.default_rng(0)
SPECIAL = np.array([0.0, 1.0, -1.0, -2.5, 800.0, -800.0, np.inf, -np.inf, np.nan])


def on_tape(op, *arguments):
    count, size = len(arguments[0]), 8 * len(arguments) * len(arguments[0])
    position = build.placeholder("position", size)
    result = build.elementwise(op, *(build.section(position, k * count, count) for k in range(len(arguments))))
    workspace = Tape(position, build.section(position, 0, 1), result).workspace()
    return workspace.run(np.concatenate(arguments)[None])[1][0, :count]


def spread(low, high):
    return np.exp(RANDOM.uniform(np.log(low), np.log(high), 150))


def both_signs(low, high):
    return spread(low, high) * RANDOM.choice([-1, 1], 150)


# The function, its arguments, the relative error allowed, and the size of result below which errors are absolute.
CASES = {
    Op.EXP: (mpmath.exp, [both_signs(1e-9, 700)], 6e-16, 0),
    Op.EXPM1: (mpmath.expm1, [both_signs(1e-200, 700)], 2e-15, 0),
    Op.LOG: (mpmath.log, [np.append(spread(1e-300, 1e300), 1 + both_signs(1e-12, 0.9))], 6e-16, 0),
    Op.LOG1P: (mpmath.log1p, [np.append(spread(1e-200, 1e200), -spread(1e-20, 0.999))], 6e-16, 0),
    Op.INV_LOGIT: (lambda x: 1 / (1 + mpmath.exp(-x)), [both_signs(1e-3, 700)], 8e-16, 0),
    Op.LOG_ADD_EXP: (
        lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
        [both_signs(1e-3, 1e4), both_signs(1e-3, 1e4)],
        1e-15,
        1,
    ),
    Op.POWER: (mpmath.power, [spread(1e-5, 1e5), both_signs(1e-3, 5)], 3e-14, 0),
    Op.LOG_GAMMA: (mpmath.loggamma, [np.append(spread(1e-100, 1e100), spread(0.1, 20))], 1e-14, 1),
    Op.DIGAMMA: (mpmath.digamma, [np.append(spread(1e-100, 1e100), spread(0.1, 20))], 1e-14, 1),
    Op.LOG_NORMAL_CDF: (lambda x: mpmath.log(mpmath.ncdf(x)), [both_signs(0.1, 300)], 1e-13, 1e-30),
    Op.LOG_GAMMA_CDF: (
        lambda a, x: mpmath.log(mpmath.gammainc(a, 0, x, regularized=True)),
        [spread(0.01, 300), spread(1e-3, 1e3)],
        1e-12,
        1,
    ),
    Op.LOG_GAMMA_SURVIVAL: (
        lambda a, x: mpmath.log(mpmath.gammainc(a, x, regularized=True)),
        [spread(0.01, 300), spread(1e-3, 1e4)],
        1e-12,
        1,
    ),
    Op.LOG_BETA_CDF: (
        lambda a, b, x: mpmath.log(mpmath.betainc(a, b, 0, x, regularized=True)),
        [spread(0.05, 300), spread(0.05, 300), spread(1e-4, 1)],
        1e-11,
        1,
    ),
}


@pytest.mark.parametrize("op", CASES, ids=lambda op: op.name)
def test_accuracy(op):
    function, arguments, relative, floor = CASES[op]
    with mpmath.workdps(60):
        expected = [float(function(*map(mpmath.mpf, point))) for point in zip(*arguments, strict=True)]
    np.testing.assert_allclose(on_tape(op, *arguments), expected, rtol=relative, atol=relative * floor)


@pytest.mark.parametrize("op", [Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P, Op.INV_LOGIT, Op.SQRT], ids=lambda op: op.name)
def test_special_values_are_numpys(op):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_tape(op, SPECIAL), ELEMENTWISE[op](SPECIAL), rtol=1e-15)


def test_powers_of_zero_and_of_negatives():
    base, exponent = (each.ravel() for each in np.meshgrid([0.0, -2.0, 3.0], [0.0, 0.5, 2.0, 3.0, -1.0]))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_tape(Op.POWER, base, exponent), base**exponent, rtol=1e-14)
