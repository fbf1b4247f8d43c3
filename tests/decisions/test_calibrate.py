import math
import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from engine.control import Control
from engine.distributions.continuous import Beta, Gamma, StudentT
from engine.limits import Limits
from engine.questions.ab_test.arms import Revenue
from engine.questions.calibrate import experiments
from service.operations.calibrate import CalibrateRequest, prepare
from tests.decisions.asking import ask, refusal, warning_codes

BETA, GAMMA = {"type": "beta", "alpha": 4, "beta": 6}, {"type": "gamma", "shape": 6, "rate": 2}
NORMAL_PRIOR = {"type": "normal_inverse_gamma", "mean": 20, "kappa": 20, "shape": 4, "scale": 30}
WINNER = {"hypothesis": "difference > 0", "probability": 0.95}


def calibrate(client, **body):
    return ask(client, "calibrate", seed=1, **body)


def assert_near(result, **expected):
    for field, value in expected.items():
        assert result[field] == approx(value, abs=4 * result[f"{field}_error"] + 1e-12), field


def test_a_proportion_agrees_with_enumeration(client):
    counts = np.arange(31)
    chances, posteriors = stats.binom.pmf(counts, 30, 0.1), stats.beta(4 + counts, 36 - counts)
    lower, upper = posteriors.interval(0.9)
    body = {"model": {"type": "binomial", "prior": BETA}, "truth": {"p": 0.1}, "size": 30, "level": 0.9}
    result = calibrate(client, **body)
    assert_near(result, coverage=chances @ ((lower < 0.1) & (upper > 0.1)), bias=0.075, width=chances @ (upper - lower))
    assert (result["mean_size"], result["stop_probability"], result["looks"]) == (30, 0, None)
    assert_near(calibrate(client, **body, side="upper"), coverage=chances @ (posteriors.ppf(0.9) > 0.1))


@pytest.mark.parametrize(("size", "coverage"), [(5, 0.540179175), (10, 0.1334871422), (20, 0.001747024033)])
def test_a_credible_bound_on_many_normal_means_does_not_cover(client, size, coverage):
    model = {"type": "mvnormal_mean", "covariance": np.eye(size).tolist()}
    body = {"truth": {"mean": 1}, "size": 1, "target": "sum(mean ** 2)", "side": "lower", "replications": 400}
    result = calibrate(client, model=model, method={"type": "exact", "draws": 250}, **body)
    assert_near(result, coverage=coverage, bias=2 * size)
    assert result["width"] is None


@pytest.mark.parametrize(
    ("two_sided", "score", "chances"),
    [
        (False, 1.96, [0.02499789515, 0.04155557853, 0.07085350105, 0.09679329596, 0.1619149652, 0.1901958704]),
        (
            False,
            stats.norm.ppf(0.975),
            [0.025, 0.04155891077, 0.07085880091, 0.09680018261, 0.1619253901, 0.1902076753],
        ),
        (True, 1.96, [0.0499957903, 0.08311113889, 0.1416787411, 0.1933428796, 0.3204298149, 0.3735963636]),
    ],
)
def test_optional_stopping(client, two_sided, score, chances):
    stop = {"hypothesis": "mean > 0", "probability": stats.norm.cdf(score), "two_sided": two_sided}
    body = {"truth": {"mean": 0}, "looks": list(range(1, 101)), "stop_when": stop, "replications": 100_000}
    result = calibrate(client, model={"type": "normal_mean", "sd": 1}, **body)
    for size, chance in zip([1, 2, 5, 10, 50, 100], chances, strict=True):
        assert_near(result["looks"][size - 1], stop_probability=chance)
    assert result["wrong_stop_probability"] == result["stop_probability"]
    assert result["mean_size"] == approx(1 + sum(1 - look["stop_probability"] for look in result["looks"][:-1]))
    if two_sided:
        assert_near(result, coverage=1 - chances[-1])


