"""Other shapes of posterior, on simulated data: for bayesd as a user would write them, for the peers as an expert."""

from functools import partial

import numpy as np

from benchmarks.posteriors.posterior import Posterior


def _inv_logit(x):
    return 1 / (1 + np.exp(-x))


def growth():
    """A nonlinear curve that levels off."""
    rng = np.random.default_rng(1)
    age = rng.uniform(1, 32, 60)
    columns = {"age": age, "size": 2.7 - 0.95 * 0.87**age + rng.normal(0, 0.1, 60)}

    def pymc(pm, d):
        curve = pm.Normal("top", 0, 10) - pm.Normal("gap", 0, 10) * pm.Uniform("rate", 0.5, 1) ** d.age
        pm.Normal("seen", curve, pm.HalfNormal("sigma", 1), observed=d.size)

    statements = ["top ~ normal(0, 10)", "gap ~ normal(0, 10)", "rate ~ uniform(0.5, 1)", "sigma ~ half_normal(1)"]
    stan = """parameters { real top; real gap; real<lower=0.5, upper=1> rate; real<lower=0> sigma; }
        model {
          size ~ normal(top - gap * exp(age * log(rate)), sigma);
          top ~ normal(0, 10); gap ~ normal(0, 10); sigma ~ std_normal();
        }"""
    return Posterior([*statements, "size ~ normal(top - gap * rate ** age, sigma)"], ["size"], columns, stan, pymc)


