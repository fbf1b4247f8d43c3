"""The analysis that is put on trial, and the tally of how it did."""

import ast
import copy
import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.arrays import Floats, Integers
from engine.distributions.base import Values
from engine.families.sampling import Truth
from engine.language.expression import Expression, compile_expression

Flags = NDArray[np.bool_]
Side = Literal["both", "lower", "upper"]


class StopRule(NamedTuple):
    """Stop once `condition` has this probability; if `two_sided`, also once its opposite has."""

    condition: Expression
    probability: float
    two_sided: bool = False

    def verdicts(self, chance: Values) -> Values:
        """1 to conclude the condition, −1 its opposite, and 0 to go on."""
        return 1 * (chance >= self.probability) - 1 * (self.two_sided & (chance <= 1 - self.probability))

    def are_wrong(self, verdicts: Integers, truth: Truth) -> Flags:
        """A truth on the boundary supports neither strict claim: with no difference, either winner is a false one."""
        closed = copy.deepcopy(self.condition.syntax)
        for node in ast.walk(closed):
            if isinstance(node, ast.Compare):
                node.ops = [{ast.Lt: ast.LtE, ast.Gt: ast.GtE}.get(type(sign), type(sign))() for sign in node.ops]
        holds = self.condition(truth) != 0
        nearly_holds = holds | (compile_expression(closed, list(self.condition.inputs.values()))(truth) != 0)
        return np.where(verdicts > 0, ~holds, (verdicts < 0) & nearly_holds)


class Plan(NamedTuple):
    sizes: tuple[int, ...]  # at which the data are looked at, rising
    target: Expression
    level: float
    side: Side
    stop: StopRule | None

    @property
    def tails(self) -> tuple[float, float]:
        """The probabilities that the interval leaves out below and above."""
        out = 1 - self.level
        return {"both": (out / 2, out / 2), "lower": (out, 0.0), "upper": (0.0, out)}[self.side]


class Findings(NamedTuple):
    """Of the final analysis in each of several replications. `errors` and `widths` may be of a fair share of them."""

    covered: Flags
    errors: Floats  # the posterior mean less the truth; NaN if there is no mean
    widths: Floats


class Measured(NamedTuple):
    value: float
    error: float


@dataclass
class Average:
    """Takes values a batch at a time, and keeps none of them."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0

    def add(self, values: Floats) -> None:
        if len(values):
            with np.errstate(all="ignore"):
                mean = float(values.mean())
                self.merge(Average(len(values), mean, float(np.square(values - mean).sum())))

    def merge(self, other: Average) -> None:
        if other.count:
            gap, share = other.mean - self.mean, other.count / (self.count + other.count)
            self.mean += gap * share
            self.squares += other.squares + gap * gap * self.count * share
            self.count += other.count

    def measured(self) -> Measured:
        if self.count < 2:
            return Measured(self.mean if self.count else math.nan, math.nan)
        return Measured(self.mean, math.sqrt(self.squares / (self.count - 1) / self.count))


def proportion(hits: int, count: int) -> Measured:
    """The error is that of Laplace's rule, so that no hits at all do not pass for certainty."""
    smoothed = (hits + 1) / (count + 2)
    return Measured(hits / count, math.sqrt(smoothed * (1 - smoothed) / count))


@dataclass
class Tally:
    stops: Integers  # at each look
    covered: int = 0
    wrong: int = 0
    bias: Average = field(default_factory=Average)
    width: Average = field(default_factory=Average)
    size: Average = field(default_factory=Average)

    @classmethod
    def empty(cls, plan: Plan) -> Tally:
        return cls(np.zeros(len(plan.sizes), dtype=np.int64))

    def add(self, plan: Plan, truth: Truth, looks: Integers, verdicts: Integers, findings: Findings) -> None:
        """Replications that ended at these looks, with these verdicts."""
        self.stops += np.bincount(looks[verdicts != 0], minlength=len(self.stops))
        self.covered += int(findings.covered.sum())
        self.wrong += int(plan.stop.are_wrong(verdicts, truth).sum()) if plan.stop else 0
        self.bias.add(findings.errors)
        self.width.add(findings.widths)
        self.size.add(np.array(plan.sizes, dtype=float)[looks])

    def merge(self, other: Tally) -> None:
        self.stops += other.stops
        self.covered += other.covered
        self.wrong += other.wrong
        self.bias.merge(other.bias)
        self.width.merge(other.width)
        self.size.merge(other.size)

    def measures(self, plan: Plan) -> dict[str, Measured]:
        count = self.size.count
        return {
            "coverage": proportion(self.covered, count),
            "bias": self.bias.measured(),
            "width": self.width.measured() if plan.side == "both" else Measured(math.nan, math.nan),
            "stop_probability": proportion(int(self.stops.sum()), count) if plan.stop else Measured(0.0, 0.0),
            "wrong_stop_probability": proportion(self.wrong, count) if plan.stop else Measured(0.0, 0.0),
            "mean_size": self.size.measured(),
        }
