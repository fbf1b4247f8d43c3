"""Regressions and hierarchies whose answers were computed independently, in mpmath or by quadrature."""

import numpy as np
import pytest
from scipy import special

from tests.exact.asking import JEFFREYS, ask, close, ends, typed
from tests.regression.cases import (
    COEFFICIENTS,
    NEW_ROW,
    assert_sampled,
    by_group,
    codes,
    custom,
    each,
    regression,
    textbook,
)

MEANS = [1.090986376, 1.852618294, -0.9435149606, 0.02786637711]
CONJUGATE = typed("normal_inverse_gamma", mean=0, kappa=0.25, shape=2, scale=1)
GROUPS = by_group("group", {"a": [5.1, 4.6, 5.8], "b": [6.9, 7.4, 6.2], "c": [4.2, 3.5, 4.9], "d": [5.9, 6.3, 5.2]})
SITES = by_group(
    "site",
    {
        "north": [10.2, 11.1, 9.7, 10.6],
        "south": [13.4, 12.8, 14.1, 13.0],
        "east": [8.1, 8.9, 7.6, 8.6],
        "west": [11.9, 12.4, 11.2, 12.7],
        "centre": [9.5, 10.3, 9.0, 9.9],
    },
)


@pytest.mark.parametrize("sd", [0.5, None])
@pytest.mark.parametrize(
    ("kind", "penalise_intercept", "expected"),
    [
        ("ridge", True, [0.9487961108, 1.644028122, -0.7940494312, 0.01060479293]),
        ("ridge", False, [1.198089674, 1.604234128, -0.7910631987, -0.01601820754]),
        ("lasso", True, [1.012518096, 1.833598745, -0.8316443479, 0]),
        ("lasso", False, [1.143489866, 1.810073592, -0.8298347207, 0]),
    ],
)
def test_ridge_and_lasso_modes(client, kind, penalise_intercept, expected, sd):
    result = ask(
        client, "posterior", textbook(typed(kind, penalty=2, penalise_intercept=penalise_intercept), sd=sd), seed=1
    )
    assert [result["map"][name] for name in COEFFICIENTS] == close(expected, 1e-6)
    assert (result["method"] == "exact") == (kind == "ridge" and sd is not None)
    assert result["parameters"]["x3"]["sd"] > 0.05


@pytest.mark.parametrize(
    "prior",
    [
        typed("ridge", penalty=0.25, penalise_intercept=True),
        typed("terms", terms=dict.fromkeys(COEFFICIENTS, "normal(0, 1)")),
        typed("mvnormal", mean=[0] * 4, covariance=np.eye(4).tolist()),
    ],
)
def test_known_noise(client, prior):
    result = ask(client, "posterior", textbook(prior, sd=0.5))
    assert (result["method"], list(result["parameters"])) == ("exact", COEFFICIENTS)
    assert each(result, "mean", COEFFICIENTS) == close(MEANS)
    assert each(result, "sd", COEFFICIENTS) == close([0.1792429452, 0.1572645319, 0.2015593691, 0.2230285606])
    assert result["posterior"]["covariance"][0] == close(
        [0.0321280334, -0.006062285475, 0.000192728553, -0.004757688626]
    )
    assert result["log_evidence"] == close(-11.52302348)
    [prediction] = ask(client, "predict", textbook(prior, sd=0.5), new=NEW_ROW)["predictions"]
    assert [prediction["mean"], prediction["sd"]] == close([2.457914001, 0.567587555])


def test_unknown_noise(client):
    result = ask(client, "posterior", textbook(CONJUGATE))
    assert [result["posterior"]["shape"], result["posterior"]["scale"]] == close([6, 1.745783419])
    assert each(result, "mean", COEFFICIENTS) == close(MEANS)
    assert each(result, "sd", COEFFICIENTS) == close([0.2118274543, 0.1858535933, 0.2382007727, 0.2635728407])
    assert ends(result["parameters"]["x2"]["interval"]) == close([-1.417290317, -0.4697396043])
    variance = result["parameters"]["variance"]
    assert [variance["mean"], variance["sd"], variance["mode"]] == close([0.3491566838, 0.1745783419, 0.2493976313])
    assert result["log_evidence"] == close(-12.64079594)
    [prediction] = ask(client, "predict", textbook(CONJUGATE), new=NEW_ROW)["predictions"]
    assert [prediction["sd"], *ends(prediction["interval"])] == close([0.670769088, 1.123771126, 3.792056876])


def test_a_hierarchy_with_known_variances(client):
    statements = ["mu ~ normal(5, 3)", "delta[group] ~ normal(0, 1)", "y ~ normal(mu + delta[group], 0.6)"]
    model = custom(statements, ["y"], **GROUPS)
    parameters = ask(client, "posterior", model, seed=1)["parameters"]
    assert_sampled(parameters["mu"], 5.484913793, 0.5211062503)
    assert_sampled(parameters["delta[b]"], 1.203946018, 0.5688780441)
    [fresh] = ask(client, "predict", model, new={"rows": [{"group": "e"}]}, seed=1)["predictions"]
    assert_sampled(fresh, 5.484913793, 1.277322091)


