import math
from collections import Counter

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from tests.decisions.asking import ask, refusal, warning_codes

JEFFREYS = {"type": "jeffreys"}


def beta(alpha, beta):
    return {"type": "beta", "alpha": alpha, "beta": beta}


def arms_of(fields, rows):
    return [{"name": f"arm{i}", "data": dict(zip(fields, row, strict=True))} for i, row in enumerate(rows)]


def conversion(*rows, **more):
    return {"metric": "conversion", "arms": arms_of(("successes", "trials"), rows), **more}


def count(*rows, **more):
    return {"metric": "count", "arms": arms_of(("values", "exposures"), [([k], [t]) for k, t in rows]), **more}


def mean(*rows, **more):
    return {"metric": "mean", "arms": arms_of(("n", "mean", "sd"), rows), **more}


def revenue(*rows, **more):
    return {"metric": "revenue", "arms": arms_of(("visitors", "orders", "mean", "sd"), rows), **more}


def ends(interval):
    return [interval["lower"], interval["upper"]]


def scipy_value(posterior):
    if posterior["type"] == "beta":
        return stats.beta(posterior["alpha"], posterior["beta"])
    if posterior["type"] == "gamma":
        return stats.gamma(posterior["shape"], scale=1 / posterior["rate"])
    scale = math.sqrt(posterior["scale"] / posterior["shape"] / posterior["kappa"])
    return stats.t(2 * posterior["shape"], posterior["mean"], scale)


def expectation(function, distribution, corners=()):
    """By the tanh-sinh rule on the probability scale, split wherever the function turns sharply."""
    steps = np.arange(-96, 97) / 32
    shares = special.expit(math.pi * np.sinh(steps))
    weights = math.pi * np.cosh(steps) * shares * shares[::-1] / 32
    edges = np.unique([0, 0.5, 1, *distribution.cdf(corners)])
    spans = np.diff(edges)[:, None]
    points = distribution.ppf((edges[:-1, None] + spans * shares).clip(1e-300, 1 - 1e-16))
    return float((function(points) * spans * weights).sum())


def contrast_cdf(kind, control, arm, x):
    marks = np.array([*arm.support(), *arm.ppf([0.001, 0.5, 0.999])])
    marks = marks[np.isfinite(marks)]
    if kind == "difference":
        return expectation(lambda a: arm.cdf(a + x), control, marks - x)
    if x == -1 and arm.support()[0] == 0:
        return 0.0
    return expectation(
        lambda a: np.where(a > 0, arm.cdf(a * (1 + x)), arm.sf(a * (1 + x))), control, [0, *marks / (1 + x)]
    )


def test_two_binomials(client):
    result = ask(client, "ab-test", **conversion((8, 10), (6, 10)), method={"type": "auto"})
    control, arm = result["arms"]
    assert (control["posterior"], arm["posterior"]) == (beta(9, 3), beta(7, 5))
    assert [arm["difference"]["mean"], arm["difference"]["sd"]] == approx([-0.1666666667, 0.1819880714])
    assert ends(arm["difference"]["interval"]) == approx([-0.5140033418, 0.1976146357], rel=1e-8)
    assert arm["probability_beats_control"] == arm["probability_best"] == approx(0.1807275542, rel=1e-8)
    assert [control["expected_loss"], arm["expected_loss"]] == approx([0.01846367838, 0.185130345], rel=1e-8)
    assert math.exp(-result["log_bayes_factor_10"]) == approx(1.404798762)
    assert control["difference"] is control["lift"] is control["probability_beats_control"] is None
    assert result["seed"] is None


def test_a_control_with_no_successes_has_a_lift_without_a_mean(client):
    arm = ask(client, "ab-test", **conversion((0, 350), (8, 350)))["arms"][1]
    assert [arm["probability_beats_control"], arm["difference"]["mean"]] == approx([0.9981456786, 0.02272727273])
    assert [arm["lift"]["median"], *ends(arm["lift"]["interval"])] == approx([11.48144291, 0.987175172, 353.0009884])
    assert arm["lift"]["mean"] is arm["lift"]["sd"] is None