@pytest.mark.parametrize("hypothesis", ["p > 0.3", "p < 0.45", "0.25 < p < 0.55", "logit(p) > -0.8472978604"])
@pytest.mark.parametrize("target", ["p", "p + 0"], ids=["in batches", "one by one"])
def test_a_sequential_rule_agrees_with_recursion(client, hypothesis, target):
    lower, upper = {"p < 0.45": (0, 0.45), "0.25 < p < 0.55": (0.25, 0.55)}.get(hypothesis, (0.3, 1))
    running, stops = np.ones(1), []
    for n in (15, 30, 45):
        running, counts = np.convolve(running, stats.binom.pmf(np.arange(16), 15, 0.4)), np.arange(n + 1)
        stopping = np.diff(stats.beta.cdf([[lower], [upper]], 1 + counts, 1 + n - counts), axis=0)[0] >= 0.9
        stops.append(running @ stopping)
        running = running * ~stopping
    body = {"truth": {"p": 0.4}, "looks": [15, 30], "size": 45, "replications": 20_000 if target == "p" else 120}
    stop = {"hypothesis": hypothesis, "probability": 0.9}
    result = calibrate(client, model={"type": "binomial"}, stop_when=stop, target=target, **body)
    assert_near(result, stop_probability=sum(stops), mean_size=45 - 30 * stops[0] - 15 * stops[1])
    assert result["wrong_stop_probability"] == 0 < result["wrong_stop_probability_error"]


WISHART = {"df": 7, "scale": [[2, 0.5], [0.5, 1]]}
PROPER = {  # the model, and a hypothesis
    "binomial": ({"prior": BETA}, "p > 0.4"),
    "geometric": ({"prior": BETA}, "p > 0.4"),
    "poisson": ({"prior": GAMMA}, "rate < 3"),
    "exponential": ({"prior": GAMMA}, "rate < 3"),
    "uniform": ({"prior": {"type": "pareto", "shape": 3, "scale": 1}}, "upper < 1.3"),
    "normal_mean": ({"sd": 2, "prior": {"type": "normal", "mean": 1, "sd": 1}}, "mean < 1"),
    "normal_variance": ({"mean": 5, "prior": {"type": "inverse_gamma", "shape": 4, "scale": 3}}, "sd > 1"),
    "normal": ({"prior": NORMAL_PRIOR}, "mean > 20"),
    "multinomial": ({"prior": {"type": "dirichlet", "alpha": [2, 3, 4]}}, "p[0] < p[1]"),
    "mvnormal_covariance": ({"mean": [1, 2], "prior": {"type": "inverse_wishart", **WISHART}}, "covariance[0,0] < 0.4"),
    "mvnormal": ({"prior": {"type": "normal_inverse_wishart", "mean": [0, 1], "kappa": 2, **WISHART}}, "mean[0] > 0"),
    "effect_size": ({"data": {"t": 0, "n1": 5, "n2": 5}}, "effect > 0"),
    "correlation": ({}, "rho > 0"),
}


@pytest.mark.parametrize("family", PROPER)
def test_under_its_own_prior_an_analysis_is_calibrated_however_it_stops(client, family):
    fields, hypothesis = PROPER[family]
    count = 20_000 if list(PROPER).index(family) < 8 else 60 if family in ("effect_size", "correlation") else 400
    stop = {"hypothesis": hypothesis, "probability": 0.8, "two_sided": True}
    body = {"looks": [3, 8, 20], "stop_when": stop, "level": 0.8, "replications": count}
    result = calibrate(client, model={"type": family, **fields}, **body)
    assert_near(result, coverage=0.8, bias=0)
    assert 0.3 < result["stop_probability"] < 1
    assert (
        result["wrong_stop_probability"] < 0.2 * result["stop_probability"] + 2 * result["wrong_stop_probability_error"]
    )


