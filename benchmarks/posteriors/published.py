"""Real posteriors with reference answers. The peers get vectorised programs, GLM primitives and non-centred effects."""

import json
import lzma
from pathlib import Path

import numpy as np

from benchmarks.posteriors.posterior import Posterior


def _load(name, stan, pymc, groups=(), peer_columns=lambda columns: {}):
    entry = json.loads(lzma.decompress((Path(__file__).parent / "data" / f"{name}.json.xz").read_bytes()))
    model = entry["model"]
    columns = {key: np.array(values) for key, values in model["data"]["columns"].items()}
    extra = peer_columns(columns)
    return Posterior(model["statements"], model["observed"], columns, stan, pymc, groups, extra, entry["reference"])


def _linear(name, outcome, predictors, stan_priors, pymc_priors):
    def pymc(pm, d):
        intercept, slopes, noise = pymc_priors(pm, d.design.shape[1])
        pm.Normal("seen", intercept + d.design @ slopes, noise, observed=d.outcome)

    def peer_columns(columns):
        return {"design": np.column_stack([columns[predictors]]) * 1.0, "outcome": columns[outcome] * 1.0}

    stan = f"""parameters {{ real a; vector[cols(design)] b; real<lower=0> sigma; }}
        model {{ outcome ~ normal_id_glm(design, a, b, sigma); {stan_priors} }}"""
    return lambda: _load(name, stan, pymc, peer_columns=peer_columns)


def _schools(name):
    def pymc(pm, d):
        theta = pm.Deterministic("theta", pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("z", shape=d.N))
        pm.Normal("seen", theta, d.se, observed=d.y)

    stan = """parameters { vector[N] z; real mu; real<lower=0> tau; }
        transformed parameters { vector[N] theta = z * tau + mu; }
        model { y ~ normal(theta, se); z ~ std_normal(); tau ~ cauchy(0, 5); mu ~ normal(0, 5); }"""
    return lambda: _load(name, stan, pymc, ("school",), lambda c: {"y": c["y"] * 1.0, "se": c["se"] * 1.0})


def mixture():
    def pymc(pm, d):
        means = pm.Normal("mu", 0, 2, shape=2, initval=[-1, 1], transform=pm.distributions.transforms.ordered)
        share, sds = pm.Beta("w", 5, 5), pm.HalfNormal("sigma", 2, shape=2)
        pm.NormalMixture("seen", pm.math.stack([share, 1 - share]), means, sigma=sds, observed=d.y)

    stan = """parameters { real<lower=0, upper=1> w; ordered[2] mu; vector<lower=0>[2] sigma; }
        model {
          for (i in 1:N) target += log_mix(w, normal_lpdf(y[i] | mu[1], sigma[1]), normal_lpdf(y[i] | mu[2], sigma[2]));
          w ~ beta(5, 5); sigma ~ normal(0, 2); mu ~ normal(0, 2);
        }"""
    return _load("mixture", stan, pymc)


def wells():
    def pymc(pm, d):
        pm.Bernoulli("seen", logit_p=d.design @ pm.Flat("b", shape=3) + pm.Flat("a"), observed=d.switched)

    def design(c):
        return {"design": np.column_stack([c["dist"] / 100, c["arsenic"], c["educ"] / 4])}

    stan = "parameters { vector[3] b; real a; } model { switched ~ bernoulli_logit_glm(design, a, b); }"
    return _load("wells", stan, pymc, peer_columns=design)


def radon():
    def pymc(pm, d):
        spread = pm.HalfNormal("tau", 1) * pm.Normal("z", shape=d.n_county)
        levels = pm.Deterministic("a", pm.Normal("mu", 0, 10) + spread)
        expected = levels[d.county] + d.design @ pm.Normal("b", 0, 10, shape=2)
        pm.Normal("seen", expected, pm.HalfNormal("sigma", 1), observed=d.log_radon)

    def design(c):
        return {"design": np.column_stack([c["log_uranium"], c["floor"]])}

    stan = """parameters { vector[n_county] z; vector[2] b; real mu; real<lower=0> sigma; real<lower=0> tau; }
        transformed parameters { vector[n_county] a = z * tau + mu; }
        model {
          log_radon ~ normal_id_glm(design, a[county], b, sigma);
          z ~ std_normal(); sigma ~ std_normal(); tau ~ std_normal(); b ~ normal(0, 10); mu ~ normal(0, 10);
        }"""
    return _load("radon", stan, pymc, ("county",), design)


