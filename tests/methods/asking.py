"""Short ways to state custom models, and to hold a simulated answer to an exact one."""

import numpy as np

from tests.exact.asking import ask, typed


def custom(*statements, **columns):
    """The column `y`, if there is one, is the observed one."""
    data = {"columns": {name: np.asarray(values).tolist() for name, values in columns.items()}}
    return typed("custom", statements=statements) | ({"observed": ["y"], "data": data} if columns else {})


def fit(client, model, method, operation="posterior", seed=1, quantities=None, **settings):
    return ask(client, operation, model, method=typed(method, **settings), seed=seed, quantities=quantities)


def codes(result):
    return {warning["code"] for warning in result["warnings"]}


def assert_moments(summary, mean, sd=None):
    """Within Monte Carlo error, of which there must be little."""
    assert summary["ess_bulk"] > 200
    assert abs(summary["mean"] - mean) < 4.5 * summary["mcse"]
    if sd is not None:
        assert abs(summary["sd"] / sd - 1) < 6 / min(summary["ess_bulk"], summary["ess_tail"]) ** 0.5
