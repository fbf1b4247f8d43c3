"""The Metropolis–Hastings step for a caller's own proposal, whose draws are written as graphs of simple noise."""

from collections.abc import Callable, Sequence

from engine.errors import InvalidInput
from engine.graph import build
from engine.graph.build import add, divide, exp, less, log, multiply, negate, subtract, where
from engine.graph.nodes import Node
from engine.graph.rewrites import optimise
from engine.language import matrices, ranges
from engine.language.distributions import log_one_minus_exp
from engine.language.functions import floor
from engine.language.laws import Categorical, Dirichlet, Law, Mixture, MultivariateNormal, Scalar, Truncated, add_values
from engine.language.values import Value, pick_last, stretch, transpose
from engine.samplers.gibbs.conjugate import draw_dirichlet
from engine.samplers.gibbs.moves import Tally
from engine.samplers.gibbs.sweep import Sweep
from engine.samplers.proposals import Proposed

_REDRAWS = 100  # of a truncated proposal; the Hastings ratio allows for the chance that all of them miss


def _exponential(sweep: Sweep, size: int) -> Node:
    return negate(log(sweep.uniform(size)))


def _cauchy(sweep: Sweep, size: int) -> Node:
    return divide(sweep.normal(size), sweep.normal(size))


def _student_t(sweep: Sweep, size: int, df: Node) -> Node:
    half = multiply(0.5, df)
    return multiply(sweep.normal(size), exp(multiply(0.5, subtract(log(half), sweep.log_gamma(half, size)))))


def _placed(standard: Callable[..., Node]) -> Callable[..., Node]:
    """From the standard form's draw, for arguments that are any shapes, then a location and a scale."""
    return lambda sweep, size, *given: add(given[-2], multiply(given[-1], standard(sweep, size, *given[:-2])))


# Each takes the sweep, the size, and the distribution's arguments.
_DRAWS: dict[str, Callable[..., Node]] = {
    "normal": _placed(Sweep.normal),
    "student_t": _placed(_student_t),
    "cauchy": _placed(_cauchy),
    "laplace": _placed(lambda s, n: subtract(_exponential(s, n), _exponential(s, n))),
    "logistic": _placed(lambda s, n: log(divide(_exponential(s, n), _exponential(s, n)))),
    "half_normal": lambda s, n, sd: multiply(sd, build.absolute(s.normal(n))),
    "half_cauchy": lambda s, n, scale: multiply(scale, build.absolute(_cauchy(s, n))),
    "lognormal": lambda s, n, location, scale: exp(add(location, multiply(scale, s.normal(n)))),
    "exponential": lambda s, n, rate: divide(_exponential(s, n), rate),
    "gamma": lambda s, n, shape, rate: divide(exp(s.log_gamma(shape, n)), rate),
    "inverse_gamma": lambda s, n, shape, scale: divide(scale, exp(s.log_gamma(shape, n))),
    "weibull": lambda s, n, shape, scale: multiply(scale, exp(divide(log(_exponential(s, n)), shape))),
    "pareto": lambda s, n, shape, scale: multiply(scale, exp(divide(_exponential(s, n), shape))),
    "beta": lambda s, n, alpha, beta: build.inv_logit(subtract(s.log_gamma(alpha, n), s.log_gamma(beta, n))),
    "uniform": lambda s, n, lower, upper: add(lower, multiply(subtract(upper, lower), s.uniform(n))),
    "bernoulli": lambda s, n, p: less(s.uniform(n), p),
    "geometric": lambda s, n, p: floor(divide(log(s.uniform(n)), build.log1p(negate(p)))),
    "discrete_uniform": lambda s, n, lower, upper: add(
        lower, floor(multiply(add(subtract(upper, lower), 1.0), s.uniform(n)))
    ),
    "poisson": lambda s, n, rate: s.poisson(rate, n),
}


