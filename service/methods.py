"""The methods that a request may name, and the one place where a model or a stored job becomes a posterior."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Literal, Protocol

from pydantic import Field

from engine.control import Control
from engine.errors import InvalidInput, inside
from engine.kernels.nuts import DEEPEST
from engine.language.program import Program
from engine.limits import Limits
from engine.model import Model
from engine.posterior import Posterior, Simulation
from engine.sampled import SampledPosterior, as_it_ran, restore, sample_automatically
from engine.samplers.gibbs.hastings import check_can_draw
from engine.samplers.gibbs.sampler import Gibbs
from engine.samplers.importance import importance, independence
from engine.samplers.laplace import laplace
from engine.samplers.metropolis import adapted_walk, fixed_walk
from engine.samplers.nuts import Nuts, NutsSettings, check_continuous, check_metric
from engine.samplers.peaks import check_dense_size
from engine.samplers.proposals import FittedProposal, Proposal, StatedProposal, read_proposal
from engine.samplers.run import Interest, Run, Sampling
from engine.samplers.variational import variational
from service.operations.base import StoredFit
from service.schema import Count, RequestSchema

DEFAULT_DRAWS = 1_000

ANYTHING = Interest()

Statements = Annotated[list[str], Field(min_length=1, max_length=1_000, fail_fast=True)]
Thin = Annotated[Count, Field(ge=1, le=10_000)]


class Fit(Protocol):
    def __call__(self, control: Control, interest: Interest = ...) -> Posterior: ...


class DrawingMethod(RequestSchema):
    chains: Annotated[Count, Field(ge=1, le=64)] = 4
    """How many chains of draws."""
    draws: Annotated[Count, Field(ge=1)] | None = None
    """Draws in each chain. By default 1,000; more for exact draws that are only summarised."""


class SimulatingMethod(DrawingMethod):
    warmup: Annotated[Count, Field(le=1_000_000)] | None = None
    """Transitions of each chain spent on tuning, and then discarded. By default, as many as the model needs.
    `importance`, `laplace` and `vi` have no use for any."""

    def check(self, program: Program) -> None:
        """Refuse a program that does not suit the method."""

    @abstractmethod
    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> SampledPosterior: ...


class NamedMethod(SimulatingMethod):
    """Runs as told. Its doubts become warnings."""

    @abstractmethod
    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run: ...

    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> SampledPosterior:
        return as_it_ran(self.run(program, sampling, interest), program, sampling, interest)


class AutoMethod(SimulatingMethod):
    """Exact where it can be, and simulated otherwise. It never returns an answer that it has reason to doubt."""

    type: Literal["auto"]

    def fit(self, program: Program, sampling: Sampling, interest: Interest) -> SampledPosterior:
        return sample_automatically(program, sampling, interest)


class ExactMethod(DrawingMethod):
    """Closed form or quadrature. Any draws are independent."""

    type: Literal["exact"]


class NutsMethod(NamedMethod):
    """The No-U-Turn sampler, run as told. `diagnostics.converged` says whether to trust it."""

    type: Literal["nuts"]
    target_acceptance: Annotated[float, Field(ge=0.3, le=0.9999)] = 0.8
    """The mean acceptance that the step size is tuned to. Higher is slower, with fewer divergences."""
    max_tree_depth: Annotated[Count, Field(ge=1, le=DEEPEST)] = 10
    """A trajectory has at most 2 to this power steps."""
    metric: Literal["auto", "diagonal", "dense", "low_rank"] = "auto"
    """The form of the fitted covariance."""

    def check(self, program: Program) -> None:
        check_continuous(program)
        check_metric(program, self.metric)

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return Nuts(program, sampling, NutsSettings(self.target_acceptance, self.max_tree_depth, self.metric)).run()


class MetropolisMethod(NamedMethod):
    """Metropolis–Hastings. With neither `proposal_sd` nor `proposal`, a random walk that adapts to the posterior."""

    type: Literal["metropolis"]
    proposal_sd: Annotated[float, Field(gt=0, le=1e150)] | None = None
    """The sd of a normal step in every parameter at once, on the parameters' own scale."""
    proposal: Statements | None = None
    """Statements that use the current values, such as `sigma ~ lognormal(log(sigma), 0.3)`. The Hastings correction
    is applied. Parameters that they do not name get adapted steps."""
    thin: Thin | None = None
    """Sweeps over the parameters for each draw that is kept. By default 1, or up to 3 for the adapted walk."""

    def check(self, program: Program) -> None:
        if self.proposal and self.proposal_sd:
            raise InvalidInput("Give `proposal` or `proposal_sd`, not both.", "method", "proposal_sd")
        if self.proposal:
            with inside("method"):
                check_can_draw(read_proposal(program, self.proposal, from_current=True))

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        if self.proposal:
            return Gibbs(program, sampling, self.thin, read_proposal(program, self.proposal, from_current=True)).run()
        if self.proposal_sd:
            return fixed_walk(program, sampling, self.proposal_sd, self.thin)
        return adapted_walk(program, sampling, self.thin)


