"""Problems whose answers were computed independently, by quadrature in mpmath or by enumeration."""

import math

import numpy as np
import pytest
from scipy import stats

from tests.exact.asking import (
    COIN,
    COUNTS,
    FAMILIES,
    FLAT,
    JEFFREYS,
    MEASUREMENTS,
    SCALE,
    ask,
    beta,
    binomial,
    close,
    ends,
    gamma,
    of_values,
    typed,
)

SEQUENCE = [1] * 7 + [0] * 8
WAITS = of_values("exponential", [0.8, 2.1, 0.3, 1.7, 0.9, 3.2], gamma(2, 1.5))
POISSON = of_values("poisson", COUNTS, gamma(3, 2))
HIGH_PARETO = FAMILIES["uniform"] | {"prior": typed("pareto", shape=3, scale=5)}
FLAT_MEAN = FAMILIES["normal_mean"] | {"prior": FLAT}
CHI_SQUARED = FAMILIES["normal_variance"] | {"prior": typed("scaled_inverse_chi_squared", df=6, variance=2 / 3)}

# fmt: off
SUMMARIES = [  # model, parameter, mean, sd, mode, median, central interval, HDI; None where there is no reference
    (COIN, "p", 0.44, 0.09734948935, 0.4347826087, 0.4383749699,
     [0.255530202, 0.6335693543], [0.2523778518, 0.6301968144]),
    (binomial(7, 15), "p", 0.4705882353, 0.1176470588, 0.4666666667, 0.4694082687,
     [0.2465101115, 0.7012231009], [0.2441817437, 0.6987970293]),
    (binomial(0, 10, JEFFREYS), "p", 0.04545454545, 0.06013071162, 0, 0.02194016677,
     [4.789043316e-05, 0.2171962675], [0, 0.1707731082]),
    (binomial(600_000, 10**6, beta(4, 6)), "p", 0.599998, 0.0004898956624, 0.5999982, 0.5999980667,
     [0.599037633, 0.6009579882], None),
    (binomial(60, 200), "p", None, None, None, None, [0.2407666462, 0.3669077115], None),
    (binomial(0, 30), "p", None, None, 0, None, [0.0008163700718, 0.1121887469], [0, 0.09211405995]),
    (binomial(30, 30), "p", None, None, 1, None, None, [0.9078859401, 1]),
    (FAMILIES["multinomial"], "p[0]", 0.2368421053, 0.0680776183, None, None, [0.1177251743, 0.3821364918], None),
    (FAMILIES["multinomial"], "p[2]", 0.4210526316, 0.07905974907, None, None, [0.2709793732, 0.5790027506], None),
    (POISSON, "rate", 2.1, 0.4582575695, 2, 2.066762371, [1.299933098, 3.08883779], [1.243932799, 3.013741541]),
    (POISSON | {"prior": JEFFREYS}, "rate", 2.3125, 0.5376453292, 2.1875, 2.270969446,
     [1.381601698, 3.479248329], None),
    (of_values("poisson", [3.0, 0.0, 6.0, 4.0, 1.0], gamma(2, 1)), "rate", 2.666666667, 0.6666666667,
     None, None, None, None),
    (WAITS, "rate", 0.7619047619, 0.2693740119, 0.6666666667, 0.7304047088,
     [0.3289363978, 1.37358813], [0.2832251363, 1.298240505]),
    (FAMILIES["geometric"], "p", 0.275862069, 0.08160110046, 0.2592592593, 0.2706512326,
     [0.1322365126, 0.4487154515], [0.1232631609, 0.4370377415]),
    (FAMILIES["uniform"], "upper", 4.228571429, 0.6103417131, 3.7, 4.034878611,
     [3.711728034, 5.867582748], [3.7, 5.380597104]),
    (HIGH_PARETO, "upper", 5.714285714, 0.8247860988, 5, 5.452538663, [5.015848695, 7.929165876], [5, 7.271077167]),
    (FAMILIES["normal_mean"], "mean", 5.008759124, 0.5126145946, 5.008759124, 5.008759124,
     [4.004052981, 6.013465268], None),
    (FLAT_MEAN, "mean", 5.15, 0.5303300859, 5.15, 5.15, [4.110572132, 6.189427868], None),
    (of_values("normal_mean", [1.5, 2, 2.5], typed("normal", mean=0, sd=10), sd=1), "mean", 1.993355482, 0.5763904177,
     None, None, None, None),
    (CHI_SQUARED, "variance", 0.6933333333, 0.3100680929, 0.52, 0.6237220936,
     [0.3185426911, 1.478131969], [0.2587889608, 1.289727516]),
    (FAMILIES["normal_variance"], "sd", 0.8155181385, None, None, None, None, None),
    (FAMILIES["normal"], "mean", 4.92, 0.292346826, 4.92, None, [4.339490818, 5.500509182], None),
    (FAMILIES["normal"], "variance", 0.8546666667, 0.382218553, 0.641, None, [0.392665125, 1.822081908], None),
    (FAMILIES["mvnormal_mean"], "mean[0]", 1.089941458, 0.394210362, 1.089941458, None,
     [0.3173033465, 1.86257957], None),
    (FAMILIES["mvnormal_mean"], "mean[1]", 0.6830228845, 0.5405337082, None, None, [-0.376403716, 1.742449485], None),
    (FAMILIES["mvnormal_covariance"], "covariance[0,0]", 0.7425, 0.4286825749, None, None,
     [0.2899940716, 1.829396303], None),
    (FAMILIES["mvnormal_covariance"], "covariance[0,1]", 0.435, 0.3347262563, None, None, None, None),
    (FAMILIES["mvnormal"], "mean[1]", 0.775, 0.2930177042, 0.775, None, [0.1910426805, 1.358957319], None),
    (FAMILIES["mvnormal"], "covariance[1,1]", 0.686875, 0.3965674661, None, None, [0.2682689265, 1.69234557], None),
    (FAMILIES["mvnormal"], "covariance[1,0]", 0.35125, 0.3486459423, None, None, None, None),
]

