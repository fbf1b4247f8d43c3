"""Small tables and short ways to state regressions."""

import numpy as np
import pytest

from tests.exact.asking import typed

COLUMNS = {
    "x1": [-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2],
    "x2": [0.4, -1.2, 0.9, -0.3, 1.4, -0.7, 0.2, -1.1],
    "x3": [1, 0.3, -0.8, -1.1, 0.6, 1.2, -0.4, -0.2],
    "y": [-1.9, 0.3, -0.8, 1.4, 0.7, 3.6, 3.7, 6.1],
}
COEFFICIENTS = ["intercept", "x1", "x2", "x3"]
NEW_ROW = {"rows": [{"x1": 1, "x2": 0.5, "x3": -0.5}]}


def table(**columns):
    return {"columns": {name: np.asarray(values).tolist() for name, values in columns.items()}}


def regression(formula, columns, **fields):
    return typed("regression", formula=formula, data=table(**columns), **fields)


def textbook(prior, **fields):
    return regression("y ~ x1 + x2 + x3", COLUMNS, prior=prior, **fields)


def custom(statements, observed, **columns):
    return typed("custom", statements=statements, observed=observed, data=table(**columns))


def by_group(name, groups):
    return {name: [label for label, ys in groups.items() for _ in ys], "y": [y for ys in groups.values() for y in ys]}


def each(result, field, names):
    return [result["parameters"][name][field] for name in names]


def assert_sampled(summary, mean, sd=None):
    """Within Monte Carlo error."""
    assert summary["mean"] == pytest.approx(mean, abs=4.5 * summary["mcse"])
    assert sd is None or summary["sd"] == pytest.approx(sd, rel=0.1)


def codes(result):
    return [warning["code"] for warning in result["warnings"]]
