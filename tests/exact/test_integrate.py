"""Expectations by simulation, against closed forms and the estimators' known standard errors."""

import math

import numpy as np
import pytest
from scipy import stats

from tests.exact.asking import COIN, ask, close, pointer, refusal

NORMAL = ["z ~ normal(0, 1)"]
TAIL = 0.001349898032
BETA_KERNEL = ["p ~ beta(4, 6)", "target += 7 * log(p) + 8 * log1p(-p)"]


def integrate(client, expression, statements, seed=1, **fields):
    return ask(client, "integrate", expression=expression, statements=statements, seed=seed, **fields)


@pytest.mark.parametrize(
    ("expression", "statements", "fields", "value", "error"),
    [
        ("u ** 3", ["u ~ uniform(0, 1)"], {}, 0.25, 0.002834733548),
        ("z <= 2", NORMAL, {}, 0.9772498681, 0.0014910588),
        ("z > 3", NORMAL, {"proposal": ["z ~ normal(4, 1)"]}, TAIL, 0.00003090360985),
        ("z > 3", NORMAL, {"proposal": ["z ~ normal(3, 1)"]}, TAIL, 0.00002484386804),
        ("z > 3", NORMAL, {"proposal": ["z ~ exponential(3, lower=3)"]}, TAIL, None),
        ("z > 30", NORMAL, {"proposal": ["z ~ normal(30, 1)"]}, stats.norm.sf(30), None),
        ("1", BETA_KERNEL, {}, 1.835558438e-05, 1.835558438e-05 * 0.005767724177),
        ("p", BETA_KERNEL, {"self_normalised": True}, 0.44, None),
        ("1", ["x ~ flat()", "target += -x ** 2"], {"proposal": ["x ~ cauchy(0, 1)"]}, math.sqrt(math.pi), None),
        ("x ** 2", ["x ~ flat()", "target += -x ** 2"], {"self_normalised": True}, 0.5, None),
        ("k", ["rate ~ gamma(6, 2)", "k ~ poisson(rate)"], {}, 3, math.sqrt(4.5) / 100),
        ("p * (1 - p)", None, {"model": COIN}, 11 * 14 / (25 * 26), None),
        ("p", None, {"model": COIN, "proposal": ["p ~ beta(2, 2)"]}, 0.44, None),
    ],
)
def test_estimates_and_their_errors(client, expression, statements, fields, value, error):
    result = integrate(client, expression, statements, **fields)
    assert abs(result["estimate"] - value) < 4 * result["standard_error"] < 0.3 * value
    assert result["standard_error"] == close(error or result["standard_error"], 0.1)
    assert (result["warnings"], result["diagnostics"]["converged"]) == ([], True)


@pytest.mark.parametrize("method", ["exact", "gibbs", "nuts"])
def test_a_posterior_is_drawn_by_the_method_named(client, method):
    result = integrate(client, "p", None, model=COIN, method={"type": method, "chains": 2}, draws=4_000)
    assert result["method"] == method
    assert abs(result["estimate"] - 0.44) < 4 * result["standard_error"]
    assert 1_000 < result["ess"] < 6_000


@pytest.mark.parametrize("self_normalised", [False, True])
def test_the_stated_error_is_the_true_one(client, self_normalised):
    fields = {"proposal": ["z ~ student_t(4, 0.5, 1.5)"], "draws": 1_000, "self_normalised": self_normalised}
    runs = [integrate(client, "exp(z)", NORMAL, seed, **fields) for seed in range(60)]
    assert np.std([(run["estimate"] - math.exp(0.5)) / run["standard_error"] for run in runs]) == close(1, 0.3)


@pytest.mark.parametrize(("expression", "estimate"), [("z > 5", 0), ("z < 5", 1), ("7 * (z > 5)", 0)])
def test_no_hits_claim_no_certainty(client, expression, estimate):
    result = integrate(client, expression, NORMAL, draws=100)
    assert (result["estimate"], result["standard_error"]) == close((estimate, 0.01))
    assert (result["warnings"][0]["code"], result["diagnostics"]["converged"]) == ("few-hits", False)


@pytest.mark.parametrize(
    ("expression", "statements", "fields", "code"),
    [
        ("x", ["x ~ cauchy(0, 1)"], {}, "heavy-terms"),
        ("z ** 2", NORMAL, {"proposal": ["z ~ normal(0, 0.25)"]}, "heavy-terms"),
        ("z", NORMAL, {"proposal": ["z ~ normal(0, 0.25)"], "self_normalised": True}, "heavy-weights"),
        ("z", NORMAL, {"proposal": ["z ~ uniform(-1, 2)"]}, "narrow-proposal"),
        ("z > 0", NORMAL, {"proposal": ["z ~ uniform(-1, 1)"]}, "narrow-proposal"),
    ],
)
def test_doubtful_estimates_say_so(client, expression, statements, fields, code):
    result = integrate(client, expression, statements, **fields)
    assert code in [warning["code"] for warning in result["warnings"]]
    assert not result["diagnostics"]["converged"]


@pytest.mark.parametrize(
    ("fields", "at"),
    [
        ({"expression": "y", "statements": NORMAL}, "/expression"),
        ({"expression": "log(z)", "statements": NORMAL}, "/expression"),
        ({"expression": "[z, z]", "statements": NORMAL}, "/expression"),
        ({"expression": "z"}, "/statements"),
        ({"expression": "z", "statements": NORMAL, "method": {"type": "nuts"}}, "/method"),
        ({"expression": "z", "statements": ["z ~ norml(0, 1)"]}, "/statements/0"),
        ({"expression": "z", "statements": ["z ~ flat()"]}, "/proposal"),
        ({"expression": "z", "statements": NORMAL, "proposal": ["y ~ normal(0, 1)"]}, "/proposal/0"),
        ({"expression": "z", "statements": NORMAL, "draws": 10**12}, "/draws"),
    ],
)
def test_bad_input_is_pointed_at(client, fields, at):
    assert pointer(refusal(client, "integrate", **fields)) == at
