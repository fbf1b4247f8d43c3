"""Predictions for new rows, against closed forms and against arithmetic on the draws of the same fit."""

import numpy as np
import pytest
from scipy import special, stats

from engine.questions import forecast
from tests.exact.asking import JEFFREYS, ask, close, pointer, refusal, typed
from tests.regression.cases import COLUMNS, assert_sampled, by_group, codes, custom, regression, table, textbook
from tests.support.jobs import run_job

NUTS = typed("nuts")
NEW = table(x1=[1, 0, 2], x2=[0.5, 1, -1], x3=[0, 0, 1], week=["b", "a", "b"], seen=[3, -5, 5])
SITES = regression("y ~ (1 | site)", by_group("site", {k: [3 * k, 3 * k + 1, 3 * k + 0.4] for k in range(6)}))


def draws_of(client, model):
    return {name: np.ravel(values) for name, values in ask(client, "sample", model, seed=1)["draws"].items()}


@pytest.mark.parametrize("fields", [{}, {"target": "mean"}, {"sum_by": "week"}, {"sum_by": "week", "target": "mean"}])
def test_simulated_predictions_match_the_exact_ones(client, fields):
    model = textbook(typed("normal_inverse_gamma", mean=0, kappa=0.25, shape=6, scale=3))
    exact, sampled = (
        ask(client, "predict", model, new=NEW, at=[2.5], include_draws=True, seed=1, method=method, **fields)[
            "predictions"
        ]
        for method in (None, NUTS)
    )
    assert [each.get("group") for each in exact] == (["a", "b"] if "sum_by" in fields else [None] * 3)
    for known, found in zip(exact, sampled, strict=True):
        assert_sampled(found, known["mean"], known["sd"])
        assert found["points"][0] == pytest.approx(known["points"][0], abs=0.03, rel=0.1)
        assert np.std(known["draws"]) == close(known["sd"], 0.05)


def test_a_finished_job_predicts_by_name_as_its_model_does(client):
    run_job(client, "sample", {"model": SITES, "seed": 1}, name="sites")
    question = {"new": table(site=[2, 99]), "seed": 1, "quantiles": [0.1]}
    direct = ask(client, "predict", SITES, **question)
    for _ in range(2):
        stored = ask(client, "predict", job="sites", **question)
        assert (stored["predictions"], stored["warnings"]) == (direct["predictions"], direct["warnings"])


def test_an_unseen_groups_rows_share_one_effect_across_blocks(client, monkeypatch):
    monkeypatch.setattr(forecast, "_VALUES_AT_ONCE", 10_000)
    new = table(site=[50] * 5 + [60, 61, 62, 63, 64], lot=["same"] * 5 + ["apart"] * 5)
    apart, same = ask(client, "predict", SITES, new=new, sum_by="lot", target="mean", seed=1)["predictions"]
    fit = draws_of(client, SITES)
    between, shared = np.mean(fit["sd_site"] ** 2), 25 * fit["intercept"].var()
    assert [apart["sd"], same["sd"]] == close(np.sqrt([shared + 5 * between, shared + 25 * between]), 0.08)
    rows = ask(client, "predict", SITES, new=new, seed=1)["predictions"]
    assert [each["row"] for each in rows] == list(range(10))


def test_an_unseen_group_keeps_the_correlation_of_its_intercept_and_slope(client):
    rng, site, x = np.random.default_rng(1), np.repeat(np.arange(30), 5), np.tile(np.arange(5), 30)
    effects = rng.multivariate_normal([0, 0], [[4, -1.8], [-1.8, 1]], 30)[site]
    model = regression(
        "y ~ x + (x | site)", {"y": rng.normal(effects[:, 0] + effects[:, 1] * x, 0.2), "x": x, "site": site}
    )
    fresh, seen = ask(client, "predict", model, new=table(site=[77, 3], x=[2, 2]), target="mean", seed=1)["predictions"]
    fit = draws_of(client, model)
    a, b, line = fit["sd_site"], 2 * fit["sd_site_x"], fit["intercept"] + 2 * fit["x"]
    assert_sampled(
        fresh, line.mean(), np.sqrt(line.var() + np.mean(a**2 + b**2 + 2 * a * b * fit["cor_site[x,intercept]"]))
    )
    assert seen["mean"] == close(np.mean(line + fit["u_site[3,intercept]"] + 2 * fit["u_site[3,x]"]))


def test_remaining_life(client):
    times = stats.weibull_min(2, scale=10).rvs(80, random_state=1)
    columns = {"t": np.minimum(times, 12), "running": (times > 12) * 1}
    model = regression("t ~ 1", columns, family="weibull", censored="running")
    question = {"new": table(age=[0, 12, 40]), "given_above": "age", "seed": 1}
    lives = ask(client, "predict", model, at=[14], **question)["predictions"]
    means = ask(client, "predict", model, target="mean", **question)["predictions"]
    fit = draws_of(client, model)
    shape, scale = fit["shape"], np.exp(fit["intercept"])
    for age, life, mean in zip([0, 12, 40], lives, means, strict=True):
        hazard = (age / scale) ** shape
        expected = np.mean(
            scale * special.gamma(1 + 1 / shape) * special.gammaincc(1 + 1 / shape, hazard) * np.exp(hazard)
        )
        assert_sampled(life, expected)
        assert mean["remaining"]["mean"] == close(expected - age, 1e-4)
        assert life["points"][0]["cdf"] == close(
            np.mean(-np.expm1(np.minimum(hazard - (14 / scale) ** shape, 0))), 1e-6
        )