class GibbsMethod(NamedMethod):
    """Exact draws from full conditionals that are conjugate or discrete, and Metropolis steps for the rest."""

    type: Literal["gibbs"]
    thin: Thin = 1
    """Sweeps over the parameters for each draw that is kept."""

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return Gibbs(program, sampling, self.thin).run()


class ProposingMethod(NamedMethod):
    proposal: Statements | None = None
    """Statements to draw from, such as `p ~ beta(8, 8)`. Parameters that they do not name are drawn from their
    priors. By default, a Student t fitted to the posterior."""

    def check(self, program: Program) -> None:
        if self.proposal:
            with inside("method"):
                StatedProposal(program, self.proposal, Control())
        else:
            check_continuous(program)
            check_dense_size(program)

    def proposal_for(self, program: Program, sampling: Sampling) -> Proposal:
        if self.proposal:
            return StatedProposal(program, self.proposal, sampling.control)
        return FittedProposal(program, sampling.rngs(2)[0], sampling.control)


class IndependenceMethod(ProposingMethod):
    """Metropolis–Hastings with a proposal that does not depend on the current values."""

    type: Literal["independence"]

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return independence(program, sampling, self.proposal_for(program, sampling))


class ImportanceMethod(ProposingMethod):
    """Self-normalised, Pareto-smoothed importance sampling with `chains` × `draws` proposals, which are resampled."""

    type: Literal["importance"]

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return importance(program, sampling, self.proposal_for(program, sampling))


class LaplaceMethod(NamedMethod):
    """The normal approximation at the mode, with the mode, the maximum-likelihood estimate and the delta method."""

    type: Literal["laplace"]
    scale: Literal["auto", "own", "unconstrained"] = "auto"
    """Where the posterior is taken as normal: on the parameters' `own` scale, or on `unconstrained` ones such as logs
    and logits. `auto` uses their own unless the approximation is poor there."""

    def check(self, program: Program) -> None:
        check_continuous(program)
        check_dense_size(program)

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return laplace(program, sampling, self.scale, interest.quantities)


class ViMethod(NamedMethod):
    """Variational inference: the closest normal on unconstrained scales."""

    type: Literal["vi"]
    family: Literal["mean_field", "full_rank"] | None = None
    """Whether the normal has independent coordinates, or a full covariance. By default, full for up to 100."""

    def check(self, program: Program) -> None:
        check_continuous(program)
        if self.family == "full_rank":
            check_dense_size(program)

    def run(self, program: Program, sampling: Sampling, interest: Interest) -> Run:
        return variational(program, sampling, self.family)


Method = Annotated[
    AutoMethod
    | ExactMethod
    | NutsMethod
    | MetropolisMethod
    | IndependenceMethod
    | GibbsMethod
    | ImportanceMethod
    | LaplaceMethod
    | ViMethod,
    Field(discriminator="type"),
]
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

    def named(posterior: SampledPosterior) -> Posterior:
        posterior.states = model.states
        return posterior

    if stored and stored.result["method"] != "exact":
        return lambda control, interest=ANYTHING: named(
            restore(model.program(), Sampling(seed(), control, limits=limits), stored.draws, stored.result)
        )
    if model.is_exact and is_exact(method):
        draws = method.draws or (DEFAULT_DRAWS if keeps_draws else None)
        return lambda control, interest=ANYTHING: model.solve(Simulation(seed, control, method.chains, draws, limits))
    if not isinstance(method, SimulatingMethod):
        raise InvalidInput("This model has no exact posterior. Leave `method` out to simulate it.", "method")
    program = model.program()
    if not program.parameters:
        raise InvalidInput("This model has no parameter to infer, so it can only be used in `compare`.", "model")
    method.check(program)
    sampling = Sampling(
        seed(), chains=method.chains, draws=method.draws or DEFAULT_DRAWS, warmup=method.warmup, limits=limits
    )
    sampling.room_for(program, sampling.draws)

    def fit(control: Control, interest: Interest = ANYTHING) -> Posterior:
        posterior = method.fit(program, sampling._replace(control=control), interest)
        if (found := posterior.diagnostics) and "elbo" in found:  # a bound on the evidence of the data as given
            posterior.diagnostics = {**found, "elbo": found["elbo"] + model.log_constant()}
        return named(posterior)

    return fit


def is_exact(method: Method | None) -> bool:
    """Whether an exact model is answered without simulating under this method."""
    return method is None or method.type in ("auto", "exact")
