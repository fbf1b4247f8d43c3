"""A working example of each model type, by title, for the OpenAPI document."""

from typing import Any

MEASUREMENTS = {"values": [4.9, 5.6, 3.8, 6.1, 5.2, 4.4, 5.9, 5.3]}
ROWS = {"rows": [[1.2, 0.7], [0.4, -0.3], [2.1, 1.6], [1.5, 0.2], [-0.2, 0.1], [1.8, 1.9]]}
SALES = {
    "columns": {
        "sales": [10.2, 12.1, 13.7, 13.4, 14.8, 17.1, 8.1, 10.9, 11.6, 11.9, 13.4, 16.2],
        "spend": [1, 2, 3] * 4,
        "site": [site for site in ("north", "south", "east", "west") for _ in range(3)],
    }
}

MODEL_EXAMPLES: dict[str, dict[str, Any]] = {
    "A conversion rate": {
        "type": "binomial",
        "prior": {"type": "beta", "alpha": 4, "beta": 6},
        "data": {"successes": 7, "trials": 15},
    },
    "Faults per week": {
        "type": "poisson",
        "prior": {"type": "gamma", "shape": 3, "rate": 2},
        "data": {"values": [2, 0, 7], "exposures": [1, 1, 2.5]},
    },
    "A mean, with known noise": {
        "type": "normal_mean",
        "sd": 1.5,
        "prior": {"type": "normal", "mean": 3, "sd": 2},
        "data": {"n": 8, "mean": 5.15},
    },
    "A variance about a known mean": {"type": "normal_variance", "mean": 5, "data": MEASUREMENTS},
    "A mean and a variance": {"type": "normal", "data": MEASUREMENTS},
    "Shares of three plans": {"type": "multinomial", "data": {"counts": [3, 7, 10], "labels": ["free", "team", "pro"]}},
    "Retries before a success": {"type": "geometric", "data": {"values": [3, 0, 5, 1, 2, 7]}},
    "Times to failure, with two still running": {
        "type": "exponential",
        "data": {"values": [0.8, 2.1, 0.3, 1.7, 4, 4], "censored": [0, 0, 0, 0, 1, 1]},
    },
    "The highest serial number": {"type": "uniform", "data": {"values": [120, 370, 40, 290, 220]}},
    "Two means, with known covariance": {"type": "mvnormal_mean", "covariance": [[1, 0.5], [0.5, 2]], "data": ROWS},
    "A covariance about known means": {
        "type": "mvnormal_covariance",
        "mean": [1, 0.5],
        "prior": {"type": "inverse_wishart", "df": 5, "scale": [[2, 0.3], [0.3, 1.5]]},
        "data": ROWS,
    },
    "Means and a covariance": {"type": "mvnormal", "data": ROWS},
    "A diagnosis from two tests": {
        "type": "finite",
        "states": ["healthy", "ill"],
        "likelihood": [[0.95, 0.05], [0.1, 0.9]],
        "prior": {"type": "categorical", "probabilities": [0.99, 0.01]},
        "data": {"outcomes": [1, 1]},
    },
    "An effect size from a t statistic": {"type": "effect_size", "data": {"t": 2.4, "n1": 30, "n2": 32}},
    "A correlation": {"type": "correlation", "data": {"r": 0.35, "n": 60}},
    "The lethal dose": {
        "type": "dose_response",
        "data": {"doses": [1, 2, 4, 8], "events": [1, 4, 7, 10], "trials": [10, 10, 10, 10]},
    },
    "A regression, solved exactly": {
        "type": "regression",
        "formula": "sales ~ spend + site",
        "prior": {"type": "jeffreys"},
        "data": SALES,
    },
    "A regression with an effect for each site": {
        "type": "regression",
        "formula": "sales ~ spend + (1 | site)",
        "data": SALES,
    },
    "A hierarchy, as statements": {
        "type": "custom",
        "statements": [
            "mu ~ normal(0, 5)",
            "tau ~ half_cauchy(5)",
            "theta[school] ~ normal(mu, tau)",
            "y ~ normal(theta[school], se)",
        ],
        "observed": ["y"],
        "data": {
            "columns": {
                "school": ["A", "B", "C", "D", "E", "F", "G", "H"],
                "y": [28, 8, -3, 7, -1, 1, 18, 12],
                "se": [15, 10, 16, 11, 9, 11, 10, 18],
            }
        },
    },
}