def test_a_finite_model(client):
    model = {"type": "finite", "states": ["fair", "bent"], "likelihood": [[0.5, 0.5], [0.2, 0.8]]}
    stop = {"hypothesis": "state == 'bent'", "probability": 0.8}
    result = calibrate(client, model=model, truth={"state": "fair"}, size=3, stop_when=stop)
    assert_near(result, wrong_stop_probability=1 / 8)


def test_an_improper_posterior_stops_nothing_and_a_missing_mean_has_no_bias(client):
    body = {"model": {"type": "normal"}, "truth": {"mean": 0, "sd": 3}}
    result = calibrate(client, **body, looks=[1, 2], stop_when={"hypothesis": "mean > 0", "probability": 0.9})
    assert result["looks"][0]["stop_probability"] == 0
    assert_near(result, stop_probability=0.1, coverage=0.95)
    assert (result["bias"], warning_codes(result)) == (None, ["missing-moment"])
    assert refusal(client, "calibrate", **body, size=1) == ("improper-posterior", "/size")


@pytest.mark.parametrize(
    ("metric", "prior", "target"),
    [
        ("conversion", BETA, "difference"),
        ("conversion", BETA, "lift"),
        ("count", GAMMA, "lift"),
        ("mean", NORMAL_PRIOR, "difference"),
        ("revenue", {"type": "revenue", "conversion": BETA, "order_value": NORMAL_PRIOR}, "difference"),
    ],
)
def test_under_its_own_prior_a_design_is_calibrated(client, metric, prior, target):
    body = {"looks": [200, 500], "stop_when": WINNER, "replications": 300 if metric == "revenue" else 10_000}
    result = calibrate(client, design={"metric": metric, "prior": prior}, target=target, level=0.8, **body)
    assert_near(result, coverage=0.8, bias=0)
    assert result["wrong_stop_probability"] < 0.05 * result["stop_probability"] + result["wrong_stop_probability_error"]


@pytest.mark.parametrize("prior", [None, {"type": "jeffreys"}])
def test_a_small_design_agrees_with_ab_test_on_every_outcome(client, prior):
    outcomes = [(a, b) for a in range(7) for b in range(7)]
    items = [
        {
            "metric": "conversion",
            "prior": prior,
            "arms": [{"name": n, "data": {"successes": k, "trials": 6}} for n, k in zip("ab", pair, strict=True)],
        }
        for pair in outcomes
    ]
    arms = [item["result"]["arms"][1] for item in ask(client, "batch/ab-test", items=items)["items"]]
    chances = np.array([stats.binom.pmf(a, 6, 0.2) * stats.binom.pmf(b, 6, 0.55) for a, b in outcomes])
    lower, upper = np.array([list(arm["difference"]["interval"].values()) for arm in arms]).T
    design = {"metric": "conversion", "prior": prior, "arms": [{"name": "a"}, {"name": "b"}]}
    assert_near(
        calibrate(client, design=design, truth={"a": 0.2, "b": 0.55}, size=6, stop_when=WINNER),
        stop_probability=chances @ [arm["probability_beats_control"] >= 0.95 for arm in arms],
        coverage=chances @ ((lower < 0.35) & (upper > 0.35)),
        width=chances @ (upper - lower),
    )


def _random_values(kind, rng, count):
    def events():
        return experiments.FEWEST_EVENTS * 10 ** rng.uniform(0, 2.5, count)

    beta, mean = (
        Beta(events(), events() * 10 ** rng.uniform(0, 2, count)),
        StudentT(events() + 4, 10.0, rng.uniform(0.1, 1, count)),
    )
    return {"beta": beta, "gamma": Gamma(events(), events()), "mean": mean, "revenue": Revenue(beta, mean)}[kind]


