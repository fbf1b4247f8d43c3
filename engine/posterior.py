"""The one idea of a posterior that every question is asked of, whether it is exact or made of draws."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.control import Control
from engine.diagnostics.summaries import list_names, summarise_draws
from engine.distributions.base import Distribution
from engine.draws import Draws, Variable
from engine.errors import Caveat, TooManyValues
from engine.limits import Limits
from engine.summary import Summary, SummarySettings

# Independent draws are cheap, so unless told how many, an exact posterior takes as many as fit this many values.
AFFORDABLE_VALUES = 200_000
FEWEST_DRAWS, MOST_DRAWS = 1_000, 25_000  # a chain
PRIOR_SEED_OFFSET = 2**53  # past any request's seed


class Simulation(NamedTuple):
    """How to draw from an exact posterior, should a question need draws."""

    seed: Callable[[], int]  # asked for only then, so that an answer without draws reports no seed
    control: Control = Control()
    chains: int = 4
    draws: int | None = None
    limits: Limits = Limits()

    def apart(self) -> Simulation:
        """The same settings, with random numbers independent of these and of any request's own."""
        return self._replace(seed=lambda: self.seed() + PRIOR_SEED_OFFSET)


class Contrast(NamedTuple):
    """A comparison of several elements, restated as one of a single number with a threshold."""

    distribution: Distribution
    threshold: float


class Posterior(ABC):
    """A question uses `marginal` where there is one, and `draws` where there is not."""

    method: str
    variables: tuple[Variable, ...]
    control: Control
    limits: Limits = Limits()
    warnings: list[Caveat]  # grows as questions are asked
    diagnostics: Mapping[str, Any] | None = None
    log_evidence: float | None = None
    independent: bool = False  # whether the draws are, so that their number is their effective number

    @property
    @abstractmethod
    def draws(self) -> Draws: ...

    @abstractmethod
    def rng(self, stream: int) -> np.random.Generator:
        """Random numbers that follow from the seed. Streams are independent; the posterior's own draws use 0."""

    @abstractmethod
    def summarise(self, settings: SummarySettings) -> dict[str, Summary]:
        """A summary of every element, by name."""

    def marginal(self, variable: Variable, index: int = 0) -> Distribution | None:
        """The exact distribution of one element; `index` counts the variable's elements in row-major order."""
        return None

    def contrast(self, variable: Variable, weights: Floats, bound: float) -> Contrast | None:
        """If known exactly, a number that compares with its threshold as `weights @ variable` does with `bound`."""
        return None

    def log_density_where(self, variable: Variable, weights: Floats, bounds: Floats) -> float | None:
        """If known exactly, that of `weights @ variable` at `bounds`, up to a constant that the prior shares."""
        return None

    def log_likelihood_ratio(self, variable: Variable, value: float) -> float | None:
        """The likelihood at `value` over the evidence, if `variable` is the model's only parameter.

        It equals the ratio of posterior to prior density, and also has a value at a bound, where that can be 0/0.
        """
        return None

    def prior(self) -> Posterior | None:
        """The same model before any data, or None if that is improper."""
        return None

    def leave_one_out(self) -> Floats | None:
        """Each observation's log predictive density given all the others, if that is known exactly."""
        return None

    def standard_error(self, terms: Floats) -> float:
        """Of the mean of one term for each draw; or, by (chain, draw), for each of some run of the draws."""
        if self.independent or not np.ptp(terms):
            return float(terms.std() / math.sqrt(terms.size))
        chains = terms.reshape(1, len(self.draws.values[0]), -1)
        summaries = summarise_draws(Draws((Variable("x", bounded=True),), chains), SummarySettings(), self.control)
        error = summaries.summaries["x"].get("mcse")
        return math.nan if error is None else error

    def details(self) -> dict[str, Any]:
        """What else a result reports: `prior` and `posterior` as hyperparameters, `map`, `mle` and the like."""
        return {}

    def summarise_draws(self, draws: Draws, settings: SummarySettings) -> dict[str, Summary]:
        """Summaries, with their Monte Carlo errors, of values computed from this posterior's draws."""
        found = summarise_draws(draws, settings, self.control)
        self.warnings.extend(found.warnings)
        return found.summaries

    def warn_of_missing_moments(self, exact: Mapping[str, Summary]) -> None:
        if heavy := [name for name, summary in exact.items() if summary["sd"] is None]:
            message = "the tail is so heavy that the sd, and the mean where null, do not exist. Use the median."
            self.warnings.append({"code": "missing-moment", "message": f"{list_names(heavy)}: {message}"})


