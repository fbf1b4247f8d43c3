"""Random-walk Metropolis: with the caller's step on the parameters' own scale, or adapted on unconstrained ones.

The adapted walk learns the posterior's covariance (Haario, Saksman and Tamminen, 2001), but moves along one whitened
direction at a time. Each direction then has its own step to tune, which finds any scale in a few dozen sweeps.
"""

import numpy as np

from engine.arrays import Floats
from engine.draws import Draws
from engine.graph.tape import Tape
from engine.kernels import walks as kernel
from engine.language.laws import Dirichlet, Lkj
from engine.language.program import Program
from engine.samplers.own_scale import own_scale_target
from engine.samplers.pacing import Pacer, windows
from engine.samplers.propriety import ProprietyCheck
from engine.samplers.random_starts import own_values, starts, whole_coordinates
from engine.samplers.run import Run, Sampling
from engine.samplers.target import Target

DEFAULT_WARMUP = 1_000

_JOINT = -1.0  # in place of a gain: the kernel's textbook walk
_SWEEPS_PER_DRAW = 3  # which leaves a normal's draws nearly independent
_CYCLES_PER_DRAW = 2_000_000  # dearer draws take fewer sweeps
_MOST_DENSE = 100  # coordinates; a walk is too slow to learn the covariance of more
# Warm-up windows: each one's share, and the gain that steps are tuned with. The last keeps its directions.
_WINDOWS = ((0.04, 2.0), (0.04, 1.0), *[(0.05, 0.5)] * 4, *[(0.1, 0.2)] * 3, (0.15, 0.1), (0.2, 0.1), (0.07, 0.05))
_SPARE_WINDOWS = 40
_SHORTEST_WINDOW = 10  # from which to estimate a covariance


class _Walkers:
    def __init__(self, target: Target, sampling: Sampling, tape: Tape) -> None:
        self.target, self.sampling, self.rngs = target, sampling, sampling.rngs()
        self.workspaces = [tape.workspace() for _ in self.rngs]
        self.points = np.empty((sampling.chains, target.size))
        self.steps = np.ones_like(self.points)
        self.directions = np.empty((0, 0))  # with none, the coordinates themselves
        self.is_whole = whole_coordinates(target)

    def advance(self, chain: int, gain: float, sweeps: int, points: Floats, reports: Floats) -> None:
        state = self.points[chain], self.steps[chain], self.directions, self.is_whole
        kernel.walk(self.workspaces[chain].address, *state, gain, sweeps, self.rngs[chain], points, reports)

    def window(self, pacer: Pacer, length: int, gain: float, sweeps: int, kept: int) -> tuple[Floats, Floats]:
        """Warm up. Returns the first `kept` coordinates of each draw, and its log density, by (chain, draw, …)."""
        seen, reports = np.empty((len(self.rngs), length, kept)), np.empty((len(self.rngs), length, 2))

        def advance(chain: int, part: slice, sweeps: int) -> None:
            points = np.empty((part.stop - part.start, self.target.size))
            self.advance(chain, gain, sweeps, points, reports[chain, part])
            seen[chain, part] = points[:, :kept]

        pacer.run(advance, length, sweeps, "warm-up")
        return seen, reports[..., kernel.LOG_DENSITY]

    def sample(self, pacer: Pacer, gain: float, sweeps: int, warmup: int) -> Run:
        program, length = self.target.program, self.sampling.draws
        values, reports = self.sampling.room_for(program, length), np.empty((len(self.rngs), length, 2))

        def advance(chain: int, part: slice, sweeps: int) -> None:
            points = np.empty((part.stop - part.start, self.target.size))
            self.advance(chain, gain, sweeps, points, reports[chain, part])
            self.target.report(points, values[:, chain, part])

        pacer.run(advance, length, sweeps, "sampling")
        statistics = {"lp": reports[..., kernel.LOG_DENSITY], "acceptance_rate": reports[..., kernel.ACCEPTANCE]}
        diagnostics = {"warmup": warmup, "thin": sweeps, "acceptance_rate": float(statistics["acceptance_rate"].mean())}
        return Run("metropolis", Draws(tuple(program.reported), values, statistics), diagnostics)