@pytest.mark.parametrize("kind", ["beta", "gamma", "mean", "revenue"])
@pytest.mark.parametrize("variable", [experiments.DIFFERENCE, experiments.LIFT])
@pytest.mark.parametrize("reach", [1.5, 3, 5])
def test_the_approximation_that_screens_a_design_keeps_within_its_bounds(kind, variable, reach):
    rng, count = np.random.default_rng(1), 60 if kind == "revenue" else 600
    control, arm = _random_values(kind, rng, count), _random_values(kind, rng, count)
    first, second = control.draw(rng, count), arm.draw(rng, count)
    middle = second / first - 1 if variable == experiments.LIFT else second - first
    x = middle + rng.normal(0, 0.2, count) * np.abs(middle + (variable == experiments.LIFT))
    low, high = experiments.cdf_bounds(control, arm, variable, x, reach)
    exact = np.array([experiments.exact_cdf(control, arm, index, variable, x[index]) for index in range(count)])
    assert ((low - 1e-9 <= exact) & (exact <= high + 1e-9)).all()
    assert (high - low < 0.05).mean() > 0.05


def test_how_many_users_are_needed(client):
    body = {"truth": {"control": 0.05, "variant": 0.06}, "solve_for": {"quantity": "size", "stop_probability": 0.8}}
    result = calibrate(client, design={"metric": "conversion"}, stop_when=WINNER, **body)
    textbook = (stats.norm.ppf(0.95) + stats.norm.ppf(0.8)) ** 2 * (0.05 * 0.95 + 0.06 * 0.94) / 0.01**2
    assert result["size"] == approx(textbook, rel=0.05)
    assert 0.8 <= result["stop_probability"] < 0.82


def test_how_many_visitors_a_revenue_test_needs(client):
    body = {"truth": {"control": [0.04, 50], "variant": [0.04, 55]}, "stop_when": WINNER, "replications": 40}
    goal = {"quantity": "size", "stop_probability": 0.8}
    result = calibrate(client, design={"metric": "revenue", "sd": 20}, solve_for=goal, **body)
    variance = sum(0.04 * (20**2 + 0.96 * mean**2) for mean in (50, 55))
    assert result["size"] == approx(2.4865**2 * variance / 0.2**2, rel=0.5)


def test_the_threshold_for_five_looks_is_pococks(client):
    body = {"truth": {"mean": 0}, "looks": [10, 20, 30, 40, 50], "replications": 100_000}
    stop = {"hypothesis": "mean > 0", "probability": 0.975, "two_sided": True}
    goal = {"quantity": "probability", "wrong_stop_probability": 0.05}
    result = calibrate(client, model={"type": "normal_mean", "sd": 1}, stop_when=stop, solve_for=goal, **body)
    assert stats.norm.ppf(result["probability"]) == approx(2.413, abs=0.02)


def test_the_size_for_a_width(client):
    body = {"truth": {"mean": 0}, "solve_for": {"quantity": "size", "width": 1}, "replications": 10}
    assert calibrate(client, model={"type": "normal_mean", "sd": 2}, **body)["size"] == math.ceil((4 * 1.959964) ** 2)


def _run(context, replications, threads, on_progress=lambda progress: None):
    stop = {"hypothesis": "p > 0.5", "probability": 0.9}
    body = {"model": {"type": "binomial"}, "truth": {"p": 0.5}, "looks": [10, 20, 30], "stop_when": stop, "seed": 1}
    request = CalibrateRequest.model_validate(body | {"replications": replications})
    return prepare(request, context)(Control(threads=lambda: threads, on_progress=on_progress)).result