@pytest.mark.parametrize(
    ("prior", "used", "chances"),
    [
        (None, beta(1, 1), [0.0710702772, 0.3860150739, 0.5429146489]),
        (beta(1, 1), beta(1, 1), [0.0710702772, 0.3860150739, 0.5429146489]),
        (beta(0.5, 0.5), beta(0.5, 0.5), [0.1042928424, 0.5569192357, 0.338787922]),
    ],
)
def test_the_prior_is_named_and_matters_to_an_arm_with_few_data(client, prior, used, chances):
    arms = ask(client, "ab-test", **conversion((45, 300), (54, 300), (0, 2), prior=prior))["arms"]
    assert [arm["probability_best"] for arm in arms] == approx(chances, rel=1e-8)
    assert all(arm["prior"] == used for arm in arms)


PAIRS = {
    "ordinary": conversion((120, 2400), (151, 2380)),
    "a wide control": conversion((1, 3), (400_000, 1_000_000)),
    "a wide arm": conversion((400_000, 1_000_000), (1, 3)),
    "no successes": conversion((0, 10), (0, 25)),
    "no failures": conversion((40, 40), (90, 90)),
    "poles at zero": conversion((0, 10), (0, 20), prior=JEFFREYS),
    "poles at opposite ends": conversion((5, 5), (0, 7), prior=JEFFREYS),
    "counts": count((92, 3), (160, 4)),
    "no events": count((3, 1e-6), (0, 2e-6)),
    "means": mean((410, 3.1, 1.9), (395, 3.4, 2.2)),
    "cauchy means": mean((2, 5, 1), (2, 6, 3)),
    "means around zero": mean((8, 0.1, 1), (3, -0.4, 2)),
    "a negative control": mean((50, -10, 4), (60, -8, 4)),
}


@pytest.mark.parametrize("body", PAIRS.values(), ids=PAIRS)
@pytest.mark.parametrize("kind", ["difference", "lift"])
def test_contrasts_agree_with_scipy(client, body, kind):
    first, second = ask(client, "ab-test", **body, level=0.9, quantiles=[0.001, 0.3])["arms"]
    control, arm = scipy_value(first["posterior"]), scipy_value(second["posterior"])
    summary = second[kind]

    def cdf(x):
        return contrast_cdf(kind, control, arm, x)

    points = [summary["median"], *ends(summary["interval"]), *(each["value"] for each in summary["quantiles"])]
    assert [cdf(x) for x in points] == approx([0.5, 0.05, 0.95, 0.001, 0.3], rel=1e-6)
    assert second["probability_beats_control"] == approx(1 - contrast_cdf("difference", control, arm, 0), abs=1e-9)

    lower, upper = ends(summary["hdi"])
    assert cdf(upper) - cdf(lower) == approx(0.9, abs=1e-7)
    step = (upper - lower) * 1e-2
    assert max(cdf(upper + shift) - cdf(lower + shift) for shift in (-step, step)) < 0.9
    step, mode = step / 10, summary["mode"]
    before, around, after = np.diff([cdf(mode + step * shift) for shift in (-3, -1, 1, 3)])
    assert around > max(before, after) or (mode == -1 and around > after / 2)


@pytest.mark.parametrize("name", ["ordinary", "a wide arm", "counts"])
def test_moments_of_the_lift(client, name):
    first, second = ask(client, "ab-test", **PAIRS[name])["arms"]
    control, arm = scipy_value(first["posterior"]), scipy_value(second["posterior"])
    ratio, square = (arm.moment(power) * expectation(lambda a, n=power: a**-n, control) for power in (1, 2))
    assert [second["lift"]["mean"], second["lift"]["sd"]] == approx([ratio - 1, math.sqrt(square - ratio**2)])


MANY = {
    "a hundred equal arms against a bound": conversion(*[(50, 50)] * 100),
    "unequal arms": conversion((1, 4), (300, 1000), (31_000, 100_000), (0, 1), (29, 100)),
    "counts": count((0, 0.1), (12, 3), (400, 100)),
    "heavy tails": mean((3, 1, 1), (4, 2, 5), (1000, 1.5, 1)),
}


