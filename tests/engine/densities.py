"""Slow and obvious ways to a density and its gradient."""

import numpy as np

from engine.graph.evaluate import evaluate


def log_density_at(program, values):
    inputs = {p.value.node: np.reshape(values[p.name], (-1, 1)).astype(float) for p in program.parameters}
    return evaluate([program.log_density], inputs)[0].item()


def assert_gradient_is_right(target, point, step=1e-5):
    workspace, nudges = target.workspace(), step * np.eye(len(point))
    (value,), (gradient,) = workspace.run(point[None])
    differences = (workspace.run(point + nudges)[0] - workspace.run(point - nudges)[0]) / (2 * step)
    assert np.isfinite(value)
    np.testing.assert_allclose(gradient, differences, rtol=1e-6, atol=1e-8 * (10 + abs(value)))