def robust():
    """Regression with Student t noise of unknown weight, on correlated predictors."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(600, 6)) + rng.normal(size=(600, 1))
    columns = {"X": x, "y": 3 + x @ rng.normal(size=6) + 2 * rng.standard_t(3, 600)}

    def pymc(pm, d):
        expected = pm.Normal("a", 0, 10) + d.X @ pm.Normal("b", 0, 5, shape=6)
        pm.StudentT("seen", nu=pm.Gamma("nu", 2, 0.1), mu=expected, sigma=pm.HalfNormal("sigma", 5), observed=d.y)

    statements = ["a ~ normal(0, 10)", "b[6] ~ normal(0, 5)", "nu ~ gamma(2, 0.1)", "sigma ~ half_normal(5)"]
    stan = """parameters { real a; vector[6] b; real<lower=0> nu; real<lower=0> sigma; }
        model {
          y ~ student_t(nu, a + X * b, sigma);
          a ~ normal(0, 10); b ~ normal(0, 5); nu ~ gamma(2, 0.1); sigma ~ normal(0, 5);
        }"""
    return Posterior([*statements, "y ~ student_t(nu, a + X @ b, sigma)"], ["y"], columns, stan, pymc)


def clinics():
    """A binomial hierarchy of 300 groups, some with much data and some with hardly any."""
    rng = np.random.default_rng(3)
    n = np.ceil(rng.lognormal(3, 1.2, 300)).astype(int)
    columns = {"clinic": np.arange(300), "n": n, "y": rng.binomial(n, _inv_logit(rng.normal(-1.5, 0.5, 300)))}

    def pymc(pm, d):
        odds = pm.Deterministic("a", pm.Normal("mu", 0, 2) + pm.HalfNormal("tau", 1) * pm.Normal("z", shape=d.N))
        pm.Binomial("seen", d.n, logit_p=odds, observed=d.y)

    statements = ["mu ~ normal(0, 2)", "tau ~ half_normal(1)", "a[clinic] ~ normal(mu, tau)"]
    stan = """parameters { real mu; real<lower=0> tau; vector[N] z; }
        transformed parameters { vector[N] a = mu + tau * z; }
        model { y ~ binomial_logit(n, a); z ~ std_normal(); mu ~ normal(0, 2); tau ~ std_normal(); }"""
    return Posterior([*statements, "y ~ binomial(n, inv_logit(a[clinic]))"], ["y"], columns, stan, pymc)


def batting():
    """Rates pooled through a beta distribution."""
    rng = np.random.default_rng(4)
    n = rng.integers(10, 200, 120)
    columns = {"player": np.arange(120), "n": n, "y": rng.binomial(n, rng.beta(16, 44, 120))}

    def pymc(pm, d):
        m, k = pm.Beta("m", 2, 2), pm.Gamma("k", 2, 0.02)
        pm.Binomial("seen", d.n, pm.Beta("p", m * k, (1 - m) * k, shape=d.N), observed=d.y)

    statements = ["m ~ beta(2, 2)", "k ~ gamma(2, 0.02)", "p[player] ~ beta(m * k, (1 - m) * k)"]
    stan = """parameters { real<lower=0, upper=1> m; real<lower=0> k; vector<lower=0, upper=1>[N] p; }
        model { y ~ binomial(n, p); p ~ beta(m * k, (1 - m) * k); m ~ beta(2, 2); k ~ gamma(2, 0.02); }"""
    return Posterior([*statements, "y ~ binomial(n, p[player])"], ["y"], columns, stan, pymc)


def slopes():
    """Correlated varying intercepts and slopes."""
    rng = np.random.default_rng(5)
    site, x = rng.integers(0, 60, 900), rng.uniform(0, 4, 900)
    u = rng.multivariate_normal([0, 0], [[1, 0.15], [0.15, 0.16]], 60)
    columns = {"site": site, "x": x, "y": 5 + u[site, 0] + (1 + u[site, 1]) * x + rng.normal(0, 1.5, 900)}

    def pymc(pm, d):
        s, rho, z = pm.HalfNormal("s", 2, shape=2), pm.Uniform("rho", -1, 1), pm.Normal("z", shape=(2, d.n_site))
        pm.Potential("lkj", pm.math.log(1 - rho**2))
        level = pm.Deterministic("u0", s[0] * z[0])
        slope = pm.Deterministic("u1", s[1] * (rho * z[0] + pm.math.sqrt(1 - rho**2) * z[1]))
        expected = pm.Normal("a", 0, 10) + level[d.site] + (pm.Normal("b", 0, 10) + slope[d.site]) * d.x
        pm.Normal("seen", expected, pm.HalfNormal("sigma", 2), observed=d.y)

    statements = [
        *("a ~ normal(0, 10)", "b ~ normal(0, 10)", "sigma ~ half_normal(2)", "s[2] ~ half_normal(2)"),
        *("R[2, 2] ~ lkj(2)", "u[site, 2] ~ mvnormal([0, 0], outer(s, s) * R)"),
        "y ~ normal(a + u[site, 0] + (b + u[site, 1]) * x, sigma)",
    ]
    stan = """parameters {
          real a; real b; real<lower=0> sigma; vector<lower=0>[2] s; real<lower=-1, upper=1> rho;
          vector[n_site] z0; vector[n_site] z1;
        }
        transformed parameters {
          vector[n_site] u0 = s[1] * z0; vector[n_site] u1 = s[2] * (rho * z0 + sqrt(1 - square(rho)) * z1);
        }
        model {
          y ~ normal(a + u0[site] + (b + u1[site]) .* x, sigma); target += log1m(square(rho));
          z0 ~ std_normal(); z1 ~ std_normal(); a ~ normal(0, 10); b ~ normal(0, 10);
          s ~ normal(0, 2); sigma ~ normal(0, 2);
        }"""
    return Posterior(statements, ["y"], columns, stan, pymc, ("site",))


def raw_units():
    """Logistic regression on a year, an income and a tiny ratio, none of them centred or scaled."""
    rng = np.random.default_rng(6)
    year, income, ratio = rng.integers(2005, 2025, 1500) * 1.0, rng.lognormal(10.8, 0.5, 1500), rng.gamma(4, 2e-4, 1500)
    chance = _inv_logit(0.08 * (year - 2015) + 2e-5 * (income - 55_000) - 900 * (ratio - 8e-4))
    columns = {"year": year, "income": income, "ratio": ratio, "y": rng.binomial(1, chance)}

    def pymc(pm, d):
        pm.Bernoulli("seen", logit_p=pm.Normal("a", 0, 1e3) + d.design @ pm.Normal("b", 0, 1e4, shape=3), observed=d.y)

    statements = [
        *("a ~ normal(0, 1000)", "b[3] ~ normal(0, 10000)"),
        "y ~ bernoulli(inv_logit(a + b[0] * year + b[1] * income + b[2] * ratio))",
    ]
    stan = """parameters { real a; vector[3] b; }
        model { y ~ bernoulli_logit_glm(design, a, b); a ~ normal(0, 1000); b ~ normal(0, 10000); }"""
    return Posterior(statements, ["y"], columns, stan, pymc, (), {"design": np.column_stack([year, income, ratio])})


def ratings():
    """Crossed effects of 200 raters and 40 films."""
    rng = np.random.default_rng(7)
    rater, film = rng.integers(0, 200, 2000), rng.integers(0, 40, 2000)
    y = 3 + rng.normal(0, 0.4, 200)[rater] + rng.normal(0, 0.7, 40)[film] + rng.normal(0, 0.8, 2000)

    def pymc(pm, d):
        raters = pm.Deterministic("u", pm.HalfNormal("s_u", 1) * pm.Normal("z", shape=d.n_rater))
        films = pm.Normal("v", pm.Normal("a", 0, 5), pm.HalfNormal("s_v", 1), shape=d.n_film)
        pm.Normal("seen", raters[d.rater] + films[d.film], pm.HalfNormal("sigma", 1), observed=d.y)

    statements = [
        *("a ~ normal(0, 5)", "s_u ~ half_normal(1)", "s_v ~ half_normal(1)", "sigma ~ half_normal(1)"),
        *("u[rater] ~ normal(0, s_u)", "v[film] ~ normal(a, s_v)", "y ~ normal(u[rater] + v[film], sigma)"),
    ]
    stan = """parameters {
          real a; real<lower=0> s_u; real<lower=0> s_v; real<lower=0> sigma; vector[n_rater] z; vector[n_film] v;
        }
        transformed parameters { vector[n_rater] u = s_u * z; }
        model {
          y ~ normal(u[rater] + v[film], sigma); z ~ std_normal(); v ~ normal(a, s_v);
          a ~ normal(0, 5); s_u ~ std_normal(); s_v ~ std_normal(); sigma ~ std_normal();
        }"""
    return Posterior(statements, ["y"], {"rater": rater, "film": film, "y": y}, stan, pymc, ("rater", "film"))


def kinetics():
    """A saturating curve whose height varies by batch."""
    rng = np.random.default_rng(8)
    batch, dose = np.repeat(np.arange(25), 8), np.tile(2.0 ** np.arange(-2, 6), 25)
    y = rng.lognormal(3, 0.3, 25)[batch] * dose**1.3 / (4**1.3 + dose**1.3) + rng.normal(0, 1.2, 200)

    def pymc(pm, d):
        top = pm.LogNormal("top", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), shape=d.n_batch)
        log_ratio = np.log(d.dose) - pm.math.log(pm.LogNormal("half", 1, 1))
        curve = top[d.batch] * pm.math.sigmoid(pm.LogNormal("hill", 0, 0.5) * log_ratio)
        pm.Normal("seen", curve, pm.HalfNormal("sigma", 3), observed=d.y)

    statements = [
        *("mu ~ normal(0, 5)", "tau ~ half_normal(1)", "top[batch] ~ lognormal(mu, tau)", "half ~ lognormal(1, 1)"),
        *("hill ~ lognormal(0, 0.5)", "sigma ~ half_normal(3)"),
        "y ~ normal(top[batch] * dose ** hill / (half ** hill + dose ** hill), sigma)",
    ]
    stan = """transformed data { vector[N] log_dose = log(dose); }
        parameters {
          real mu; real<lower=0> tau; vector<lower=0>[n_batch] top;
          real<lower=0> half; real<lower=0> hill; real<lower=0> sigma;
        }
        model {
          y ~ normal(top[batch] .* inv_logit(hill * (log_dose - log(half))), sigma); top ~ lognormal(mu, tau);
          mu ~ normal(0, 5); tau ~ std_normal(); half ~ lognormal(1, 1); hill ~ lognormal(0, 0.5); sigma ~ normal(0, 3);
        }"""
    return Posterior(statements, ["y"], {"batch": batch, "dose": dose, "y": y}, stan, pymc, ("batch",))


def lifetimes():
    """Weibull regression, with a third of the lives still running."""
    rng = np.random.default_rng(9)
    x = np.column_stack([rng.normal(55, 12, 800), rng.integers(0, 2, 800), rng.normal(size=800)])
    life, cutoff = np.exp(6 + x @ [-0.03, 0.5, 0.2]) * rng.weibull(1.4, 800), rng.uniform(20, 300, 800)
    columns = {"X": x, "t": np.minimum(life, cutoff), "running": (life > cutoff) * 1.0}

    def pymc(pm, d):
        shape = pm.Gamma("k", 2, 1)
        spread = d.X.std(axis=0)  # in the columns' own units, nutpie's starting points overflow
        z = shape * (np.log(d.t) - pm.Normal("a", 0, 10) - (d.X / spread) @ pm.Normal("b", 0, 2 * spread))
        pm.Potential("seen", ((1 - d.running) * (z + pm.math.log(shape)) - pm.math.exp(z)).sum())

    statements = ["a ~ normal(0, 10)", "b[3] ~ normal(0, 2)", "k ~ gamma(2, 1)"]
    stan = """transformed data { vector[N] log_t = log(t); vector[N] ended = 1 - running; real deaths = sum(ended); }
        parameters { real a; vector[3] b; real<lower=0> k; }
        model {
          vector[N] z = k * (log_t - a - X * b);
          target += dot_product(ended, z) + deaths * log(k) - sum(exp(z));
          a ~ normal(0, 10); b ~ normal(0, 2); k ~ gamma(2, 1);
        }"""
    return Posterior([*statements, "t ~ weibull(k, exp(a + X @ b), censored=running)"], ["t"], columns, stan, pymc)


def claims():
    """Overdispersed counts with exposures, and an intercept and a slope for each of 150 regions."""
    rng = np.random.default_rng(10)
    region, x, years = rng.integers(0, 150, 1800), rng.normal(size=1800), rng.uniform(0.5, 5, 1800)
    mean = years * np.exp(0.3 + rng.normal(0, 0.5, 150)[region] + (0.4 + rng.normal(0, 0.15, 150)[region]) * x)
    columns = {"region": region, "x": x, "years": years, "y": rng.negative_binomial(4, 4 / (4 + mean))}

    def pymc(pm, d):
        a, b = (
            pm.Deterministic(v, pm.Normal(f"m_{v}", 0, 2) + pm.HalfNormal(f"s_{v}") * pm.Normal(f"z_{v}", shape=150))
            for v in "ab"
        )
        expected = pm.math.exp(np.log(d.years) + a[d.region] + b[d.region] * d.x)
        pm.NegativeBinomial("seen", mu=expected, alpha=pm.Gamma("phi", 2, 0.2), observed=d.y)

    statements = [
        *("m_a ~ normal(0, 2)", "m_b ~ normal(0, 2)", "s_a ~ half_normal(1)", "s_b ~ half_normal(1)"),
        *("a[region] ~ normal(m_a, s_a)", "b[region] ~ normal(m_b, s_b)", "phi ~ gamma(2, 0.2)"),
        "y ~ negative_binomial(years * exp(a[region] + b[region] * x), phi)",
    ]
    stan = """transformed data { vector[N] log_years = log(years); }
        parameters {
          real m_a; real m_b; real<lower=0> s_a; real<lower=0> s_b; real<lower=0> phi; vector[150] z_a; vector[150] z_b;
        }
        transformed parameters { vector[150] a = m_a + s_a * z_a; vector[150] b = m_b + s_b * z_b; }
        model {
          y ~ neg_binomial_2_log(log_years + a[region] + b[region] .* x, phi); z_a ~ std_normal(); z_b ~ std_normal();
          m_a ~ normal(0, 2); m_b ~ normal(0, 2); s_a ~ std_normal(); s_b ~ std_normal(); phi ~ gamma(2, 0.2);
        }"""
    return Posterior(statements, ["y"], columns, stan, pymc, ("region",))


def tall(family, rows):
    """Twenty predictors, as twenty columns."""
    rng = np.random.default_rng(11)
    x = rng.normal(size=(rows, 20)) + 0.5 * rng.normal(size=(rows, 1))
    predictor = 0.3 + x @ rng.normal(0, 0.3, 20)
    y = rng.binomial(1, _inv_logit(predictor)) if family == "logistic" else rng.normal(predictor)
    terms = " + ".join(f"b[{j}] * x{j}" for j in range(20))
    statements = ["a ~ normal(0, 5)", "b[20] ~ normal(0, 2)"]
    if family == "logistic":
        statements.append(f"y ~ bernoulli(inv_logit(a + {terms}))")
    else:
        statements += ["sigma ~ half_normal(2)", f"y ~ normal(a + {terms}, sigma)"]

    def pymc(pm, d):
        pm.Bernoulli("seen", logit_p=pm.Normal("a", 0, 5) + d.X @ pm.Normal("b", 0, 2, shape=20), observed=d.y)

    stan = """parameters { real a; vector[20] b; }
        model { y ~ bernoulli_logit_glm(X, a, b); a ~ normal(0, 5); b ~ normal(0, 2); }"""
    columns = {f"x{j}": x[:, j] for j in range(20)} | {"y": y}
    return Posterior(statements, ["y"], columns, stan, pymc, (), {"X": x})


def groups(count):
    """A normal hierarchy with about eight rows in each group."""
    rng = np.random.default_rng(12)
    group = np.concatenate([np.arange(count), rng.integers(0, count, 7 * count)])
    x = rng.normal(size=len(group))
    columns = {"g": group, "x": x, "y": rng.normal(1 + rng.normal(0, 0.5, count)[group] + 0.3 * x)}

    def pymc(pm, d):
        a = pm.Normal("a", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1), shape=d.n_g)
        pm.Normal("seen", a[d.g] + pm.Normal("b", 0, 2) * d.x, pm.HalfNormal("sigma", 2), observed=d.y)

    statements = ["mu ~ normal(0, 5)", "b ~ normal(0, 2)", "tau ~ half_normal(1)", "sigma ~ half_normal(2)"]
    stan = """parameters { real mu; real b; real<lower=0> tau; real<lower=0> sigma; vector[n_g] a; }
        model {
          y ~ normal(a[g] + b * x, sigma); a ~ normal(mu, tau);
          mu ~ normal(0, 5); b ~ normal(0, 2); tau ~ std_normal(); sigma ~ normal(0, 2);
        }"""
    statements += ["a[g] ~ normal(mu, tau)", "y ~ normal(a[g] + b * x, sigma)"]
    return Posterior(statements, ["y"], columns, stan, pymc, ("g",))


SIMULATED = {function.__name__: function for function in (growth, robust, clinics, batting, slopes, raw_units, ratings)}
# Never tuned on: they show how the lead carries over to models that the sampler has not met.
HELD_OUT = {function.__name__: function for function in (kinetics, lifetimes, claims)}
SCALED = {
    **{f"logistic_{rows}": partial(tall, "logistic", rows) for rows in (10**4, 10**5, 10**6)},
    **{f"groups_{count}": partial(groups, count) for count in (100, 1_000, 10_000)},
}