def test_a_hierarchy_with_unknown_variances(client):
    statements = ["mu ~ normal(5, 3)", "within ~ inverse_gamma(3, 1)", "between ~ inverse_gamma(3, 2)"]
    statements += ["delta[group] ~ normal(0, sqrt(between))", "y ~ normal(mu + delta[group], sqrt(within))"]
    parameters = ask(client, "posterior", custom(statements, ["y"], **GROUPS), seed=1)["parameters"]
    assert_sampled(parameters["mu"], 5.484779466, 0.5234838799)
    assert_sampled(parameters["delta[c]"], -1.089845274, 0.5830626945)
    assert_sampled(parameters["within"], 0.4297018333)
    assert_sampled(parameters["between"], 0.9980272799)


def test_proportions_pooled_through_their_log_odds(client):
    y = np.array([3, 7, 5, 12, 9, 4, 10, 6])
    statements = ["mu ~ flat()", "psi[8] ~ normal(mu, 1)", "p = inv_logit(psi)", "z ~ normal(psi, se)"]
    model = custom(statements, ["z"], z=special.logit(y / 20), se=np.sqrt(20 / (y * (20 - y))))
    parameters = ask(client, "posterior", model, seed=1)["parameters"]
    assert_sampled(parameters["mu"], -0.6561408405, 0.3955922534)
    assert_sampled(parameters["psi[0]"], -1.430809446, 0.5423170426)
    assert_sampled(parameters["p[3]"], 0.5531459823)


def test_proportions_pooled_through_a_beta(client):
    statements = ["m ~ uniform(0, 1)", "kappa ~ gamma(2, 0.1)", "p[8] ~ beta(m * kappa, (1 - m) * kappa)"]
    counts = {"y": [0, 7, 5, 12, 9, 4, 10, 2], "n": [10, 20, 15, 20, 25, 20, 18, 12]}
    parameters = ask(client, "posterior", custom([*statements, "y ~ binomial(n, p)"], ["y"], **counts), seed=1)[
        "parameters"
    ]
    assert_sampled(parameters["m"], 0.3403539892, 0.06014058885)
    assert_sampled(parameters["kappa"], 16.97984695, 11.19393602)
    assert_sampled(parameters["p[0]"], 0.195944026, 0.0970427921)


def test_an_unseen_group_gets_a_fresh_effect(client):
    terms = {"intercept": "normal(10, 5)", "sd_site": "half_normal(3)", "sigma": "normal(0, 2)"}
    model = regression("y ~ (1 | site)", SITES, prior=typed("terms", terms=terms))
    result = ask(client, "predict", model, new={"columns": {"site": ["harbour", "south"]}}, seed=1)
    assert_sampled(result["predictions"][0], 10.71365367, 2.849830903)
    assert_sampled(result["predictions"][1], 13.25609397, 0.7371423412)
    assert codes(result) == ["unseen-group"]


@pytest.mark.parametrize("prior", [None, JEFFREYS])
@pytest.mark.parametrize(
    ("length_unit", "mass_unit", "origin"), [(1e3, 1, 0), (1, 1e3, 0), (1e9, 1e-9, 0), (1, 1, 1e6)]
)
def test_units_change_nothing_but_a_coefficients_units(client, prior, length_unit, mass_unit, origin):
    length = np.array([0.12, 0.18, 0.25, 0.31, 0.38, 0.44, 0.52, 0.59, 0.67, 0.75])
    mass = np.array([1.9, 2.1, 2.9, 2.8, 3.6, 3.5, 4.4, 4.3, 5.2, 5.3])
    plain, changed = (
        ask(client, "posterior", regression("mass ~ length", columns, prior=prior), seed=1)["parameters"]["length"]
        for columns in (
            {"length": length, "mass": mass},
            {"length": length * length_unit + origin, "mass": mass * mass_unit},
        )
    )
    tolerance = 1e-8 if prior else 0.01
    assert changed["mean"] * length_unit / mass_unit == close(plain["mean"], tolerance)
    assert changed["sd"] * length_unit / mass_unit == close(plain["sd"], 12 * tolerance)
    assert plain["mean"] == close(5.575095413, tolerance)
    assert not prior or plain["sd"] == close(0.4076224148)


def test_awkward_column_names_come_back_unchanged(client):
    columns = {
        "net sales": [8.1, 13.0, 11.6, 15.9, 16.2, 22.3, 18.4, 24.9, 19.8, 28.1, 26.6, 29.7],
        "ad.spend": list(range(1, 13)),
        "größe m²": [30, 42, 35, 50, 38, 61, 45, 58, 40, 66, 52, 70],
        "2nd visit": [0, 1, 0, 0, 1, 1, 0, 1, 0, 1, 1, 0],
    }
    formula, names = "`net sales` ~ ad.spend + `größe m²` + `2nd visit`", ["intercept", *list(columns)[1:]]
    result = ask(client, "posterior", regression(formula, columns, prior=JEFFREYS))
    assert each(result, "mean", names) == close([0.4398961966, 1.228756278, 0.2097236919, 1.728408135])
    awkward = ask(client, "posterior", regression(formula, columns), seed=1)
    plain = ask(client, "posterior", regression("y ~ .", dict(zip("yabc", columns.values(), strict=True))), seed=1)
    assert each(awkward, "mean", names) == each(plain, "mean", ["intercept", *"abc"])