def fixed_walk(program: Program, sampling: Sampling, proposal_sd: float, thin: int | None) -> Run:
    """A simplex or a correlation matrix, which no such step could stay on, moves on unconstrained coordinates."""
    transformed = {parameter.name for parameter in program.parameters if isinstance(parameter.law, Dirichlet | Lkj)}
    target, plain = own_scale_target(program, transformed), Target(program, standardise=False)
    tape, density = Tape(target.position, target.log_density), Tape(plain.position, plain.log_density).workspace()
    walkers = _Walkers(target, sampling, tape)
    for point, free in zip(walkers.points, starts(plain, density, walkers.rngs), strict=True):
        for name, values in own_values(plain, free).items():
            point[target.coordinates[name]] = free[plain.coordinates[name]] if name in transformed else values
    walkers.steps[:] = proposal_sd
    warmup, sweeps = DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup, thin or 1
    pacer = Pacer(sampling, tape.cycles + 40 * target.size, target.size)
    pacer.plan((warmup + sampling.draws) * sweeps)
    walkers.window(pacer, warmup, _JOINT, sweeps, kept=0)
    return walkers.sample(pacer, _JOINT, sweeps, warmup)


def adapted_walk(program: Program, sampling: Sampling, thin: int | None) -> Run:
    target = Target(program, standardise=False)
    tape = Tape(target.position, target.log_density)
    walkers = _Walkers(target, sampling, tape)
    walkers.points[:] = starts(target, walkers.workspaces[0], walkers.rngs)
    cycles = target.size * (tape.cycles + 100)
    sweeps = thin or min(max(_CYCLES_PER_DRAW // cycles, 1), _SWEEPS_PER_DRAW)
    pacer = Pacer(sampling, cycles, target.size)
    warmup = _warm_up(walkers, pacer, sweeps)
    run = walkers.sample(pacer, 0.0, sweeps, warmup)
    ProprietyCheck(target, walkers.workspaces[0]).probe(walkers.points[0], walkers.points.std(axis=0) + 1e-2)
    return run


def _warm_up(walkers: _Walkers, pacer: Pacer, sweeps: int) -> int:
    """Returns its length. Unless that was given, a window is repeated while the chains are still on their way."""
    sampling, size = walkers.sampling, walkers.target.size
    planned = DEFAULT_WARMUP if sampling.warmup is None else sampling.warmup
    spare = _SPARE_WINDOWS if sampling.warmup is None else 0
    pacer.plan((planned + sampling.draws) * sweeps)
    is_dense, total = 1 < size <= _MOST_DENSE, 0
    for number, (length, gain) in enumerate(windows(planned, _WINDOWS)):
        learns = is_dense and 0 < number < len(_WINDOWS) - 1 and length >= _SHORTEST_WINDOW
        while length:
            seen, log_densities = walkers.window(pacer, length, gain, sweeps, size if learns else 0)
            total += length
            if learns:
                _fit_directions(walkers, seen, sweeps)
            if number == 0 or not spare or not _is_climbing(log_densities, size):
                break
            spare -= 1
    return total


def _is_climbing(log_densities: Floats, size: int) -> bool:
    first, second = (half.mean(axis=1) for half in np.array_split(log_densities, 2, axis=1))
    return bool((second - first).max() > 2 * (np.sqrt(size / 2) + 1))  # twice a normal's sd, with a margin


def _fit_directions(walkers: _Walkers, seen: Floats, sweeps: int) -> None:
    """Turn the directions by the covariance of the draws along them, shrunk so that noise turns them little."""
    moving = np.flatnonzero(walkers.is_whole == 0)
    block = np.ix_(moving, moving)
    directions = walkers.directions if len(walkers.directions) else np.eye(walkers.target.size)
    # About each chain's own mean, so that chains on different peaks still get directions that suit one.
    deviations = (seen - seen.mean(axis=1, keepdims=True)).reshape(-1, seen.shape[2])[:, moving]
    with np.errstate(all="ignore"):
        try:
            along = np.linalg.solve(directions[block].T, deviations.T)
            covariance = along @ along.T / along.shape[1]
            shrinking = len(moving) / (len(moving) + len(deviations) * min(sweeps / _SWEEPS_PER_DRAW, 1))
            factor = np.linalg.cholesky((1 - shrinking) * covariance + shrinking * np.diag(np.diag(covariance)))
        except np.linalg.LinAlgError:  # some direction has not moved yet
            return
        turned = factor.T @ directions[block]
    if np.isfinite(turned).all():
        directions[block] = turned
        walkers.directions, walkers.steps[:, moving] = directions, kernel.BEST_STEP
