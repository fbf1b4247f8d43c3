"""Short ways to state models and put questions to the service."""

import pytest


def close(expected, relative=1e-8):
    """The reference values have ten digits."""
    return expected if expected is None else pytest.approx(expected, rel=relative, abs=0)


def ask(client, operation, model=None, **fields):
    reply = client.post(f"/v1/{operation}", json=({"model": model} if model else {}) | fields)
    assert reply.status_code == 200, reply.text
    return reply.json()


def refusal(client, operation, model=None, **fields):
    reply = client.post(f"/v1/{operation}", json=({"model": model} if model else {}) | fields)
    assert reply.status_code == 422, reply.text
    return reply.json()


def pointer(problem):
    return problem["errors"][0]["pointer"].removeprefix("#")


def ends(interval):
    return [interval["lower"], interval["upper"]]


def typed(name, **fields):
    return {"type": name, **fields}


def beta(alpha, beta):
    return typed("beta", alpha=alpha, beta=beta)


def gamma(shape, rate):
    return typed("gamma", shape=shape, rate=rate)


def binomial(successes, trials, prior=None):
    return typed("binomial", prior=prior, data={"successes": successes, "trials": trials})


def of_values(name, values, prior=None, **known):
    return typed(name, prior=prior, data={"values": values}, **known)


FLAT, JEFFREYS = typed("flat"), typed("jeffreys")
COIN = binomial(7, 15, beta(4, 6))
COUNTS = [2, 0, 3, 1, 4, 2, 5, 1]
MEASUREMENTS = [4.9, 5.6, 3.8, 6.1, 5.2, 4.4, 5.9, 5.3]
ROWS = [[1.2, 0.7], [0.4, -0.3], [2.1, 1.6], [1.5, 0.2], [-0.2, 0.1], [1.8, 1.9]]
SCALE = [[2.0, 0.3], [0.3, 1.5]]

# A proper prior and some data for every conjugate family. Each field of the data is a list along the observations.
FAMILIES = {
    model["type"]: model
    for model in [
        of_values("binomial", [1, 0, 0, 1, 1, 0, 0, 0], beta(4, 6)),
        typed("poisson", prior=gamma(3, 2), data={"values": COUNTS, "exposures": [1, 0.5, 2, 1, 3, 1, 2.5, 1]}),
        of_values("geometric", [3, 0, 5, 1, 2, 7], beta(2, 3)),
        typed(
            "exponential",
            prior=gamma(2, 1.5),
            data={"values": [0.8, 2.1, 0.3, 1.7, 0.9, 3.2], "censored": [0, 1, 0, 0, 0, 0]},
        ),
        of_values("uniform", [1.2, 3.7, 0.4, 2.9, 2.2], typed("pareto", shape=3, scale=2)),
        of_values("normal_mean", MEASUREMENTS, typed("normal", mean=3, sd=2), sd=1.5),
        of_values("normal_variance", MEASUREMENTS, typed("inverse_gamma", shape=3, scale=2), mean=5),
        of_values("normal", MEASUREMENTS, typed("normal_inverse_gamma", mean=4, kappa=2, shape=3, scale=2)),
        typed("multinomial", prior=typed("dirichlet", alpha=[6, 6, 6]), data={"counts": [3, 7, 10]}),
        typed(
            "mvnormal_mean",
            covariance=[[1, 0.5], [0.5, 2]],
            prior=typed("mvnormal", mean=[0, 1], covariance=[[4, -1], [-1, 3]]),
            data={"rows": ROWS},
        ),
        typed(
            "mvnormal_covariance", mean=[1, 0.5], prior=typed("inverse_wishart", df=5, scale=SCALE), data={"rows": ROWS}
        ),
        typed(
            "mvnormal",
            prior=typed("normal_inverse_wishart", mean=[0, 1], kappa=2, df=5, scale=SCALE),
            data={"rows": ROWS},
        ),
        typed(
            "finite",
            states=["low", "middle", "high"],
            likelihood=[[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]],
            prior=typed("categorical", probabilities=[0.5, 0.3, 0.2]),
            data={"outcomes": [0, 2, 1, 2]},
        ),
    ]
}