POSTERIORS = [  # model, posterior, log evidence
    (COIN, beta(11, 14), -2.136069584),
    (of_values("binomial", SEQUENCE, beta(4, 6)), beta(11, 14), -10.9055767),
    (binomial(7, 15, FLAT), beta(8, 9), -2.772588722),
    (of_values("binomial", SEQUENCE), beta(8, 9), -11.54209584),
    (binomial(0, 10, JEFFREYS), beta(0.5, 10.5), -1.736152297),
    (binomial(600_000, 10**6, beta(4, 6)), beta(600_004, 400_006), -13.70686232),
    (FAMILIES["multinomial"], typed("dirichlet", alpha=[9, 13, 16]), -4.782642393),
    (POISSON, gamma(21, 10), -15.77597553),
    (POISSON | {"prior": JEFFREYS}, gamma(18.5, 8), None),
    (WAITS, gamma(8, 10.5), -9.47491048),
    (FAMILIES["geometric"], beta(8, 21), -14.54405867),
    (FAMILIES["uniform"], typed("pareto", shape=8, scale=3.7), -9.368050269),
    (HIGH_PARETO, typed("pareto", shape=8, scale=5), -9.028018815),
    (FAMILIES["normal_mean"], typed("normal", mean=5.008759124, sd=0.5126145946), -13.41646132),
    (FLAT_MEAN, typed("normal", mean=5.15, sd=0.5303300859), None),
    (FAMILIES["normal_variance"], typed("inverse_gamma", shape=7, scale=4.16), -9.364568212),
    (CHI_SQUARED, typed("scaled_inverse_chi_squared", df=14, variance=0.5942857143), -9.364568212),
    (FAMILIES["normal"], typed("normal_inverse_gamma", mean=4.92, kappa=10, shape=7, scale=5.128), -11.63369169),
    (FAMILIES["mvnormal_mean"], typed("mvnormal", mean=[1.089941458, 0.6830228845],
     covariance=[[0.1554018095, 0.06652474721], [0.06652474721, 0.2921766897]]), -18.08742157),
    (FAMILIES["mvnormal_covariance"], typed("inverse_wishart", df=11, scale=[[5.94, 3.48], [3.48, 5.6]]), -14.13176726),
    (FAMILIES["mvnormal_covariance"] | {"prior": typed("wishart", df=5, scale=np.linalg.inv(SCALE).tolist())},
     typed("wishart", df=11, scale=np.linalg.inv([[5.94, 3.48], [3.48, 5.6]])), -14.13176726),
    (FAMILIES["mvnormal"], typed("normal_inverse_wishart", mean=[0.85, 0.775], kappa=8, df=11,
     scale=[[7.76, 2.81], [2.81, 5.495]]), -18.2473181),
    (FAMILIES["finite"] | {"data": {"outcomes": [1]}},
     typed("categorical", probabilities=[0.3448275862, 0.5172413793, 0.1379310345]), math.log(0.29)),
]

