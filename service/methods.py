"""The methods that a request may name, and the one place where a model or a stored job becomes a posterior."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal, Protocol

from pydantic import Field

from engine.control import Control
from engine.errors import InvalidInput
from engine.kernels.nuts import DEEPEST
from engine.language.program import Program
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Posterior, Simulation
from engine.sampled import as_it_ran, restore, sample_automatically
from engine.samplers.nuts import Nuts, NutsSettings, check_continuous
from engine.samplers.run import Interest, Sampling
from service.operations.base import StoredFit
from service.schema import Count, RequestSchema

DEFAULT_DRAWS = 1_000

ANYTHING = Interest()


class Fit(Protocol):
    def __call__(self, control: Control, interest: Interest = ...) -> Posterior: ...


class DrawingMethod(RequestSchema):
    chains: Annotated[Count, Field(ge=1, le=64)] = 4
    """How many chains of draws."""
    draws: Annotated[Count, Field(ge=1)] | None = None
    """Draws in each chain. By default 1,000; more for exact draws that are only summarised."""


class SimulatingMethod(DrawingMethod):
    warmup: Annotated[Count, Field(le=1_000_000)] | None = None
    """Transitions of each chain spent on tuning, and then discarded. By default, as many as the model needs."""

    def check(self, program: Program) -> None:
        """Refuse a program that does not suit the method."""
        check_continuous(program)

    @abstractmethod
    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> Posterior: ...


class AutoMethod(SimulatingMethod):
    """Exact where it can be, and simulated otherwise. It never returns an answer that it has reason to doubt."""

    type: Literal["auto"]

    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> Posterior:
        return sample_automatically(program, sampling, interest)


class ExactMethod(DrawingMethod):
    """Closed form or quadrature. Any draws are independent."""

    type: Literal["exact"]


class NutsMethod(SimulatingMethod):
    """The No-U-Turn sampler, run as told. `diagnostics.converged` says whether to trust it."""

    type: Literal["nuts"]
    target_acceptance: Annotated[float, Field(ge=0.3, le=0.9999)] = 0.8
    """The mean acceptance that the step size is tuned to. Higher is slower, with fewer divergences."""
    max_tree_depth: Annotated[Count, Field(ge=1, le=DEEPEST)] = 10
    """A trajectory has at most 2 to this power steps."""
    metric: Literal["auto", "diagonal", "dense", "low_rank"] = "auto"
    """The form of the fitted covariance."""

    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> Posterior:
        settings = NutsSettings(self.target_acceptance, self.max_tree_depth, self.metric)
        return as_it_ran(Nuts(program, sampling, settings).run(), program, sampling, interest)


Method = Annotated[AutoMethod | ExactMethod | NutsMethod, Field(discriminator="type")]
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
    if stored and stored.result["method"] != "exact":
        return lambda control, interest=ANYTHING: restore(
            model.program(), Sampling(seed(), control, limits=limits), stored.draws, stored.result
        )
    if model.is_exact and is_exact(method):
        draws = method.draws or (DEFAULT_DRAWS if keeps_draws else None)
        return lambda control, interest=ANYTHING: model.solve(Simulation(seed, control, method.chains, draws, limits))
    if not isinstance(method, SimulatingMethod):
        raise InvalidInput("This model has no exact posterior. Leave `method` out to simulate it.", "method")
    program = model.program()
    method.check(program)
    sampling = Sampling(
        seed(), chains=method.chains, draws=method.draws or DEFAULT_DRAWS, warmup=method.warmup, limits=limits
    )
    sampling.room_for(program, sampling.draws)
    return lambda control, interest=ANYTHING: method.fit(program, sampling._replace(control=control), interest)


def is_exact(method: Method | None) -> bool:
    """Whether an exact model is answered without simulating under this method."""
    return method is None or method.type in ("auto", "exact")
