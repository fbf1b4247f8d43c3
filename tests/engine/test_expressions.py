"""Expressions, against the same arithmetic written in NumPy."""

import numpy as np
import pytest
from scipy import special

from engine.draws import Axis, Variable
from engine.errors import InvalidInput
from engine.language.expression import compile_expression

VARIABLES = [
    Variable("x"),
    Variable("mean"),
    Variable("lambda"),
    Variable("größe m²"),
    Variable("k", discrete=True),
    Variable("b", (Axis(3),)),
    Variable("theta", (Axis(3, "school", ("2", "A", "St Mary")),)),
    Variable("S", (Axis(3), Axis(3))),
]
RANDOM = np.random.default_rng(0)
VALUES = {variable.name: RANDOM.uniform(0.1, 0.9, (*variable.shape, 5)) for variable in VARIABLES}
VALUES["k"] = np.array([0.0, 2, 1, 1, 0])
VALUES["S"] = np.einsum("ikn,jkn->ijn", VALUES["S"], VALUES["S"])
x, b, k, theta, S = (VALUES[name] for name in ("x", "b", "k", "theta", "S"))

EXPECTED = {
    "mean - mean(b)": VALUES["mean"] - b.mean(axis=0),
    "lambda * `größe m²`  # a comment": VALUES["lambda"] * VALUES["größe m²"],
    "-x ** 2 / 3 + 7 % 4 - 7 // 2": -(x**2) / 3,
    "x ** b[0] + x ** -2 + 2 ** x": x ** b[0] + x**-2 + 2**x,
    "0.2 < x <= 0.6 and not b[0] > 0.5 or k == 2": ((x > 0.2) & (x <= 0.6) & ~(b[0] > 0.5)) | (k == 2),
    "x if k != 1 else 0": np.where(k != 1, x, 0),
    'theta[A] - theta["St Mary"] * theta[2]': theta[1] - theta[2] * theta[0],
    "b[k]": b[k.astype(int), np.arange(5)],
    "b[1:] - b[:-1]": np.diff(b, axis=0),
    "logit(x) + inv_logit(x) + softplus(x)": special.logit(x) + special.expit(x) + np.log1p(np.exp(x)),
    "log(inv_logit(-2000 * x))": -2000 * x,
    "tanh(x - 0.5) + tan(x) + atan(x) + lgamma(x)": np.tanh(x - 0.5) + np.tan(x) + np.arctan(x) + special.gammaln(x),
    "normal_cdf(x) + log2(x) + log10(x) + expm1(x)": special.ndtr(x) + np.log2(x) + np.log10(x) + np.expm1(x),
    "round(9 * x) + ceil(5 * x) + clip(x, 0.3, 0.6)": np.round(9 * x) + np.ceil(5 * x) + x.clip(0.3, 0.6),
    "max(b) - min(b) + max(x, 0.5)": np.ptp(b, axis=0) + np.maximum(x, 0.5),
    "sd(b) + sum(S) + len(b)": b.std(axis=0, ddof=1) + S.sum(axis=(0, 1)) + 3,
    "log_sum_exp(1000 * b)": special.logsumexp(1000 * b, axis=0),
    "softmax(b) + cumsum(b)": special.softmax(b, axis=0) + b.cumsum(axis=0),
    "softmax(S)": special.softmax(S, axis=1),
    "S @ b + S[1] + S[:, 2] + diag(S)": np.einsum("ijn,jn->in", S, b) + S[1] + S[:, 2] + np.einsum("iin->in", S),
    "[[1, 2, 3], [4, 5, 6]] @ b": np.array([[1, 2, 3], [4, 5, 6]]) @ b,
    "S * b + outer(b, [1, 2, x])": S * b + b[:, None] * np.array([x**0, 2 * x**0, x]),
    "cholesky(S)": np.linalg.cholesky(S.transpose(2, 0, 1)).transpose(1, 2, 0),
    "inverse(S) + log_det(S)": np.linalg.inv(S.T).T + np.linalg.slogdet(S.T)[1],
    "2 * pi": np.full(5, 2 * np.pi),
}


@pytest.mark.parametrize("text", EXPECTED)
def test_value(text):
    np.testing.assert_allclose(compile_expression(text, VARIABLES)(VALUES), EXPECTED[text], rtol=1e-11)


def test_it_knows_what_it_reads_and_makes():
    expression = compile_expression("theta[A] > b", VARIABLES)
    assert expression.elements == ["b[0]", "b[1]", "b[2]", "theta[A]"]
    assert expression.variable("wins") == Variable("wins", (Axis(3),), discrete=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lamda", "unknown name `lamda`; did you mean `lambda`?"),
        ("sqr(x)", "did you mean `sqrt`?"),
        ("b[3]", "index 3 is out of range"),
        ("b[-1]", "out of range"),
        ("theta[0]", "unknown label"),
        ("b + [1, 2]", "lengths differ"),
        ("x ^ 2", "`x ** 2`"),
        ("x = 1", "write `==`"),
        ("2(x)", "is a `*` missing?"),
        ("x.real", "backticks"),
        ("__import__('os')", "unknown function `__import__`"),
        ("[x for x in b]", "cannot be read"),
        ("1e999", "finite number"),
        ("", "it is empty"),
        ("-" * 500 + "x", "nested deeper"),
        ("x" + " + x" * 20_000, "nested deeper"),
    ],
    ids=lambda value: value[:20],
)
def test_refusal(text, message):
    with pytest.raises(InvalidInput) as refusal:
        compile_expression(text, VARIABLES)
    assert message in refusal.value.detail
