"""Gibbs sampling: which conditionals it finds, and discrete parameters against sums over all their values."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from tests.exact.asking import refusal
from tests.methods.asking import assert_moments, custom, fit

GROUPS = {
    "group": np.repeat(list("abcd"), 3),
    "y": [5.1, 4.6, 5.8, 6.9, 7.4, 6.2, 4.2, 3.5, 4.9, 5.9, 6.3, 5.2],
}
RNG = np.random.default_rng(5)
X = RNG.normal(size=12)
COUNTS = GROUPS | {"x": X, "y": RNG.poisson(3, 12)}
MEASURED = GROUPS | {"x": X}
CLUSTERS = np.concatenate([RNG.normal(-2, 1, 40), RNG.normal(2, 1, 20)])

# The statements, the data, and each parameter's step.
CONDITIONALS = {
    "precision": (["m ~ normal(0, 9)", "t ~ gamma(2, 1)", "y ~ normal(m, 1 / sqrt(t))"], GROUPS, "normal gamma"),
    "flat sd": (["s ~ flat(lower=0)", "y ~ normal(5, s)"], GROUPS, "inverse_gamma"),
    "half-normal sd": (["s ~ half_normal(1)", "y ~ normal(5, s)"], GROUPS, "metropolis"),
    "bounded mean": (["m ~ normal(0, 9, upper=5.5)", "y ~ normal(m, 1)"], GROUPS, "metropolis"),
    "line": (["a ~ flat()", "b ~ normal(0, 3)", "y ~ normal(a + b * (x + 50), 1)"], MEASURED, "mvnormal mvnormal"),
    "product": (["a ~ normal(3, 0.5)", "b ~ normal(2, 0.3)", "y ~ normal(a * b, 3)"], GROUPS, "normal normal"),
    "group means": (["m[group] ~ normal(5, 1)", "y ~ normal(m[group], 1)"], GROUPS, "normal"),
    "group rates": (
        ["b ~ gamma(2, 2)", "r[group] ~ gamma(3, b)", "y ~ poisson(r[group] * exp(x))"],
        COUNTS,
        "gamma gamma",
    ),
    "rate and slope": (
        ["r ~ gamma(2, 1)", "b ~ normal(0, 1)", "y ~ poisson(r * exp(b * x))"],
        COUNTS,
        "gamma metropolis",
    ),
    "two rates": (["r[2] ~ gamma(2, 1)", "y ~ poisson(where(x > 0, r[0], r[1]))"], COUNTS, "gamma"),
    "sum of rates": (["r[2] ~ gamma(2, 1)", "y ~ poisson(r[0] + r[1] * (x > 0))"], COUNTS, "metropolis"),
    "shares": (["p[group] ~ beta(2, 3)", "y ~ binomial(20, p[group])"], COUNTS, "beta"),
    "complement": (["p ~ uniform(0, 1)", "y ~ binomial(20, 1 - p)"], COUNTS, "beta"),
    "scaled share": (["p ~ beta(2, 2)", "y ~ binomial(20, p / 2)"], COUNTS, "metropolis"),
    "categories": (["w[3] ~ dirichlet(0.5)", "y ~ categorical(w)"], {"y": [0, 0, 2, 0, 2]}, "dirichlet"),
    "log link": (
        ["a ~ normal(0, 9)", "b ~ normal(0, 9)", "y ~ poisson(exp(a + b * (x + 30)))"],
        COUNTS,
        "metropolis " * 2,
    ),
    "group logs": (["e[group] ~ normal(1, 1)", "y ~ poisson(exp(e[group]))"], COUNTS, "metropolis"),
    "target": (["m ~ normal(0, 9)", "target += -m ** 4 / 100", "y ~ normal(m, 1)"], GROUPS, "metropolis"),
    "walk": (["d[100] ~ normal(0, 1)", "y ~ normal(sum(d), 9)"], GROUPS, "metropolis"),
}


@pytest.mark.parametrize(("statements", "columns", "steps"), CONDITIONALS.values(), ids=CONDITIONALS)
def test_it_finds_the_conjugate_conditionals_and_agrees_with_nuts(client, statements, columns, steps):
    model = custom(*statements, **columns)
    found, other = fit(client, model, "gibbs", thin=2), fit(client, model, "auto")
    assert list(found["diagnostics"]["steps"].values()) == steps.split()
    for name, summary in list(found["parameters"].items())[:6]:
        expected = other["parameters"][name]
        assert_moments(
            summary | {"mcse": np.hypot(summary["mcse"], expected["mcse"])}, expected["mean"], expected["sd"]
        )


def test_random_effects_with_unknown_variances(client):
    model = custom(
        *("mu ~ normal(5, 3)", "within ~ inverse_gamma(3, 1)", "between ~ inverse_gamma(3, 2)"),
        *("delta[group] ~ normal(0, sqrt(between))", "y ~ normal(mu + delta[group], sqrt(within))"),
        **GROUPS,
    )
    found = fit(client, model, "gibbs", draws=4_000)
    assert "metropolis" not in found["diagnostics"]["steps"].values()
    assert_moments(found["parameters"]["mu"], 5.484779466, 0.5234838799)
    assert_moments(found["parameters"]["delta[b]"], 1.144716038, 0.5855393261)
    assert_moments(found["parameters"]["within"], 0.4297018333)
    assert_moments(found["parameters"]["between"], 0.9980272799)


def test_pooled_log_odds_with_a_flat_prior(client):
    successes = np.array([3, 7, 5, 12, 9, 4, 10, 6])
    columns = {"y": special.logit(successes / 20), "se": np.sqrt(20 / (successes * (20 - successes))), "i": range(8)}
    model = custom("mu ~ flat()", "psi[i] ~ normal(mu, 1)", "p = inv_logit(psi)", "y ~ normal(psi[i], se)", **columns)
    found = fit(client, model, "gibbs")["parameters"]
    assert_moments(found["mu"], -0.6561408405, 0.3955922534)
    assert_moments(found["psi[0]"], -1.430809446, 0.5423170426)
    assert_moments(found["p[3]"], 0.5531459823)


def test_a_beta_population(client):
    model = custom(
        *(
            "m ~ uniform(0, 1)",
            "kappa ~ gamma(2, 0.1)",
            "p[i] ~ beta(m * kappa, (1 - m) * kappa)",
            "y ~ binomial(n, p[i])",
        ),
        i=range(8),
        y=[0, 7, 5, 12, 9, 4, 10, 2],
        n=[10, 20, 15, 20, 25, 20, 18, 12],
    )
    found = fit(client, model, "gibbs", thin=3)
    assert found["diagnostics"]["steps"] == {"m": "metropolis", "kappa": "metropolis", "p": "beta"}
    assert_moments(found["parameters"]["kappa"], 16.97984695, 11.19393602)
    assert_moments(found["parameters"]["p[0]"], 0.195944026, 0.0970427921)


def test_a_gamma_of_tiny_shape_does_not_stall(client):
    found = fit(client, custom("r ~ gamma(0.001, 1)"), "gibbs", quantities={"tiny": "r < 1e-100"})
    assert_moments(found["quantities"]["tiny"], stats.gamma.cdf(1e-100, 0.001))


def moments(values, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ values
    return mean, (weights @ (values - mean) ** 2) ** 0.5


@pytest.mark.parametrize(("rows", "step"), [(100, "enumeration"), (3_000, "metropolis")])
def test_auto_finds_a_change_point(client, rows, step):
    t = np.arange(rows)
    y = np.random.default_rng(0).poisson(np.where(t < 0.4 * rows, 3, 2))
    statements = ["a ~ gamma(2, 1)", "b ~ gamma(2, 1)", "y ~ poisson(where(t < k, a, b))"]
    found = fit(client, custom(f"k ~ discrete_uniform(0, {rows - 1})", *statements, t=t, y=y), "auto")
    assert (found["method"], found["diagnostics"]["steps"]) == ("gibbs", {"a": "gamma", "b": "gamma", "k": step})
    before = np.cumsum(y) - y
    log_weights = sum(
        special.gammaln(2 + s) - (2 + s) * np.log(1 + n) for s, n in ((before, t), (y.sum() - before, rows - t))
    )
    assert_moments(found["parameters"]["k"], moments(t, log_weights)[0])
    assert_moments(found["parameters"]["a"], moments((2 + before) / (1 + t), log_weights)[0])


@pytest.mark.parametrize("method", ["auto", "metropolis"])
def test_an_unknown_number_of_trials(client, method):
    y, n = np.array([16, 18, 22, 25, 27]), np.arange(27, 200)
    model = custom("n ~ poisson(50)", "p ~ beta(2, 2)", "y ~ binomial(n, p)", y=y)
    ways = np.log(special.comb(n[:, None], y)).sum(axis=1)
    log_weights = stats.poisson.logpmf(n, 50) + ways + special.betaln(2 + y.sum(), 2 + 5 * n - y.sum())
    assert_moments(fit(client, model, method, draws=3_000)["parameters"]["n"], *moments(n, log_weights))


def test_indicators_that_depend_on_each_other(client):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(25, 3)) + rng.normal(size=(25, 1))
    y = 0.5 * x[:, 0] + rng.normal(size=25)
    model = custom("g[3] ~ bernoulli(0.5)", "b[3] ~ normal(0, 1)", "y ~ normal(X @ (g * b), 1)", X=x, y=y)
    found = fit(client, model, "auto")["parameters"]
    subsets = np.array(list(itertools.product([0, 1], repeat=3)))
    evidences = [stats.multivariate_normal.logpdf(y, cov=np.eye(25) + x * kept @ x.T) for kept in subsets]
    for column in range(3):
        assert_moments(found[f"g[{column}]"], moments(subsets[:, column], evidences)[0])


@pytest.mark.parametrize(
    ("means", "step"), [("normal([-2, 2], 1)", "normal"), ("normal(0, 5, ordered=True)", "metropolis")]
)
def test_class_labels_agree_with_the_mixture_that_sums_them_out(client, means, step):
    priors = ["w[2] ~ dirichlet(2)", f"mu[2] ~ {means}", "v[2] ~ inverse_gamma(5, 4)"]
    labelled = custom(*priors, "z[60] ~ categorical(w)", "y ~ normal(mu[z], sqrt(v[z]))", y=CLUSTERS)
    summed = custom(*priors, "y ~ mixture(w, [normal(mu[0], sqrt(v[0])), normal(mu[1], sqrt(v[1]))])", y=CLUSTERS)
    found = fit(client, labelled, "auto")
    assert found["diagnostics"]["steps"] == {"w": "dirichlet", "mu": step, "v": "inverse_gamma", "z": "enumeration"}
    for name, expected in fit(client, summed, "auto")["parameters"].items():
        summary = found["parameters"][name]
        assert_moments(summary | {"mcse": np.hypot(summary["mcse"], expected["mcse"])}, expected["mean"])


def test_a_sighting_forces_its_indicator(client):
    y = np.array([0] * 20 + [1, 2, 1, 3, 2] * 8)
    model = custom("psi ~ beta(1, 1)", "z[60] ~ bernoulli(psi)", "y ~ binomial(3, 0.5 * z)", y=y)
    found, psi = fit(client, model, "auto")["parameters"], np.linspace(0.001, 0.999, 999)
    assert found["z[59]"]["probabilities"] == {"1": 1}
    assert_moments(found["psi"], *moments(psi, 40 * np.log(psi) + 20 * np.log(1 - psi + psi / 8)))


@pytest.mark.parametrize("seed", range(3))
def test_auto_refuses_labels_that_can_be_swapped(client, seed):
    model = custom("mu[2] ~ normal(0, 5)", "z[60] ~ bernoulli(0.5)", "y ~ normal(mu[z], 0.5)", y=CLUSTERS)
    problem = refusal(client, "posterior", model, seed=seed)
    assert problem["code"] == "not-converged"
    assert "ordered=True" in problem["detail"]


def test_a_narrow_peak_does_not_pass_for_the_whole_posterior(client):
    """The effect is as likely absent as not, but a chain hardly ever crosses between the two."""
    model = custom("g ~ bernoulli(0.5)", "b ~ normal(0, 1e8)", "y ~ normal(g * b, 1)", y=[6.07])
    assert refusal(client, "posterior", model, seed=1)["code"] == "not-converged"
