"""A working example of each model type, by title, for the OpenAPI document."""

from typing import Any

MEASUREMENTS = {"values": [4.9, 5.6, 3.8, 6.1, 5.2, 4.4, 5.9, 5.3]}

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
}
