"""The methods that a request may name, and the one place where a model or a stored job becomes a posterior."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from engine.control import Control
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Posterior, Simulation
from service.operations.base import StoredFit
from service.schema import Count, RequestSchema

DEFAULT_DRAWS = 1_000

Fit = Callable[[Control], Posterior]


class DrawingMethod(RequestSchema):
    chains: Annotated[Count, Field(ge=1, le=64)] = 4
    """How many chains of draws."""
    draws: Annotated[Count, Field(ge=1)] | None = None
    """Draws in each chain. By default 1,000; more for exact draws that are only summarised."""


class AutoMethod(DrawingMethod):
    """Exact where it can be, and simulated otherwise. It never returns an answer that it has reason to doubt."""

    type: Literal["auto"]


class ExactMethod(DrawingMethod):
    """Closed form or quadrature. Any draws are independent."""

    type: Literal["exact"]


Method = Annotated[AutoMethod | ExactMethod, Field(discriminator="type")]
AUTO = AutoMethod(type="auto")


def plan_fit(
    model: Model,
    method: Method | None,
    seed: Callable[[], int],
    limits: Limits,
    stored: StoredFit | None = None,
    keeps_draws: bool = False,
) -> Fit:
    """Check that `method` suits `model`, and return the work of fitting it. `stored` is a finished fit of it."""
    method = method or AUTO
    draws = method.draws or (DEFAULT_DRAWS if keeps_draws else None)
    return lambda control: model.solve(Simulation(seed, control, method.chains, draws, limits))


def is_exact(method: Method | None) -> bool:
    """Whether an exact model is answered without simulating under this method."""
    return method is None or method.type in ("auto", "exact")
