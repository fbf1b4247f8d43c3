"""Finds the size, or the stopping threshold, at which a calibration meets a goal."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from scipy import special

from engine.control import Control, Progress
from engine.errors import InvalidInput
from engine.questions.calibrate.plan import Plan, Tally

Run = Callable[[Plan, Control], Tally]

SIZE_PRECISION = 0.005  # well inside what the Monte Carlo error of any usual run can tell apart
LOG_ODDS_PRECISION = 0.01
LOG_ODDS_RANGE = (0.001, 14.0)  # thresholds from just over a half to 1 − 1e-6
USUAL_RUNS = 14  # for reporting progress only


class Goal(NamedTuple):
    vary: Literal["size", "probability"]
    measure: str  # a stop probability must be at least `value`, and anything else at most
    value: float

    def is_met(self, plan: Plan, tally: Tally) -> bool:
        found = tally.measures(plan)[self.measure].value
        return found >= self.value if self.measure == "stop_probability" else found <= self.value


def solve(plan: Plan, goal: Goal, run: Run, largest_size: int, control: Control) -> tuple[Plan, Tally]:
    """The smallest size that meets the goal, or the threshold that only just does, with its tally."""
    runs, best = 0, None

    def meets(trial: Plan) -> bool:
        nonlocal runs, best
        done, runs = runs, runs + 1

        def report(progress: Progress) -> None:
            share = (done + progress.fraction) / max(USUAL_RUNS, done + 2)
            control.on_progress(Progress(share, f"searching for the {goal.vary}"))

        tally = run(trial, replace(control, on_progress=report))
        if is_met := goal.is_met(trial, tally):
            best = trial, tally
        return is_met

    if goal.vary == "size":
        _search_sizes(plan, meets, largest_size)
    else:
        _search_thresholds(plan, meets, lowest=goal.measure != "stop_probability")
    if best is None:
        tried = f"size up to {largest_size:,}" if goal.vary == "size" else "threshold above a half"
        raise InvalidInput(f"No {tried} gives this `{goal.measure}` under this truth.", "solve_for", goal.measure)
    return best


def _search_sizes(plan: Plan, meets: Callable[[Plan], bool], largest: int) -> None:
    def scaled(size: int) -> Plan:
        """Each look keeps its share of the whole."""
        return plan._replace(sizes=tuple(sorted({-(-look * size // plan.sizes[-1]) for look in plan.sizes})))

    too_small, enough = 1, plan.sizes[-1]
    while not meets(scaled(enough)):
        if enough >= largest:
            return
        too_small, enough = enough, min(4 * enough, largest)
    while enough - too_small > max(1, SIZE_PRECISION * enough):
        # Downwards by halves, since tiny samples are slow to judge and a strong prior can pass on its own.
        middle = max(round(math.sqrt(too_small * enough)), enough // 2, too_small + 1)
        too_small, enough = (too_small, middle) if meets(scaled(middle)) else (middle, enough)


def _search_thresholds(plan: Plan, meets: Callable[[Plan], bool], lowest: bool) -> None:
    assert plan.stop
    stop = plan.stop
    fails, passes = LOG_ODDS_RANGE if lowest else LOG_ODDS_RANGE[::-1]
    while abs(passes - fails) > LOG_ODDS_PRECISION:
        middle = (passes + fails) / 2
        trial = plan._replace(stop=stop._replace(probability=float(special.expit(middle))))
        fails, passes = (fails, middle) if meets(trial) else (middle, passes)