@pytest.mark.parametrize("body", MANY.values(), ids=MANY)
def test_many_arms_agree_with_scipy(client, body):
    arms = ask(client, "ab-test", **body)["arms"]
    values = [scipy_value(arm["posterior"]) for arm in arms]
    corners = np.concatenate([value.ppf([0.001, 0.5, 0.999]) for value in values[:5]])
    assert sum(arm["probability_best"] for arm in arms) == approx(1, abs=1e-9)

    def others_below(x, index):
        return np.prod([value.cdf(x) for other, value in enumerate(values) if other != index], axis=0)

    checked = list(enumerate(values[:5]))
    chances = [expectation(lambda x, i=i: others_below(x, i), value, corners) for i, value in checked]
    largest = sum(expectation(lambda x, i=i: x * others_below(x, i), value, corners) for i, value in checked)
    largest *= len(values) / len(checked)
    assert [arm["probability_best"] for arm in arms[:5]] == approx(chances, rel=1e-7)
    assert [arm["expected_loss"] for arm in arms[:5]] == approx([largest - value.mean() for _, value in checked])


@pytest.mark.parametrize("rows", [((0, 1), (0, 3)), ((0, 2), (1, 1)), ((900, 10), (100, 10)), ((60, 1), (0, 5))])
@pytest.mark.parametrize("shape", [0.001, 1])
def test_chances_keep_their_digits_in_poles_and_far_tails(client, rows, shape):
    arms = ask(client, "ab-test", **count(*rows, prior={"type": "gamma", "shape": shape, "rate": 0.001}))["arms"]
    (first, first_rate), (second, second_rate) = ((k + shape, t + 0.001) for k, t in rows)
    # One gamma variable's share of the sum of two is beta.
    exact = mpmath.betainc(first, second, 0, first_rate / (first_rate + second_rate), regularized=True)
    assert arms[1]["probability_beats_control"] == approx(float(exact), rel=1e-6, abs=0)


def test_vague_beta_priors_with_all_successes(client):
    def chance(*rows):
        return ask(client, "ab-test", **conversion(*rows, prior=beta(0.01, 0.01)))["arms"][1]["probability_best"]

    control, arm = stats.beta(0.01, 3.01), stats.beta(0.01, 8.01)
    assert chance((3, 3), (8, 8)) == approx(1 - chance((0, 3), (0, 8)), rel=1e-8)
    assert chance((0, 3), (0, 8)) == approx(expectation(arm.sf, control), abs=1e-5)


@pytest.mark.parametrize("trials", [10**10, 10**15])
@pytest.mark.parametrize("share", [0.03, 0.5, 0.999])
def test_huge_counts_reach_the_normal_limit(client, trials, share):
    successes, sd = int(trials * share), math.sqrt(2 * share * (1 - share) / trials)
    gain = round(sd * trials)
    arm = ask(client, "ab-test", **conversion((successes, trials), (successes + gain, trials)))["arms"][1]
    limit = stats.norm(gain / trials, arm["difference"]["sd"])
    assert arm["difference"]["sd"] == approx(sd, rel=1e-3)
    assert arm["probability_best"] == approx(limit.sf(0), rel=1e-6)
    assert ends(arm["difference"]["hdi"]) == approx(limit.interval(0.95), rel=1e-5)


def test_a_large_offset_costs_no_digits(client):
    near, far = (ask(client, "ab-test", **mean((9, base, 0.5), (7, base + 0.25, 1)))["arms"][1] for base in (1, 1e12))
    assert far["probability_best"] == approx(near["probability_best"], rel=1e-9)
    assert ends(far["difference"]["hdi"]) == approx(ends(near["difference"]["hdi"]), rel=1e-9)


def test_cauchy_tails_have_no_expected_loss(client):
    result = ask(client, "ab-test", **PAIRS["cauchy means"])
    assert [arm["expected_loss"] for arm in result["arms"]] == [None, None]
    assert result["arms"][1]["difference"]["mean"] is None
    assert "infinite-expected-loss" in warning_codes(result)