PREDICTIONS = [  # model, new, mean or sd, densities by value, probabilities of exceeding by value
    (COIN, None, {"mean": 0.44}, {1: 0.44}, {}),
    (COIN, {"trials": 10}, {}, {4: 0.2071190211}, {}),
    (binomial(0, 10, JEFFREYS), None, {}, {1: 0.04545454545}, {}),
    (FAMILIES["multinomial"], None, {}, {1: 0.2368421053}, {}),
    (POISSON, None, {"sd": 1.519868415}, {0: 0.1351305709, 1: 0.2579765445, 2: 0.2579765445, 3: 0.179801834}, {}),
    (POISSON | {"prior": JEFFREYS}, None, {}, {0: 0.1131561948}, {}),
    (WAITS, None, {"mean": 1.5}, {1: 0.3359880385}, {2: 0.2478758911}),
    (FAMILIES["geometric"], None, {"mean": 3}, {0: 0.275862069, 1: 0.1931034483, 3: 0.09849833148}, {}),
    (FAMILIES["uniform"], None, {}, {1: 0.2402402402}, {6: 0.00232359953}),
    (HIGH_PARETO, None, {}, {1: 0.1777777778}, {6: 0.02584089326}),
    (FAMILIES["normal_mean"], None, {"sd": 1.585173089}, {6: 0.206977567}, {7: 0.104527857}),
    (FLAT_MEAN, None, {"sd": 1.590990258}, {}, {}),
    (FAMILIES["normal_variance"], None, {}, {6: 0.2170047905}, {7: 0.01060415069}),
    (FAMILIES["normal"], None, {}, {6: 0.2087244926}, {7: 0.01807930451}),
    (FAMILIES["mvnormal_mean"], None, {"sd": math.sqrt(1.155401809)}, {}, {}),
    (FAMILIES["finite"] | {"data": None}, None, {}, {0: 0.43, 1: 0.29, 2: 0.28}, {}),
]
# fmt: on


@pytest.mark.parametrize("case", SUMMARIES, ids=lambda case: f"{case[0]['type']}-{case[1]}")
def test_summaries(client, case):
    model, name, *expected = case
    summary = ask(client, "posterior", model)["parameters"][name]
    found = [*map(summary.get, ("mean", "sd", "mode", "median")), ends(summary["interval"]), ends(summary["hdi"])]
    stated = [index for index, reference in enumerate(expected) if reference is not None]
    assert [found[index] for index in stated] == [close(expected[index]) for index in stated]


@pytest.mark.parametrize(("model", "posterior", "log_evidence"), POSTERIORS)
def test_posteriors_and_evidence(client, model, posterior, log_evidence):
    result = ask(client, "posterior", model)
    assert result["method"] == "exact"
    assert result["posterior"].keys() == posterior.keys()
    assert result["posterior"]["type"] == posterior["type"]
    for field in posterior.keys() - {"type"}:
        assert np.ravel(result["posterior"][field]).tolist() == close(np.ravel(posterior[field]).tolist())
    assert result["log_evidence"] == close(log_evidence)


