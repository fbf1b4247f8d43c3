"""Reads the right of a `~`: a distribution's name, its arguments, and the options that go with them."""

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.errors import InvalidInput
from engine.language.distributions import DISTRIBUTIONS
from engine.language.laws import Categorical, Dirichlet, Law, Lkj, Mixture, MultivariateNormal, Scalar, Truncated
from engine.language.scope import Scope, unknown
from engine.language.values import Value

_OPTIONS = ("lower", "upper", "ordered", "censored")
_OF_VECTORS: dict[str, tuple[Callable[..., Law], tuple[str, ...]]] = {
    "categorical": (Categorical, ("p",)),
    "dirichlet": (Dirichlet, ("alpha",)),
    "mvnormal": (MultivariateNormal, ("mean", "covariance")),
    "lkj": (Lkj, ("eta",)),
}
ARGUMENTS: dict[str, Sequence[str]] = {
    **{name: tuple(row.arguments) for name, row in DISTRIBUTIONS.items()},
    **{name: arguments for name, (_, arguments) in _OF_VECTORS.items()},
    "mixture": ("weights", "components"),
}


class Call(NamedTuple):
    law: Law
    ordered: bool
    censored: Value | None


def read_call(tree: ast.expr, scope: Scope) -> Call:
    if not (isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name)):
        raise InvalidInput("a distribution is expected, such as `normal(0, 1)`")
    name = tree.func.id
    if name not in ARGUMENTS:
        raise unknown("distribution", name, ARGUMENTS)
    arguments, options = _bind(name, tree)

    law: Law
    if name == "mixture":
        law = Mixture(scope.lower(arguments["weights"]), _components(arguments["components"], scope))
    elif name in _OF_VECTORS:
        law = _OF_VECTORS[name][0](*map(scope.lower, arguments.values()))
    else:
        law = Scalar(name, {key: scope.lower(argument) for key, argument in arguments.items()})

    lower, upper = (
        _end(options.get(key), scope, infinity) for key, infinity in (("lower", -np.inf), ("upper", np.inf))
    )
    if lower or upper:
        law = Truncated(law, lower, upper)
    ordered = "ordered" in options and bool(scope.whole_number(options["ordered"], "`ordered`"))
    return Call(law, ordered, scope.lower(options["censored"]) if "censored" in options else None)


def _bind(name: str, call: ast.Call) -> tuple[dict[str, ast.expr], dict[str, ast.expr]]:
    expected = ARGUMENTS[name]
    given, options = dict(zip(expected, call.args, strict=False)), {}
    for keyword in call.keywords:
        key = keyword.arg or "**"
        if key in expected and key not in given:
            given[key] = keyword.value
        elif key in _OPTIONS:
            options[key] = keyword.value
        elif key not in expected:
            fault = unknown("argument", key, [*expected, *_OPTIONS]).detail
            raise InvalidInput(f"`{name}` is written `{name}({', '.join(expected)})`: {fault}")
    if len(given) != len(expected) or len(call.args) + len(call.keywords) != len(given) + len(options):
        raise InvalidInput(f"`{name}` is written `{name}({', '.join(expected)})`")
    return {key: given[key] for key in expected}, options


def _components(tree: ast.expr, scope: Scope) -> list[Law]:
    if not isinstance(tree, ast.List):
        raise InvalidInput("the components of `mixture` are a list, such as `[normal(a, 1), normal(b, 1)]`")
    calls = [read_call(item, scope) for item in tree.elts]
    if any(call.ordered or call.censored for call in calls):
        raise InvalidInput("`ordered` and `censored` go on the mixture, not on a component")
    return [call.law for call in calls]


def _end(tree: ast.expr | None, scope: Scope, infinity: float) -> Value | None:
    value = scope.lower(tree) if tree else None
    if value and value.numbers is not None:
        if (value.numbers == infinity).all():
            return None
        if not np.isfinite(value.numbers).all():
            raise InvalidInput("`lower` and `upper` must be finite numbers")
    return value