class ExactPosterior(Posterior):
    """Known in closed form or by quadrature. It draws only when asked to, and then independently."""

    method = "exact"
    independent = True

    def __init__(self, variables: tuple[Variable, ...], simulation: Simulation) -> None:
        self.variables = variables
        self.simulation = simulation
        self.control, self.limits = simulation.control, simulation.limits
        self.warnings = []

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Joint draws of every element, of shape (element, size)."""

    def moments(self, variable: Variable, index: int) -> tuple[float | None, float | None]:
        """The mean and sd of an element that has no exact marginal."""
        raise NotImplementedError

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.simulation.seed(), stream])

    @cached_property
    def draws(self) -> Draws:
        _, control, chains, draws, limits = self.simulation
        elements = sum(variable.size for variable in self.variables)
        draws = draws or min(max(AFFORDABLE_VALUES // (elements * chains), FEWEST_DRAWS), MOST_DRAWS)
        check_stored_values(elements * chains * draws, limits)
        values, rng = np.empty((elements, chains * draws)), self.rng(0)
        chunk = max(AFFORDABLE_VALUES // elements, 1)
        for start in range(0, chains * draws, chunk):
            control.report(start / (chains * draws), "drawing")
            part = values[:, start : start + chunk]
            with np.errstate(all="ignore"):  # draws from a very wide prior overflow, and are reported as null
                part[:] = self.draw(rng, part.shape[1])
        return Draws(self.variables, values.reshape(elements, chains, draws))

    def summarise(self, settings: SummarySettings) -> dict[str, Summary]:
        summaries: dict[str, Summary] = {}
        simulated: dict[str, Summary] = {}
        for variable in self.variables:
            for index, name in enumerate(variable.element_names):
                if marginal := self.marginal(variable, index):
                    if index:
                        self.control.check()
                    summaries[name] = marginal.summary(settings)
                else:
                    simulated = simulated or self._summarise_simulated(settings)
                    summaries[name] = simulated[name]
        self.warn_of_missing_moments(summaries)
        return summaries

    def _summarise_simulated(self, settings: SummarySettings) -> dict[str, Summary]:
        elements = [(variable, index) for variable in self.variables for index in range(variable.size)]
        rows = [row for row, element in enumerate(elements) if self.marginal(*element) is None]
        names = [self.draws.element_names[row] for row in rows]
        draws = Draws(tuple(map(Variable, names)), self.draws.values[rows])
        # Whether the moments exist is known, so what the draws suggest of that is not passed on.
        summaries = summarise_draws(draws, settings, self.control).summaries
        for name, row in zip(names, rows, strict=True):
            summaries[name]["mean"], summaries[name]["sd"] = self.moments(*elements[row])
        return summaries


def check_stored_values(values: int, limits: Limits, field: str = "method") -> None:
    if values > limits.stored_values:
        raise TooManyValues(
            f"Draws × parameters comes to {values:,}, and the limit is {limits.stored_values:,}. Ask for fewer draws.",
            field,
        )


def find_element(variables: Sequence[Variable], name: str) -> tuple[Variable, int]:
    """The variable that holds the element called `name`, such as `p[A]`, and the element's index in it."""
    variable = next(v for v in variables if name == v.name or name.startswith(f"{v.name}["))
    return variable, variable.element_names.index(name)