@pytest.mark.parametrize(("model", "new", "moments", "densities", "tails"), PREDICTIONS)
def test_predictions(client, model, new, moments, densities, tails):
    prediction = ask(client, "predict", model, new=new, at=[*densities, *tails])["predictions"][0]
    points = {point["value"]: point for point in prediction["points"]}
    assert {name: prediction[name] for name in moments} == close(moments)
    assert {value: points[value]["density"] for value in densities} == close(densities)
    assert {value: 1 - points[value]["cdf"] for value in tails} == close(tails)


@pytest.mark.parametrize(
    ("family", "row", "density"),
    [
        ("multinomial", [1, 2, 2], 0.1309370988),
        ("mvnormal_mean", [1, 1], 0.1006483486),
        ("mvnormal_covariance", [1, 1], 0.2303224751),
        ("mvnormal", [1, 1], 0.2283099641),
    ],
)
def test_joint_predictive_densities(client, family, row, density):
    predictions = ask(client, "predict", FAMILIES[family], at_rows=[row])["predictions"]
    assert [prediction["points"][0]["density"] for prediction in predictions] == close([density] * len(row))


def test_a_large_offset_costs_no_digits(client):
    result = ask(client, "posterior", of_values("normal", [10**9 + x for x in (4, 7, 13, 16, 9, 11, 5, 15)]))
    mean, variance = result["parameters"]["mean"], result["parameters"]["variance"]
    assert result["posterior"] == typed("normal_inverse_gamma", mean=10**9 + 10, kappa=8, shape=3.5, scale=71)
    assert [end - 1e9 for end in ends(mean["interval"])] == close([6.234589771, 13.76541023], 1e-7)
    assert [mean["sd"], variance["mean"]] == close([1.884144368, 28.4])
    assert ends(variance["interval"]) == close([8.86792546, 84.03017324])
    assert (result["prior"], result["log_evidence"]) == (JEFFREYS, None)


def test_a_summary_stands_for_its_values(client):
    data = {"n": 8, "mean": np.mean(MEASUREMENTS), "sd": np.std(MEASUREMENTS, ddof=1)}
    result = ask(client, "posterior", FAMILIES["normal"] | {"data": data})
    assert [result["posterior"]["scale"], result["log_evidence"]] == close([5.128, -11.63369169])


@pytest.mark.parametrize(
    ("model", "mean", "sd", "interval"),
    [
        (binomial(7, 15), -0.125, 0.5006486087, [-1.117312586, 0.8531289594]),
        (binomial(60, 200), -0.8425548515, 0.1537724196, [-1.148480988, -0.5455058579]),
    ],
)
def test_log_odds(client, model, mean, sd, interval):
    summary = ask(client, "posterior", model, quantities={"psi": "log(p / (1 - p))"})["quantities"]["psi"]
    assert [summary["mean"], summary["sd"], *ends(summary["interval"])] == close([mean, sd, *interval])
    assert "mcse" not in summary


def test_the_mode_and_density_of_log_odds_have_the_jacobian(client):
    summary = ask(client, "posterior", binomial(7, 15), quantities={"psi": "logit(p)"}, density_points=9)
    summary = summary["quantities"]["psi"]
    assert [summary["mode"], summary["median"]] == close([-0.1177830357, -0.1225199593], 1e-6)
    p = 1 / (1 + np.exp([-point["value"] for point in summary["density"]]))
    assert [point["density"] for point in summary["density"]] == close(stats.beta(8, 9).pdf(p) * p * (1 - p))