def falcons():
    def pymc(pm, d):
        years = pm.Deterministic("e", pm.Normal("z", shape=d.N) * pm.Uniform("sigma", 0, 5))
        trend = pm.Uniform("a", -20, 20) + d.design @ pm.Uniform("b", -10, 10, shape=3)
        pm.Poisson("seen", pm.math.exp(trend + years), observed=d.count)

    stan = """parameters {
          vector[N] z; real<lower=0, upper=5> sigma; real<lower=-20, upper=20> a; vector<lower=-10, upper=10>[3] b;
        }
        transformed parameters { vector[N] e = z * sigma; }
        model { count ~ poisson_log_glm(design, e + a, b); z ~ std_normal(); }"""
    return _load("falcons", stan, pymc, peer_columns=lambda c: {"design": c["t"][:, None] ** np.arange(1, 4)})


def item_response():
    def pymc(pm, d):
        s_skill, s_slope, s_level = (pm.HalfCauchy(f"s_{name}", 2) for name in ("skill", "slope", "level"))
        skill = pm.Normal("skill", 0, s_skill, shape=d.n_person)
        level = pm.Normal("level", pm.Normal("m_level", 0, 5), s_level, shape=d.n_item)
        slope = pm.LogNormal("slope", 0, s_slope, shape=d.n_item)
        pm.Bernoulli("seen", logit_p=(skill[d.person] - level[d.item]) * slope[d.item], observed=d.correct)

    stan = """parameters {
          vector[n_person] skill; vector[n_item] level; vector<lower=0>[n_item] slope;
          real m_level; real<lower=0> s_skill; real<lower=0> s_level; real<lower=0> s_slope;
        }
        model {
          correct ~ bernoulli_logit((skill[person] - level[item]) .* slope[item]);
          skill ~ normal(0, s_skill); level ~ normal(m_level, s_level); slope ~ lognormal(0, s_slope);
          m_level ~ normal(0, 5); s_skill ~ cauchy(0, 2); s_level ~ cauchy(0, 2); s_slope ~ cauchy(0, 2);
        }"""
    return _load("item_response", stan, pymc, ("item", "person"))


PUBLISHED = {
    "schools": _schools("schools"),
    "schools_centred": _schools("schools_centred"),
    "kid_scores": _linear(
        *("kid_scores", "kid_score", "mom_iq", "sigma ~ cauchy(0, 2.5);"),
        lambda pm, k: (pm.Flat("a"), pm.Flat("b", shape=k), pm.HalfCauchy("sigma", 2.5)),
    ),
    "earnings": _linear(
        *("earnings", "log_earn", "height", ""),
        lambda pm, k: (pm.Flat("a"), pm.Flat("b", shape=k), pm.HalfFlat("sigma")),
    ),
    "diamonds": _linear(
        *("diamonds", "y", "X", "b ~ std_normal(); a ~ student_t(3, 8, 10); sigma ~ student_t(3, 0, 10);"),
        lambda pm, k: (
            pm.StudentT("a", nu=3, mu=8, sigma=10),
            pm.Normal("b", shape=k),
            pm.HalfStudentT("sigma", nu=3, sigma=10),
        ),
    ),
    "autoregression": _linear(
        *("autoregression", "y", "lags", "b ~ normal(0, 10); a ~ normal(0, 10); sigma ~ cauchy(0, 2.5);"),
        lambda pm, k: (pm.Normal("a", 0, 10), pm.Normal("b", 0, 10, shape=k), pm.HalfCauchy("sigma", 2.5)),
    ),
    **{function.__name__: function for function in (mixture, wells, radon, falcons, item_response)},
}
