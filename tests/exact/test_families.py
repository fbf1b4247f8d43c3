"""Properties that every conjugate family must have."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from tests.exact.asking import FAMILIES, FLAT, JEFFREYS, ROWS, ask, close, ends, of_values, pointer, refusal, typed

LISTED = [name for name in FAMILIES if name != "multinomial"]
FEW_DRAWS = typed("exact", draws=20)


def part(model, rows):
    return model | {"data": {field: [values[row] for row in rows] for field, values in model["data"].items()}}


def length(model):
    return len(next(iter(model["data"].values())))


def numbers(prior):
    return np.concatenate([np.ravel(value) for field, value in sorted(prior.items()) if field != "type"])


@pytest.mark.parametrize("family", LISTED)
@settings(max_examples=8)
@given(data=st.data())
def test_two_updates_equal_one_and_their_evidences_chain(client, family, data):
    model = FAMILIES[family]
    first, second = (data.draw(st.lists(st.integers(0, length(model) - 1), max_size=12)) for _ in range(2))
    once = ask(client, "posterior", part(model, first + second), method=FEW_DRAWS)
    early = ask(client, "posterior", part(model, first), method=FEW_DRAWS)
    late = ask(client, "posterior", part(model, second) | {"prior": early["posterior"]}, method=FEW_DRAWS)
    assert numbers(late["posterior"]) == pytest.approx(numbers(once["posterior"]))
    assert early["log_evidence"] + late["log_evidence"] == pytest.approx(once["log_evidence"])


@given(st.lists(st.lists(st.integers(0, 40), min_size=3, max_size=3), min_size=2, max_size=2))
@settings(max_examples=15)
def test_multinomial_evidences_chain_but_for_the_ways_to_split_the_counts(client, counts):
    model, total = FAMILIES["multinomial"], np.sum(counts, axis=0).tolist()
    once = ask(client, "posterior", model | {"data": {"counts": total}})
    early = ask(client, "posterior", model | {"data": {"counts": counts[0]}})
    late = ask(client, "posterior", model | {"data": {"counts": counts[1]}, "prior": early["posterior"]})
    log_split = stats.multivariate_hypergeom.logpmf(counts[0], total, sum(counts[0]))
    assert late["posterior"] == once["posterior"]
    assert early["log_evidence"] + late["log_evidence"] == pytest.approx(once["log_evidence"] + log_split)


@pytest.mark.parametrize("family", LISTED)
def test_the_prior_predictive_is_the_evidence_of_one_observation(client, family):
    model = part(FAMILIES[family], [0])
    field = "at_rows" if "rows" in model["data"] else "at"
    result = ask(client, "predict", model | {"data": None}, **{field: next(iter(model["data"].values()))})
    evidence = math.exp(ask(client, "posterior", model, method=FEW_DRAWS)["log_evidence"])
    assert result["predictions"][0]["points"][0]["density"] == close(evidence)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_predictive_sums_or_integrates_to_one(client, family):
    model = FAMILIES[family]
    prediction = ask(client, "predict", model, quantiles=np.linspace(1e-4, 1 - 1e-4, 400).tolist())["predictions"][0]
    if "probabilities" in prediction:
        assert sum(prediction["probabilities"].values()) == close(1)
        return
    knots = [quantile["value"] for quantile in prediction["quantiles"]]
    at = np.interp(np.linspace(0, 399, 8 * 399 + 1), range(400), knots)
    points = ask(client, "predict", model, at=at.tolist())["predictions"][0]["points"]
    assert integrate.simpson([point["density"] for point in points], x=at) == close(1 - 2e-4, 1e-5)
    assert points[-1]["cdf"] - points[0]["cdf"] == close(1 - 2e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_draws_agree_with_the_summaries(client, family):
    result = ask(client, "sample", FAMILIES[family], seed=1, level=0.8)
    for name, summary in result["parameters"].items():
        draws = np.array(result["draws"][name])
        (lower, upper), (start, stop) = ends(summary["hdi"]), ends(summary["interval"])
        assert draws.shape == (4, 1000)
        assert abs(draws.mean() - summary["mean"]) < 4 * summary["sd"] / math.sqrt(draws.size)
        assert draws.std() == close(summary["sd"], 0.15)
        assert upper - lower <= (stop - start) * (1 + 1e-3 * ("mcse" in summary) + 1e-12)
        excess = np.mean((draws >= lower) & (draws <= upper)) - 0.8
        assert -0.025 < excess < (0.2 if "probabilities" in summary else 0.025)


@pytest.mark.parametrize("family", FAMILIES)
def test_predictive_draws_agree_with_the_summaries(client, family):
    for prediction in ask(client, "predict", FAMILIES[family], include_draws=True, seed=1)["predictions"]:
        assert abs(np.mean(prediction["draws"]) - prediction["mean"]) < 4 * prediction["sd"] / math.sqrt(4000)
        assert np.std(prediction["draws"]) == close(prediction["sd"], 0.15)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "finite"])
def test_the_mean_has_the_observations_expectation_and_less_spread(client, family):
    observations, means = (
        ask(client, "predict", FAMILIES[family], target=target)["predictions"] for target in ("observation", "mean")
    )
    assert [each["mean"] for each in means] == close([each["mean"] for each in observations], 1e-7)
    assert all(mean["sd"] < observation["sd"] for mean, observation in zip(means, observations, strict=True))


@pytest.mark.parametrize("family", [name for name in LISTED if not name.startswith(("mv", "finite"))])
def test_leave_one_out_equals_refitting_without_each(client, family):
    model, rows = FAMILIES[family], range(length(FAMILIES[family]))
    whole = ask(client, "compare", models=[{"model": model}] * 2)["models"][0]
    without = [ask(client, "posterior", part(model, [r for r in rows if r != row]))["log_evidence"] for row in rows]
    assert whole["elpd_loo"] == close(sum(whole["log_evidence"] - each for each in without))


@pytest.mark.parametrize(
    ("family", "parameter", "log_likelihood", "jeffreys"),
    [
        ("binomial", "p", lambda x, p: stats.bernoulli.logpmf(x, p), lambda p: (p * (1 - p)) ** -0.5),
        ("poisson", "rate", lambda x, rate: stats.poisson.logpmf(x, rate), lambda rate: rate**-0.5),
        ("geometric", "p", lambda x, p: stats.geom.logpmf(x + 1, p), lambda p: 1 / (p * (1 - p) ** 0.5)),
        ("exponential", "rate", lambda x, rate: stats.expon.logpdf(x, scale=1 / rate), lambda rate: 1 / rate),
        ("uniform", "upper", lambda x, upper: stats.uniform.logpdf(x, scale=upper), lambda upper: 1 / upper),
        ("normal_mean", "mean", lambda x, mean: stats.norm.logpdf(x, mean, 1.5), lambda mean: 1),
        ("normal_variance", "variance", lambda x, v: stats.norm.logpdf(x, 5, v**0.5), lambda v: 1 / v),
    ],
)
def test_flat_and_jeffreys_posteriors_are_likelihood_times_prior(client, family, parameter, log_likelihood, jeffreys):
    values = FAMILIES[family]["data"]["values"]
    for prior, density in (FLAT, lambda _: 1), (JEFFREYS, jeffreys):
        model = FAMILIES[family] | {"prior": prior, "data": {"values": values}}
        curve = ask(client, "posterior", model, density_points=7)["parameters"][parameter]["density"]
        ratios = [
            point["density"] / density(point["value"]) / np.exp(log_likelihood(np.array(values), point["value"]).sum())
            for point in curve
        ]
        assert ratios == close([ratios[0]] * 7)


@pytest.mark.parametrize(("prior", "lost"), [(JEFFREYS, 1), (FLAT, 3)])
def test_one_column_of_rows_is_the_normal_model(client, prior, lost):
    values = FAMILIES["normal"]["data"]["values"]
    rows = {"rows": [[value] for value in values]}
    scalar = ask(client, "posterior", of_values("normal", values, prior))
    vector = ask(client, "posterior", typed("mvnormal", prior=prior, data=rows))["parameters"]
    assert scalar["posterior"]["shape"] == (len(values) - lost) / 2
    assert ends(vector["mean[0]"]["interval"]) == close(ends(scalar["parameters"]["mean"]["interval"]))
    assert ends(vector["covariance[0,0]"]["hdi"]) == close(ends(scalar["parameters"]["variance"]["hdi"]))

    scalar = ask(client, "posterior", of_values("normal_variance", values, prior, mean=5))["parameters"]
    vector = ask(client, "posterior", typed("mvnormal_covariance", prior=prior, data=rows, mean=[5]))["parameters"]
    assert ends(vector["covariance[0,0]"]["hdi"]) == close(ends(scalar["variance"]["hdi"]))


@pytest.mark.parametrize(
    ("family", "parameter", "power"), [("exponential", "rate", -1), ("uniform", "upper", 1), ("normal", "variance", 2)]
)
def test_default_priors_do_not_depend_on_units(client, family, parameter, power):
    values = FAMILIES[family]["data"]["values"]
    small, large = (ask(client, "posterior", of_values(family, [x * unit for x in values])) for unit in (1e-9, 1e9))
    assert small["prior"] == JEFFREYS
    assert large["parameters"][parameter]["median"] == close(small["parameters"][parameter]["median"] * 1e18**power)


def test_a_covariance_is_simulated_and_says_so(client):
    result = ask(client, "posterior", FAMILIES["mvnormal_covariance"], seed=3)
    entry = result["parameters"]["covariance[0,1]"]
    reference = stats.invwishart(11, [[5.94, 3.48], [3.48, 5.6]]).rvs(50_000, random_state=1)[:, 0, 1]
    assert ends(entry["interval"]) == close(np.quantile(reference, [0.025, 0.975]), 0.05)
    assert entry["mcse"] == close(entry["sd"] / math.sqrt(entry["ess_bulk"]), 0.1)
    assert "mcse" not in result["parameters"]["covariance[0,0]"]


def test_a_seed_is_reported_only_when_something_was_drawn(client):
    model = FAMILIES["normal"]
    first = ask(client, "sample", model, method=FEW_DRAWS)
    assert ask(client, "posterior", model)["seed"] is None
    assert ask(client, "sample", model, method=FEW_DRAWS, seed=first["seed"]) == first
    assert ask(client, "sample", model, method=FEW_DRAWS, seed=0)["draws"] != first["draws"]


@pytest.mark.parametrize(
    "model",
    [
        typed("poisson"),
        typed("mvnormal"),
        typed("geometric", prior=JEFFREYS),
        typed("exponential", data={"values": [2, 3], "censored": [1, 1]}),
        of_values("exponential", [0, 0], FLAT),
        of_values("uniform", [3], FLAT),
        of_values("normal", [3]),
        of_values("normal", [0.1, 0.1, 0.1]),
        of_values("normal", [1, 2, 3], FLAT),
        of_values("normal_variance", [0.1, 0.1, 0.1], mean=0.1),
        typed("mvnormal", data={"rows": ROWS[:2]}),
        typed("mvnormal", data={"rows": [[x, 0.1 * x + 0.3] for x, _ in ROWS]}),
        typed("mvnormal_covariance", mean=[0, 0], prior=FLAT, data={"rows": ROWS[:4]}),
    ],
    ids=lambda model: model["type"],
)
def test_improper_posteriors_are_refused(client, model):
    assert refusal(client, "posterior", model)["code"] == "improper-posterior"


def changed(family, **fields):
    return FAMILIES[family] | fields


@pytest.mark.parametrize(
    ("model", "at"),
    [
        (changed("binomial", data={"successes": 4, "trials": 3}), "data/successes"),
        (changed("binomial", data={"successes": 4}), "data"),
        (changed("binomial", data={"successes": 1, "trials": 1, "values": [1]}), "data"),
        (changed("binomial", data={"values": [1, 2]}), "data/values/1"),
        (changed("binomial", prior=typed("beta", alpha=0, beta=1)), "prior/alpha"),
        (changed("binomial", prior=typed("gamma", shape=1, rate=1)), "prior/type"),
        (changed("poisson", data={"values": [1, 2], "exposures": [1]}), "data/exposures"),
        (changed("exponential", data={"values": [1, -2]}), "data/values/1"),
        (changed("normal", data={"values": [1, 1e308]}), "data/values/1"),
        (changed("multinomial", data={"counts": [1, 2]}), "prior/alpha"),
        (changed("multinomial", data={"counts": [1, 2, 3], "labels": ["a", "b", "a"]}), "data/labels/2"),
        (changed("mvnormal_mean", covariance=[[1, 2], [2, 1]]), "covariance"),
        (changed("mvnormal_mean", covariance=[[1, 0.5], [0.4, 1]]), "covariance"),
        (changed("mvnormal_mean", data={"rows": [[1, 2], [3]]}), "data/rows/1"),
        (changed("mvnormal_mean", data={"rows": [[1, 2, 3]]}), "data/rows/0"),
        (changed("mvnormal_covariance", prior=typed("wishart", df=1, scale=[[1, 0], [0, 1]])), "prior/df"),
        (changed("finite", data={"outcomes": [0, 3]}), "data/outcomes/1"),
        (changed("finite", data={"log_likelihoods": [0, 0]}), "data/log_likelihoods"),
        (changed("finite", likelihood=[[1, 0, 0], [1, 0, 0], [0.5, 0.2, 0.2]]), "likelihood/2"),
        (changed("finite", likelihood=[[1, 0, 0]] * 3), "data"),
        (changed("finite", prior=typed("categorical", probabilities=[0.5, 0.5, 0.5])), "prior/probabilities"),
        (typed("correlation", data={"x": [1, 2, 3], "y": [0.1, 0.2, 0.3]}), "data/y"),
        (typed("correlation", data={"x": [1, 1, 1], "y": [1, 2, 4]}), "data/x"),
    ],
)
def test_bad_input_is_pointed_at(client, model, at):
    assert pointer(refusal(client, "posterior", model)) == f"/model/{at}"