@pytest.mark.parametrize(
    ("model", "null", "prior_probability", "bayes_factor_01", "probability"),
    [
        (COIN, "p == 0.5", None, 1.662577311, 0.6244240512),
        (COIN, "p == 0.5", 0.2, 1.662577311, 0.2936078785),
        (binomial(7, 15), "p == 0.5", None, 3.142089844, 0.7585759755),
        *[
            (
                typed("normal_mean", sd=1, prior=typed("normal", mean=0, sd=sd), data={"n": 100, "mean": 0.25}),
                *("mean == 0", None, bayes_factor, probability),
            )
            for sd, bayes_factor, probability in [
                (0.1, 0.2964352665, 0.2286541212),
                (1, 0.4554364234, 0.3129208642),
                (10, 4.395286217, 0.8146530212),
                (1000, 439.3693522, 0.9977291789),
            ]
        ],
    ],
)
def test_point_nulls(client, model, null, prior_probability, bayes_factor_01, probability):
    result = ask(client, "test", model, null_hypothesis=null, prior_probability_null=prior_probability)
    assert [1 / result["bayes_factor_10"], result["probability_null"]] == close([bayes_factor_01, probability])


def test_regions(client):
    assert ask(client, "test", COIN, null_hypothesis="p > 0.5")["probability_null"] == close(0.2706280947)
    assert ask(client, "test", binomial(7, 15), null_hypothesis="logit(p) > 0")["probability_null"] == close(
        0.4018096924
    )


def test_a_million_trials_stay_in_log_space(client):
    model = binomial(600_000, 10**6, beta(4, 6))
    point, region = (ask(client, "test", model, null_hypothesis=null) for null in ("p == 0.5", "p < 0.5"))
    assert (point["log_bayes_factor_10"], point["bayes_factor_10"]) == (close(20128.91982), None)
    prior = stats.beta(4, 6)
    assert region["log_bayes_factor_10"] == close(20141.14166 + prior.logcdf(0.5) - prior.logsf(0.5), 1e-9)


def test_simple_against_simple(client):
    model = typed("normal_mean", sd=2, prior=typed("normal", mean=0, sd=5), data={"n": 9, "mean": 0.8})
    result = ask(
        client, "test", model, null_hypothesis="mean == 0", alternative="mean == 1", prior_probability_null=0.7
    )
    assert [result["bayes_factor_10"], 1 - result["probability_null"]] == close([1.964032976, 0.4570317805])


def test_classification(client):
    log_likelihoods = stats.norm([0, 2, 4], [1, 1, 2]).logpdf(-6).tolist()
    model = FAMILIES["finite"] | {"likelihood": None, "data": {"log_likelihoods": log_likelihoods}}
    probabilities = ask(client, "posterior", model)["parameters"]["state"]["probabilities"]
    assert probabilities == close({"low": 0.02002467563, "middle": 9.990655724e-09, "high": 0.9799753144})


def test_model_probabilities(client):
    masses = stats.poisson(2).pmf(range(6))
    fixed = typed("finite", likelihood=[[*masses, 1 - masses.sum()]], data={"outcomes": COUNTS})
    models = [
        {"name": "poisson", "model": POISSON, "prior_probability": 0.5},
        {"name": "geometric", "model": of_values("geometric", COUNTS, beta(2, 3)), "prior_probability": 0.3},
        {"name": "fixed", "model": fixed, "prior_probability": 0.2},
    ]
    exact, rough = (ask(client, "compare", models=models, evidence=way)["models"] for way in ("auto", "bic"))
    assert [model["log_evidence"] for model in exact] == close([-15.77597553, -17.03588576, -14.66695015])
    assert [1 / model["bayes_factor"] for model in exact] == close([1, 3.525105002, 0.329880312])
    assert [model["probability"] for model in exact] == close([0.4196798468, 0.07143273972, 0.5088874134])
    assert [model["bic"] for model in exact] == close([31.17315256, 34.17601357, 29.33390031])
    assert [model["aic"] for model in exact] == close([2 * 14.54685551 + 2, 2 * 16.04828601 + 2, 2 * 14.66695015])
    assert [model["probability"] for model in rough] == close([0.4679396559, 0.06255731785, 0.4695030263])


def test_bic_of_a_sequence(client):
    models = [{"model": of_values("binomial", SEQUENCE, prior)} for prior in (beta(4, 6), FLAT)]
    first, _ = ask(client, "compare", models=models, evidence="bic")["models"]
    assert [first["bic"], first["log_evidence"]] == close([23.43574948, -11.71787474])