def test_counts_have_masses_and_a_rare_event_has_its_chance(client):
    model = custom(["rate ~ gamma(3, 2)", "y ~ poisson(rate * hours)"], ["y"], y=[2, 0, 7], hours=[1, 1, 2])
    [count] = ask(client, "predict", model, new=table(hours=[2]), at=[3, 3.5, -1], seed=1)["predictions"]
    exact = stats.nbinom(12, 6 / 8)
    assert [point["density"] for point in count["points"]] == close([exact.pmf(3), 0, 0], 0.03)
    assert [point["cdf"] for point in count["points"]] == close([exact.cdf(3), exact.cdf(3), 0], 0.03)
    [more] = ask(client, "predict", model, new=table(hours=[2], so_far=[4]), given_above="so_far", seed=1)[
        "predictions"
    ]
    assert min(map(int, more["probabilities"])) == 5
    [rare] = ask(client, "predict", custom(["p ~ beta(5, 5e6)", "y ~ bernoulli(p)"], ["y"], y=[0]), seed=1)[
        "predictions"
    ]
    assert [rare["mean"], rare["probabilities"]["1"]] == close([1e-6, 1e-6], 0.05)


def test_vectors_and_their_joint_density(client):
    model = custom(["m[2] ~ normal(0, 1)", "y ~ mvnormal(m, [[1, 0], [0, 1]])"], ["y"], y=[[2, 4]])
    first, second = ask(client, "predict", model, at_rows=[[1, 1]], seed=1)["predictions"]
    assert_sampled(second, 2, 1.5**0.5)
    assert first["points"][0]["density"] == close(stats.multivariate_normal([1, 2], 1.5).pdf([1, 1]), 0.05)


def test_without_new_rows_the_fitted_ones_are_predicted(client):
    predictions = ask(client, "predict", regression("y ~ x1", COLUMNS, prior=JEFFREYS))["predictions"]
    line = np.polyval(np.polyfit(COLUMNS["x1"], COLUMNS["y"], 1), COLUMNS["x1"])
    assert [each["mean"] for each in predictions] == close(line)


def test_with_no_data_the_prior_predicts(client):
    statements = ["u[site] ~ normal(5, 3)", "y ~ normal(u[site] + x, 4)"]
    model = typed("custom", statements=statements, observed=["y"])
    [found] = ask(client, "predict", model, new=table(site=["a"], x=[1]), seed=1)["predictions"]
    assert_sampled(found, 6, 5)
    prior = typed("terms", terms={"intercept": "normal(1, 2)", "x": "normal(3, 1)"})
    model = typed("regression", formula="y ~ x", prior=prior, sd=1)
    [known] = ask(client, "predict", model, new=table(x=[2]))["predictions"]
    assert [known["mean"], known["sd"]] == close([7, 3])


def test_incomplete_new_rows_can_be_dropped(client):
    new = table(x1=[1, None, 2], x2=[0, 0, 0], x3=[0, 0, 0], y=[None, 1, None])
    assert "`x1` has no value in row 1" in refusal(client, "predict", textbook(JEFFREYS), new=new)["detail"]
    result = ask(client, "predict", textbook(JEFFREYS), new=new | {"missing": "drop"})
    assert ([each["row"] for each in result["predictions"]], codes(result)) == ([0, 2], ["dropped-rows"])


PLANS = regression("y ~ x1 + plan", COLUMNS | {"plan": ["free", "pro"] * 4})


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ({"new": table(x1=[1])}, "/new", "need the column `plan`"),
        ({"new": table(x1=[1], plan=["Pro"])}, "/new", "saw no `Pro`"),
        ({"new": table(x1=["a"], plan=["pro"])}, "/new", "must hold numbers"),
        ({"new": table(x1=[[1, 2]], plan=["pro"])}, "/new", "a single number"),
        ({"new": {"trials": 3}}, "/new", "takes a table"),
        ({"new": table(x1=[1], plan=["pro"]), "sum_by": "week"}, "/sum_by", "`week`"),
        ({"new": table(x1=[1], plan=["pro"]), "given_above": "plan"}, "/given_above", "must hold numbers"),
        ({"at_rows": [[1, 2]]}, "/at_rows", "vectors"),
    ],
)
def test_bad_questions_are_refused_before_any_fit(client, fields, place, words):
    problem = refusal(client, "jobs/predict", PLANS, **fields)
    assert (pointer(problem), words in problem["detail"]) == (place, True), problem["detail"]