@pytest.mark.parametrize("rows", [((5000, 210, 48.5, 21), (5000, 198, 55.2, 26)), ((40, 4, 20, 30), (30, 6, 35, 10))])
def test_revenue_agrees_with_simulation_and_quadrature(client, rows):
    arms = ask(client, "ab-test", **revenue(*rows))["arms"]
    parts = [[scipy_value(arm["posterior"][part]) for part in ("conversion", "order_value")] for arm in arms]
    for arm, (share, amount) in zip(arms, parts, strict=True):
        below = [expectation(lambda p, x=x, m=amount: m.cdf(x / p), share) for x in ends(arm["value"]["interval"])]
        assert below == approx([0.025, 0.975], rel=1e-6)
        assert arm["value"]["mean"] == approx(share.mean() * amount.mean())
    rng = np.random.default_rng(1)
    control, other = (share.rvs(1_000_000, rng) * amount.rvs(1_000_000, rng) for share, amount in parts)
    assert arms[1]["probability_best"] == approx((other > control).mean(), abs=0.002)
    assert arms[1]["expected_loss"] == approx(np.maximum(control - other, 0).mean(), rel=0.02)
    for kind, draws in (("difference", other - control), ("lift", other / control - 1)):
        assert [(draws < x).mean() for x in ends(arms[1][kind]["interval"])] == approx([0.025, 0.975], abs=0.001)
    assert arms[0]["expected_loss"] - arms[1]["expected_loss"] == approx(arms[1]["difference"]["mean"])


def test_revenue_without_orders_needs_a_prior(client):
    body = revenue((100, 5, 20, 4))
    body["arms"].append({"name": "new", "data": {"visitors": 80, "orders": 0}})
    assert refusal(client, "ab-test", **body) == ("improper-posterior", "/arms/1")
    order_value = {"type": "normal_inverse_gamma", "mean": 20, "kappa": 1, "shape": 2, "scale": 30}
    arm = ask(client, "ab-test", **body, prior={"type": "revenue", "order_value": order_value})["arms"][1]
    assert arm["value"]["mean"] == approx(20 / 82)
    assert arm["probability_best"] < 0.1


def test_the_bayes_factor_is_a_ratio_of_evidences(client):
    prior = {"type": "normal_inverse_gamma", "mean": 0, "kappa": 0.5, "shape": 2, "scale": 3}
    groups = [[1.0, 2.5, 0.3], [3.1, 4.0], [0.2, -1.0, 0.7]]
    arms = [{"name": str(i), "data": {"values": values}} for i, values in enumerate(groups)]

    def evidence(values):
        return stats.multivariate_t(shape=1.5 * (np.eye(len(values)) + 2), df=4).logpdf(values)

    result = ask(client, "ab-test", metric="mean", arms=arms, prior=prior)
    assert result["log_bayes_factor_10"] == approx(sum(map(evidence, groups)) - evidence(np.concatenate(groups)))
    assert ask(client, "ab-test", metric="mean", arms=arms)["log_bayes_factor_10"] is None
    arms[1]["prior"] = prior | {"mean": 1}
    assert ask(client, "ab-test", metric="mean", arms=arms, prior=prior)["log_bayes_factor_10"] is None


def test_a_heavy_prior_draws_a_warning_and_can_be_capped(client):
    body = conversion((50, 1000), (90, 1000), prior=beta(5000, 95000))
    drowned, capped = ask(client, "ab-test", **body), ask(client, "ab-test", **body, prior_size=100)
    assert (warning_codes(drowned), warning_codes(capped)) == (["prior-outweighs-data"], [])
    assert capped["arms"][0]["prior"] == beta(5, 95)
    assert drowned["arms"][1]["probability_best"] < 0.7 < 0.99 < capped["arms"][1]["probability_best"]
    assert ask(client, "ab-test", **body, prior_size=1e6)["arms"] == drowned["arms"]


@pytest.mark.parametrize("body", [MANY["unequal arms"], MANY["heavy tails"], revenue((90, 9, 5, 2), (80, 7, 6, 2))])
def test_choices_follow_the_chances_of_being_best(client, body):
    result = ask(client, "ab-test", **body, choose=20_000, seed=3)
    assert "arms" not in result
    assert result == ask(client, "ab-test", **body, choose=20_000, seed=3)
    shares = Counter(result["chosen"])
    for arm in ask(client, "ab-test", **body)["arms"]:
        assert shares[arm["name"]] / 20_000 == approx(arm["probability_best"], abs=0.015)


