"""Replications in batches, for analyses that depend on the data through a few sufficient statistics.

A batch moves through the looks together, and replications leave it as they stop. Each batch has its own stream of
random numbers and only its tally is kept, so neither the answer nor the memory depends on how the work is spread.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.distributions.base import Distribution, Values
from engine.draws import Variable
from engine.errors import InvalidInput
from engine.families.sampling import Rng, Truth
from engine.language.expression import Expression
from engine.questions.calibrate.plan import Findings, Plan, Tally
from engine.questions.regions import OneElement, intervals
from engine.questions.studies.base import select, stand_in

BATCH = 25_000  # enough to bury the cost of a NumPy call, and few enough to stay in the cache
WORTH_PACKING = 0.95  # stopped replications are carried along until those that run fall below this share


class Region(NamedTuple):
    """Where a hypothesis about one number holds: its probability is `base` plus the signed CDF at each end."""

    variable: Variable
    ends: Floats
    signs: Floats
    base: float

    @classmethod
    def of(cls, condition: Expression, bounds: tuple[float, float]) -> Region | None:
        variable, *others = condition.inputs.values()
        pieces = None if others else intervals(OneElement(variable, stand_in(bounds)), condition)
        if pieces is None:
            return None
        ends, holds = pieces
        if len(holds) == 1:
            detail = f"This hypothesis is {'always' if holds[0] else 'never'} true, whatever the data. State a range."
            raise InvalidInput(detail, "stop_when", "hypothesis")
        return cls(variable, ends[1:-1], np.where(holds[:-1], 1.0, -1.0), float(holds[-1]))

    def probability(self, distribution: Distribution) -> Values:
        return self.base + sum(sign * distribution.cdf(end) for end, sign in zip(self.ends, self.signs, strict=True))


class BatchTrial(ABC):
    """A `state` holds the sufficient statistics of each replication, and has shape (statistic, replication)."""

    plan: Plan

    @abstractmethod
    def truths(self, rng: Rng, count: int) -> Truth: ...

    @abstractmethod
    def grow(self, rng: Rng, truth: Truth, state: Floats | None, n: int, more_n: int) -> Floats: ...

    @abstractmethod
    def verdicts(self, look: int, state: Floats) -> Integers:
        """As the stop rule's; 0 where the posterior is not yet proper."""

    @abstractmethod
    def judge(self, looks: Integers, state: Floats, truth: Truth) -> Findings:
        """Of replications that ended at these looks."""


def distinct(state: Floats) -> tuple[Floats, Integers]:
    """The different columns of one or two rows of counts, and where each column went."""
    keys, places = np.unique(state[0] if len(state) == 1 else state[0] + 1j * state[1], return_inverse=True)
    return np.array([keys.real, keys.imag][: len(state)]), places


def groups(looks: Integers) -> list[tuple[int, Integers]]:
    """Each look that occurs, and the replications that ended at it."""
    order = np.argsort(looks.astype(np.int16), kind="stable")
    counts = np.bincount(looks)
    return [(look, part) for look, part in enumerate(np.split(order, counts.cumsum()[:-1])) if len(part)]


def _run_batch(trial: BatchTrial, rng: Rng, count: int, report: Callable[[float], None]) -> Tally:
    plan, truth = trial.plan, trial.truths(rng, count)
    last = len(plan.sizes) - 1
    looks, verdicts = np.full(count, last), np.zeros(count, dtype=np.int64)
    members, is_running, member_truth, n = np.arange(count), np.ones(count, dtype=bool), truth, 0
    state = final = None
    for look in range(last + 1) if plan.stop else [last]:
        report(look / (last + 1))
        state = trial.grow(rng, member_truth, state, n, plan.sizes[look] - n)
        final, n = np.empty(state.shape) if final is None else final, plan.sizes[look]
        if not plan.stop:
            break
        found = trial.verdicts(look, state)
        stopping = ((found != 0) & is_running).nonzero()[0]
        stopped, is_running[stopping] = members[stopping], False
        looks[stopped], verdicts[stopped], final[:, stopped] = look, found[stopping], state[:, stopping]
        if np.count_nonzero(is_running) < WORTH_PACKING * len(members):
            going = is_running.nonzero()[0]
            members, is_running, state = members[going], is_running[going], state.take(going, axis=1)
            member_truth = select(member_truth, going)
            if not len(members):
                break
    assert final is not None and state is not None
    final[:, members[is_running]] = state[:, is_running]
    tally = Tally.empty(plan)
    tally.add(plan, truth, looks, verdicts, trial.judge(looks, final, truth))
    return tally


def run_batches(trial: BatchTrial, replications: int, seed: int, control: Control) -> Tally:
    batches, total = range(math.ceil(replications / BATCH)), Tally.empty(trial.plan)

    def run(batch: int) -> Tally:
        def report(share: float) -> None:
            """The first batch of a wave speaks for those that run beside it."""
            if batch == wave[0]:
                control.report((batch + share * len(wave)) / len(batches), "simulating")
            control.check()

        # Random numbers take most of the time, and SFC64 makes them a seventh quicker than the default.
        rng = np.random.Generator(np.random.SFC64([seed, batch]))
        with np.errstate(all="ignore"):  # improper posteriors at early looks give NaN, which stops nothing
            return _run_batch(trial, rng, min(BATCH, replications - batch * BATCH), report)

    waiting = batches
    while wave := waiting[: control.threads()]:
        waiting = waiting[len(wave) :]
        for tally in control.map(run, wave):
            total.merge(tally)
    return total
