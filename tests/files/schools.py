"""The eight schools of Rubin (1981)."""

COLUMNS = {"school": list("ABCDEFGH"), "gain": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
SCHOOLS = {
    "type": "custom",
    "statements": [
        "mu ~ normal(0, 5)",
        "tau ~ half_cauchy(5)",
        "effect[school] ~ normal(mu, tau)",
        "gain ~ normal(effect[school], se)",
    ],
    "observed": ["gain"],
    "data": {"columns": COLUMNS},
}