def test_neither_memory_nor_the_answer_depends_on_how_work_is_spread():
    context = type("Context", (), {"limits": Limits()})
    reports = []
    assert _run(context, 100_000, threads=1) == _run(context, 100_000, threads=2, on_progress=reports.append)
    assert [report.fraction for report in reports] == approx(np.arange(6) / 6)
    peaks = []
    for replications in (50_000, 1_000_000):
        tracemalloc.start()
        _run(context, replications, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("target", ["difference", "lift"])
def test_screening_few_orders_changes_no_verdict(client, monkeypatch, target):
    body = {
        "design": {"metric": "revenue", "sd": 20, "prior": {"type": "revenue", "order_value": NORMAL_PRIOR}},
        "truth": {"control": [0.03, 20], "variant": [0.05, 25]},
        "looks": [100, 300],
        "target": target,
        "level": 0.8,
        "stop_when": {"hypothesis": f"{target} > 0.1", "probability": 0.8, "two_sided": True},
        "replications": 60,
    }
    screened = calibrate(client, **body)
    monkeypatch.setattr(experiments, "WORTH_SCREENING", 2)
    assert calibrate(client, **body) == screened


def test_a_job_gives_the_same_answer(client):
    body = {"design": {"metric": "mean", "sd": 2}, "truth": {"control": 1, "variant": 1.5}, "size": 100, "seed": 1}
    job = client.post("/v1/jobs/calibrate", json=body).json()
    assert client.get(f"/v1/jobs/{job['id']}?wait=30").json()["result"]["calibrate"] == ask(client, "calibrate", **body)


@pytest.mark.parametrize(("operation", "more"), [("calibrate", {"truth": {"p": 0.2}}), ("risk", {"truths": [0.2]})])
def test_a_finished_job_lends_its_model(client, operation, more):
    model = {"type": "binomial", "prior": BETA, "data": {"successes": 3, "trials": 9}}
    job = client.post("/v1/jobs/sample", json={"model": model, "seed": 1}).json()["id"]
    assert client.get(f"/v1/jobs/{job}?wait=30").json()["status"] == "succeeded"
    body = {"size": 12, "seed": 1, **more}
    result = ask(client, operation, job=job, **body)
    assert result == ask(client, operation, model=model, **body)
    assert warning_codes(result) == ["data-ignored"]
    assert refusal(client, operation, job=job, model=model, **body) == ("invalid-request", "/model")
    assert refusal(client, operation, **body) == ("invalid-request", "/model")


DESIGN = {"model": None, "design": {"metric": "conversion"}, "truth": {"control": 0.1, "variant": 0.1}}


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"model": None}, "/model"),
        ({"size": None}, "/size"),
        ({"truth": {"q": 0.5}}, "/truth/q"),
        ({"truth": {"p": True}}, "/truth/p"),
        ({"truth": {"p": [0.1, [2]]}}, "/truth/p"),
        ({"truth": {"p": 1.5}}, "/truth"),
        ({"looks": [5, 5]}, "/looks/1"),
        ({"looks": [5, 50]}, "/looks/1"),
        ({"stop_when": {"hypothesis": "p == 0.5", "probability": 0.9}}, "/stop_when/hypothesis"),
        ({"stop_when": {"hypothesis": "p > 5", "probability": 0.9}}, "/stop_when/hypothesis"),
        ({"solve_for": {"quantity": "size", "stop_probability": 0.8}}, "/stop_when"),
        (DESIGN | {"truth": {"control": 0.1}}, "/truth"),
        (DESIGN | {"design": {"metric": "mean"}}, "/design/sd"),
        (DESIGN | {"stop_when": WINNER | {"hypothesis": "variant > control"}}, "/stop_when/hypothesis"),
        (
            DESIGN
            | {"stop_when": WINNER, "solve_for": {"quantity": "size", "stop_probability": 0.8}, "replications": 100},
            "/solve_for/stop_probability",
        ),
    ],
)
def test_bad_input_names_its_field(client, fields, pointer):
    body = {"model": {"type": "binomial"}, "truth": {"p": 0.5}, "size": 10} | fields
    assert refusal(client, "calibrate", **body) == ("invalid-request", pointer)


def test_truths_cannot_come_from_an_improper_prior(client):
    assert refusal(client, "calibrate", model={"type": "poisson"}, size=5) == ("improper-prior", "/model/prior")