def _pick(sweep: Sweep, weights: Value, like: Value) -> Node:
    rest, picked = sweep.uniform(like.node.size), build.ZERO
    for k in range(weights.shape[-1] - 1):
        rest = subtract(rest, stretch(pick_last(weights, k), like.axes))
        picked = add(picked, less(0.0, rest))
    return picked


def _draw(sweep: Sweep, law: Law, like: Value) -> Node:
    size = like.node.size
    if isinstance(law, Scalar) and law.name in _DRAWS:
        return _DRAWS[law.name](sweep, size, *(stretch(value, like.axes) for value in law.arguments.values()))
    if isinstance(law, Dirichlet):
        return draw_dirichlet(sweep, stretch(law.alpha, like.axes), like.axes)
    if isinstance(law, MultivariateNormal):
        spread = matrices.product(Value(sweep.normal(size), like.axes), transpose(law.factor))
        return add(stretch(law.mean, like.axes), spread.node)
    if isinstance(law, Categorical):
        return _pick(sweep, law.p, like)
    if isinstance(law, Mixture):
        picked = _pick(sweep, law.weights, like)
        draws = [_draw(sweep, component, like) for component in law.components]
        return build.add_all(where(build.equal(picked, k), each, 0.0) for k, each in enumerate(draws))
    kind = f"a truncated `{law.name}` inside a mixture" if isinstance(law, Truncated) else f"`{law.name}`"
    raise InvalidInput(f"`metropolis` cannot propose from {kind}.")


def _propose(sweep: Sweep, law: Law, like: Value) -> tuple[Node, Node]:
    """The proposed values, and their log density as a graph of the current values and of a slot that holds them."""
    slot = sweep.slot(like.node.size)
    held = Value(slot, like.axes, like.whole)
    if not isinstance(law, Truncated):
        sweep.step({slot: _draw(sweep, law, like)})
        return slot, build.total((law.log_density if law.event_axes else law.log_density_anywhere)(held).node)
    # Draw from the whole law until each element falls between the ends.
    turn, drawn = sweep.slot(), _draw(sweep, law.law, like)
    following = where(multiply(less(0.0, turn), _is_within(law, held)), slot, drawn)
    missing = build.total(build.equal(_is_within(law, Value(following, like.axes)), 0.0))
    goes_on = multiply(less(0.0, missing), less(turn, _REDRAWS - 1))
    sweep.step({slot: following, turn: where(goes_on, add(turn, 1.0), 0.0)}, again=turn, times=2)
    all_miss = multiply(_REDRAWS, log_one_minus_exp(build.minimum(law.log_mass.node, 0.0)))
    some_hit = Value(log_one_minus_exp(all_miss), law.log_mass.axes)
    return slot, build.total(add_values(law.log_density_anywhere(held), some_hit).node)


def _is_within(law: Law, value: Value) -> Node:
    return build.expand(ranges.all_hold(ranges.conditions(value, law.bounds)).node, value.node.size)


def check_can_draw(proposal: Sequence[Proposed]) -> None:
    sweep = Sweep([])
    add_hastings_step(sweep, Tally(sweep), proposal, build.ZERO)


def add_hastings_step(sweep: Sweep, tally: Tally, proposal: Sequence[Proposed], log_density: Node) -> None:
    """Propose all the named parameters from their current values, and accept or reject them together."""
    proposed: dict[Node, Node] = {}
    forwards = build.ZERO
    for parameter, law, _, statement in proposal:
        try:
            proposed[parameter.value.node], log_proposal = _propose(sweep, law, parameter.value)
        except InvalidInput as error:
            raise InvalidInput(error.detail, "proposal", statement) from None
        forwards = add(forwards, log_proposal)
    here = add(optimise(log_density), forwards)
    [there] = build.substitute([here], proposed | {slot: x for x, slot in proposed.items()})
    accepts, _, counts = tally.decide(subtract(there, here))
    sweep.step(counts | {x: where(accepts, slot, x) for x, slot in proposed.items()})
