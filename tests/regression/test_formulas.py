"""What formulas mean, against least squares on designs built by hand and against the statements that they show."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from tests.exact.asking import JEFFREYS, ask, close, pointer, refusal, typed
from tests.regression.cases import COEFFICIENTS, COLUMNS, assert_sampled, codes, custom, each, regression, textbook

rng = np.random.default_rng(0)
ROWS = 240
x, z = rng.normal(3, 1, ROWS), rng.uniform(1, 4, ROWS)
plan, side = rng.choice(["free", "pro", "team"], ROWS), rng.choice(["l", "r"], ROWS)
site, room = rng.integers(0, 12, ROWS), rng.integers(0, 3, ROWS)
y = 1 + 2 * x + (plan == "pro") + rng.normal(0, 1, 12)[site] + rng.normal(0, 1, ROWS)
DATA = {"y": y, "x": x, "z": z, "plan": plan, "side": side, "site": site, "room": room, "X": np.column_stack([x, z])}
one, free, pro, team, right = np.ones(ROWS), plan == "free", plan == "pro", plan == "team", side == "r"


@pytest.mark.parametrize(
    ("terms", "design"),
    [
        ("1", {"intercept": one}),
        ("x - 1", {"x": x}),
        ("0 + plan + side", {"plan[free]": free, "plan[pro]": pro, "plan[team]": team, "side[r]": right}),
        ("x * side", {"intercept": one, "x": x, "side[r]": right, "x:side[r]": x * right}),
        ("side / x", {"intercept": one, "side[r]": right, "side:x[l]": x * ~right, "side:x[r]": x * right}),
        ("x:z + z:x + x * z - z", {"intercept": one, "x": x, "x:z": x * z}),
        ("(x + z + room)^2 - room - z:room", {"intercept": one, "x": x, "z": z, "x:z": x * z, "x:room": x * room}),
        ('C(plan, "pro")', {"intercept": one, "C(plan)[free]": free, "C(plan)[team]": team}),
        ("factor(room)", {"intercept": one, "factor(room)[1]": room == 1, "factor(room)[2]": room == 2}),
        ("log(z) + I(x > 3) + {x*z}", {"intercept": one, "log(z)": np.log(z), "I(x > 3)": x > 3, "I(x*z)": x * z}),
        ("poly(x, 3)", {"intercept": one, "x": x, "I(x^2)": x**2, "I(x^3)": x**3}),
        ("scale(x) + center(z)", {"intercept": one, "scale(x)": stats.zscore(x, ddof=1), "center(z)": z - z.mean()}),
        ("X", {"intercept": one, "X[0]": x, "X[1]": z}),
        (
            "plan * side",
            {"intercept": one, "plan[pro]": pro, "plan[team]": team, "side[r]": right}
            | {"plan:side[pro:r]": pro & right, "plan:side[team:r]": team & right},
        ),
    ],
)
def test_terms_match_least_squares(client, terms, design):
    model, matrix = regression(f"y ~ {terms}", DATA, prior=JEFFREYS), np.column_stack(list(design.values())) * 1.0
    result = ask(client, "posterior", model)
    estimates, [squares], *_ = np.linalg.lstsq(matrix, y)
    assert list(result["parameters"]) == [*design, "sigma"]
    assert each(result, "mean", design) == close(estimates)
    variances = np.linalg.inv(matrix.T @ matrix).diagonal() * squares / (ROWS - len(design) - 2)
    assert each(result, "sd", design) == close(np.sqrt(variances))
    new = {"columns": {name: values[:2] for name, values in model["data"]["columns"].items()}}
    predictions = ask(client, "predict", model, new=new)["predictions"]
    assert [prediction["mean"] for prediction in predictions] == close(matrix[:2] @ estimates)


def test_offsets_and_a_transformed_outcome(client):
    result = ask(
        client,
        "posterior",
        regression("log(`z m²`) ~ x + offset(2 * y)", DATA | {"z m²": z}, prior=JEFFREYS, offset="room"),
    )
    assert each(result, "mean", ["x", "intercept"]) == close(np.polyfit(x, np.log(z) - 2 * y - room, 1))


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("y ~ x * plan + (1 + x | site)", {}),
        ("log(z) ~ plan:side + (side || site) + (1 | room)", {}),
        ("side ~ x + (1 | site/room)", {"family": "bernoulli"}),
        ("y ~ x + z", {"prior": typed("lasso", penalty=5)}),
    ],
)
def test_the_statements_shown_give_the_same_fit_as_a_custom_model(client, formula, fields):
    method = typed("nuts", chains=1, draws=20, warmup=60)
    fitted = ask(client, "sample", regression(formula, DATA, **fields), method=method, seed=1)
    pasted = ask(client, "sample", custom(fitted["statements"], fitted["observed"], **DATA), method=method, seed=1)
    assert list(pasted["draws"].values()) == list(fitted["draws"].values())


def test_correlated_slopes_and_nested_groups_are_recovered(client):
    rng = np.random.default_rng(1)
    group, part, u = np.repeat(np.arange(40), 24), np.tile(np.arange(3), 320), rng.normal(size=960)
    effects = rng.multivariate_normal([0, 0], [[4, 1.6], [1.6, 1]], 40)
    outcome = effects[group, 0] + (3 + effects[group, 1]) * u + rng.normal(0, 0.7, (40, 3))[group, part]
    model = regression("y ~ x + (x | g) + (1 | g:h)", {"y": rng.normal(outcome, 0.5), "x": u, "g": group, "h": part})
    parameters = ask(client, "posterior", model, seed=1)["parameters"]
    truths = {"x": 3, "sd_g": 2, "sd_g_x": 1, "cor_g[intercept,x]": 0.8, "sd_g_h": 0.7, "sigma": 0.5}
    for name, truth in (truths | {"u_g[7,x]": effects[7, 1]}).items():
        assert parameters[name]["mean"] == pytest.approx(truth, abs=3 * parameters[name]["sd"]), name


def censored_at(limit, law):
    return lambda t, *arguments: np.where(t >= limit, law(*arguments).logsf(t), law(*arguments).logpdf(t))


# Each family's log likelihood in SciPy, from the predictor and its own parameters, and a way to simulate it.
FAMILIES = [
    ("student_t", {"df": 4, "sigma": 0.5}, lambda eta, df, sigma: stats.t(df, eta, sigma), {}),
    ("bernoulli", {}, lambda eta: stats.bernoulli(special.expit(eta)), {}),
    ("binomial", {}, lambda eta: stats.binom(7, special.expit(eta)), {"trials": "n"}),
    ("poisson", {}, lambda eta: stats.poisson(7 * np.exp(eta)), {"offset": "log(n)"}),
    ("negative_binomial", {"dispersion": 2}, lambda eta, k: stats.nbinom(k, k / (k + np.exp(eta))), {}),
    ("normal", {"sigma": 0.5}, stats.norm, {"censored": "running"}),
    ("lognormal", {"sigma": 0.5}, lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)), {"censored": "running"}),
    ("weibull", {"shape": 1.5}, lambda eta, k: stats.weibull_min(k, scale=np.exp(eta)), {"censored": "running"}),
]


@pytest.mark.parametrize(("family", "own", "law", "fields"), FAMILIES, ids=[row[0] for row in FAMILIES])
def test_each_family_sits_on_scipys_maximum_likelihood(client, family, own, law, fields):
    u = np.random.default_rng(2).normal(size=800)
    values = law(0.5 + 0.7 * u, *own.values()).rvs(random_state=3)
    running = (values > 1.5) & ("censored" in fields)
    values = np.where(running, 1.5, values)

    def deviance(point):
        fitted = law(point[0] + point[1] * u, *np.exp(point[2:]))
        each = fitted.logpdf(values) if hasattr(fitted.dist, "pdf") else fitted.logpmf(values)
        return -np.where(running, fitted.logsf(1.5) if running.any() else 0, each).sum()

    peak = optimize.minimize(deviance, [0.5, 0.7, *np.log(list(own.values()))]).x
    model = regression("y ~ x", {"y": values, "x": u, "n": [7] * 800, "running": running * 1}, family=family, **fields)
    parameters = ask(client, "posterior", model, seed=1)["parameters"]
    for name, estimate in zip(["intercept", "x", *own], [*peak[:2], *np.exp(peak[2:])], strict=True):
        assert parameters[name]["median"] == pytest.approx(estimate, abs=0.5 * parameters[name]["sd"]), name


def test_separated_data_still_fit(client):
    model = regression("y ~ x", {"y": [0, 0, 0, 0, 1, 1, 1, 1], "x": range(8)}, family="bernoulli")
    slope = ask(client, "posterior", model, seed=1)["parameters"]["x"]
    assert 0 < slope["interval"]["lower"] < slope["interval"]["upper"] < 5


def test_the_default_prior_is_what_the_manual_says(client):
    columns = {"y": [1, 2, 4, 9], "x": [10, 20, 20, 30]}
    assert ask(client, "posterior", regression("y ~ x", columns), seed=1)["statements"] == [
        f"intercept ~ normal(4 - b_x * 20, {2.5 * np.std(columns['y']):.4g})",
        f"b_x ~ normal(0, {2.5 * np.std(columns['y']) / np.std(columns['x']):.4g})",
        f"sigma ~ half_normal({2.5 * np.std(columns['y']):.4g})",
        "y ~ normal(intercept + b_x * x, sigma)",
    ]


def test_the_default_prior_spares_effects_at_a_distant_origin(client):
    columns = DATA | {"year": 2020 + x, "y": y + 3 * right * x}
    flat = ask(client, "posterior", regression("y ~ year * side", columns, prior=JEFFREYS))["parameters"]
    weak = ask(client, "posterior", regression("y ~ year * side", columns), seed=1)["parameters"]
    for name in ("year", "year:side[r]", "side[r]"):
        assert weak[name]["mean"] == pytest.approx(flat[name]["mean"], abs=0.2 * flat[name]["sd"])


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_timestamps_give_the_fit_and_the_evidence_that_plain_numbers_do(client, groups):
    columns = DATA | {"count": np.random.default_rng(5).poisson(np.exp(y / 4)), "time": 1.7e9 + 1e5 * x}
    models = [regression(f"count ~ {term}{groups}", columns, family="negative_binomial") for term in ("x", "time")]
    plain, stamped = (ask(client, "posterior", model, seed=1)["parameters"] for model in models)
    assert 1e5 * stamped["time"]["mean"] == pytest.approx(plain["x"]["mean"], abs=0.15 * plain["x"]["sd"])
    first, second = ask(client, "compare", models=[{"model": model} for model in models], seed=1)["models"]
    assert first["log_evidence"] == pytest.approx(second["log_evidence"], abs=0.15)


def test_a_logistic_lasso_meets_its_optimality_conditions(client):
    noise = np.random.default_rng(4).normal(size=(ROWS, 6))
    columns = {"y": (y > 7) * 1, "x": x, "N": noise}
    model = regression("y ~ x + N", columns, family="bernoulli", prior=typed("lasso", penalty=12))
    mode = np.array(list(ask(client, "posterior", model, seed=1)["map"].values()))
    matrix = np.column_stack([one, x, noise])
    pulls = 2 * matrix.T @ (columns["y"] - special.expit(matrix @ mode)) / 12
    assert 2 <= (mode == 0).sum() <= 6
    assert np.abs(pulls[mode == 0]).max() < 1
    assert pulls[mode != 0] == pytest.approx([0, *np.sign(mode[mode != 0][1:])], abs=1e-5)


@pytest.mark.parametrize(
    ("prior", "sd"),
    [(typed("normal_inverse_gamma", mean=0.5, kappa=0.25, shape=2, scale=1), None), (typed("default"), 0.5)],
)
def test_a_posterior_can_be_the_next_prior_and_samplers_agree(client, prior, sd):
    first = ask(client, "posterior", textbook(prior, sd=sd))
    more = regression("y ~ x1 + x2 + x3", {name: v[:3] for name, v in COLUMNS.items()}, prior=first["posterior"], sd=sd)
    second = ask(client, "posterior", more)
    for model, exact in (textbook(prior, sd=sd), first), (more, second):
        sampled = ask(client, "posterior", model, method=typed("nuts"), seed=1)["parameters"]
        for name in COEFFICIENTS:
            assert_sampled(sampled[name], exact["parameters"][name]["mean"], exact["parameters"][name]["sd"])
    if sd is None:
        both = regression("y ~ x1 + x2 + x3", {name: v + v[:3] for name, v in COLUMNS.items()}, prior=prior)
        whole = ask(client, "posterior", both)
        assert each(second, "sd", COEFFICIENTS) == close(each(whole, "sd", COEFFICIENTS))
        assert first["log_evidence"] + second["log_evidence"] == close(whole["log_evidence"])


def test_exact_comparisons_and_tests_agree_with_refitting(client):
    prior = typed("normal_inverse_gamma", mean=0, kappa=0.25, shape=2, scale=1)
    models = [{"name": f, "model": regression(f, COLUMNS, prior=prior, sd=None)} for f in ("y ~ x1 + x2", "y ~ x1")]
    full = ask(client, "compare", models=models)["models"][0]
    evidences = [
        ask(
            client,
            "posterior",
            regression("y ~ x1 + x2", {k: np.delete(v, row) for k, v in COLUMNS.items()}, prior=prior),
        )
        for row in range(8)
    ]
    assert full["elpd_loo"] == close(sum(full["log_evidence"] - each["log_evidence"] for each in evidences))
    [squares] = np.linalg.lstsq(np.column_stack([np.ones(8), COLUMNS["x1"], COLUMNS["x2"]]), COLUMNS["y"])[1]
    assert full["aic"] == close(8 * (np.log(2 * np.pi * squares / 8) + 1) + 8)
    ridge = {"prior": typed("ridge", penalty=1, penalise_intercept=True), "sd": 0.5}
    with_it, without = (ask(client, "posterior", regression(f, COLUMNS, **ridge)) for f in ("y ~ x1 + x3", "y ~ x1"))
    tested = ask(client, "test", regression("y ~ x1 + x3", COLUMNS, **ridge), null_hypothesis="x3 == 0")
    assert tested["log_bayes_factor_10"] == close(with_it["log_evidence"] - without["log_evidence"])


def test_with_no_data_the_answer_is_the_stated_prior(client):
    prior = typed("terms", terms={"intercept": "normal(3, 2)", "x": "normal(0, 0.5)"})
    result = ask(client, "posterior", typed("regression", formula="y ~ x", prior=prior, sd=1))
    assert each(result, "sd", ["intercept", "x"]) == close([2, 0.5])
    assert pointer(refusal(client, "posterior", typed("regression", formula="y ~ x * z"))) == "/model/data"


def test_missing_values_odd_labels_and_clashing_names(client):
    labels = ['a "b"', "c\\d", "e`f\n", "10:30"]
    columns = {"y": y[:40], "sigma": [None, *x[1:40]], "b_sigma": labels * 10, "side": side[:40], "unused": [None] * 40}
    model = regression("y ~ sigma + b_sigma * side", columns, prior=JEFFREYS)
    assert "`sigma` has no value in row 0" in refusal(client, "posterior", model)["detail"]
    model["data"]["missing"] = "drop"
    result = ask(client, "posterior", model)
    assert (result["dropped_rows"], codes(result)) == (1, ["dropped-rows"])
    assert {"sigma", "sigma_", *(f"b_sigma[{label}]" for label in labels[:3])} <= set(result["parameters"])


def test_redundant_terms_are_named(client):
    model = regression("y ~ x + I(2 * x)", DATA)
    assert codes(ask(client, "posterior", model, seed=1)) == ["collinear-terms"]
    problem = refusal(client, "posterior", model | {"prior": JEFFREYS})
    assert (problem["code"], "`I(2 * x)`" in problem["detail"]) == ("improper-posterior", True)


@pytest.mark.parametrize(
    ("formula", "fields", "place", "words"),
    [
        ("y + x", {}, "formula", "one `~`"),
        ("y ~ x +", {}, "formula", "ends too soon"),
        ("y ~ plann", {}, "formula", "did you mean `plan`"),
        ("y ~ x^2", {}, "formula", "I(x^2)"),
        ("y ~ x z", {}, "formula", "backticks"),
        ("y ~ 0", {}, "formula", "no term"),
        ("y ~ y", {}, "formula", "is the outcome"),
        ("y ~ log(room)", {}, "formula", "-inf in row"),
        ("y ~ x * (1 | site)", {}, "formula", "only be added"),
        ("y ~ (1 | site) + (x | site)", {}, "formula", "twice"),
        ("y ~ (1 | nowhere)", {}, "formula", "unknown column"),
        ('y ~ I(__import__("os").getcwd())', {}, "formula", ""),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, {}, "formula", "nested deeper"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(40)), {}, "formula", "limit of 900"),
        ("plan ~ x", {}, "formula", "holds labels"),
        ("I(2 * x + 1) ~ x", {}, "formula", "exactly"),
        ("y ~ C(z)", {}, "formula", "its own label"),
        ("y ~ I(1e-200 * x)", {}, "formula", "smaller units"),
        ("y ~ x", {"family": "poisson"}, "data", "whole number"),
        ("room ~ x", {"family": "binomial"}, "trials", "needs `trials`"),
        ("room ~ x", {"family": "poisson", "sd": 1}, "sd", "no noise"),
        ("y ~ x", {"offset": "nothing"}, "offset", "`nothing`"),
        ("y ~ x", {"prior": typed("terms", terms={"X": "normal(0, 1)"})}, "prior/terms/X", "did you mean `x`"),
        ("y ~ x", {"prior": typed("terms", terms={"x": "normal(0, -1)"})}, "prior/terms/x", "above 0"),
        ("y ~ x", {"prior": typed("terms", terms={"x": "normal(0, y)"})}, "prior/terms/x", "with numbers"),
        ("y ~ x", {"prior": typed("mvnormal", mean=[0], covariance=[[1]])}, "prior", "formula has 2"),
    ],
    ids=lambda value: value[:25] if isinstance(value, str) else "",
)
def test_mistakes_are_refused_where_they_are(client, formula, fields, place, words):
    problem = refusal(client, "posterior", regression(formula, DATA, **fields))
    assert (pointer(problem), words in problem["detail"]) == (f"/model/{place}", True), problem["detail"]