def test_a_bad_batch_item_fails_alone(client):
    good, bad = ask(client, "batch/ab-test", items=[PAIRS["ordinary"], conversion((5, 3), (1, 2))])["items"]
    assert good["result"] == ask(client, "ab-test", **PAIRS["ordinary"])
    assert bad["problem"]["code"] == "invalid-request"


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        (conversion((1, 2)), "/arms"),
        (conversion(*[(1, 2)] * 101), "/arms"),
        (conversion((1, 2), (3, 2)), "/arms/1/data/successes"),
        (conversion((1, 2), (1, 2)) | {"metric": "mean"}, "/arms/0/data/successes"),
        (conversion((1, 2), (1, 2), prior={"type": "gamma", "shape": 1, "rate": 1}), "/prior/type"),
        (conversion((1, 2), (1, 2)) | {"method": {"type": "nuts"}}, "/method"),
        ({"metric": "conversion", "arms": [{"name": "a"}, {"name": "a"}]}, "/arms/1/name"),
        (count((1, 1), (6.7, 1)), "/arms/1/data/values/0"),
        (revenue((10, 11, 1, 1), (10, 2, 1, 1)), "/arms/0/data/orders"),
    ],
)
def test_bad_input_names_its_field(client, body, pointer):
    assert refusal(client, "ab-test", **body) == ("invalid-request", pointer)


def without_data(metric, *priors):
    return {"metric": metric, "arms": [{"name": f"arm{i}", "prior": prior} for i, prior in enumerate(priors)]}


@pytest.mark.parametrize("rate", [1e-6, 1e-14, 1e-22])
def test_a_pole_with_a_vast_mean_does_not_blur_the_other_arm(client, rate):
    # The second arm is below 1e-20 with probability 0.99999, so the difference is the control's negative.
    priors = {"type": "gamma", "shape": 50, "rate": 100}, {"type": "gamma", "shape": 1e-7, "rate": rate}
    arm = ask(client, "ab-test", **without_data("count", *priors))["arms"][1]
    lower, median, upper = -stats.gamma.ppf([0.975, 0.5, 0.025], 50, scale=0.01)
    difference, hdi = arm["difference"], arm["difference"]["hdi"]
    assert difference["interval"] == approx({"lower": lower, "upper": upper}, rel=1e-4)
    assert (difference["median"], difference["mode"]) == approx((median, -0.49), rel=1e-4)
    assert stats.gamma.pdf(-hdi["lower"], 50, scale=0.01) == approx(
        stats.gamma.pdf(-hdi["upper"], 50, scale=0.01), 1e-3
    )
    assert arm["lift"]["interval"] == arm["lift"]["hdi"] == {"lower": -1, "upper": -1}


def test_quantiles_deep_inside_a_pole_keep_their_digits(client):
    priors = {"type": "gamma", "shape": 1e-12, "rate": 1}, {"type": "gamma", "shape": 0.02, "rate": 1}
    difference = ask(client, "ab-test", **without_data("count", *priors))["arms"][1]["difference"]
    found = [difference["interval"]["lower"], difference["median"], difference["interval"]["upper"]]
    assert found == approx(stats.gamma.ppf([0.025, 0.5, 0.975], 0.02), rel=1e-5, abs=0)


def test_an_hdi_does_not_stretch_to_a_slight_second_peak(client):
    # The control is at 0, but for a chance of 0.0005 that it is at 1.
    priors = beta(1.3e-6, 0.0026), beta(0.2, 5)
    hdi = ask(client, "ab-test", **without_data("conversion", *priors))["arms"][1]["difference"]["hdi"]
    assert hdi == approx({"lower": 0, "upper": stats.beta.ppf(0.9505, 0.2, 5)}, abs=1e-4)


def test_rates_piled_against_one_do_not_differ_by_rounding(client):
    arm = ask(client, "ab-test", **without_data("conversion", beta(79, 3e-5), beta(3e-4, 5e-5)))["arms"][1]
    for summary in arm["difference"], arm["lift"]:
        assert (summary["interval"], summary["median"]) == ({"lower": -1, "upper": 0}, 0)


def test_a_lift_next_to_minus_one_stays_in_order(client):
    shapes_and_rates = (865626724.3694432, 0.0008919189609869671), (395449.32420201204, 404335333.05442435)
    priors = [{"type": "gamma", "shape": shape, "rate": rate} for shape, rate in shapes_and_rates]
    lift = ask(client, "ab-test", **without_data("count", *priors))["arms"][1]["lift"]
    assert -1 <= lift["interval"]["lower"] <= lift["median"] <= lift["interval"]["upper"] < -1 + 1e-14
