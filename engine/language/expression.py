"""Expressions of a posterior's variables: quantities, hypotheses, losses and integrands."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.arrays import Floats
from engine.draws import Variable
from engine.graph import build
from engine.graph.evaluate import evaluate
from engine.graph.nodes import Domain, Node, in_order
from engine.kernels.opcodes import Op
from engine.language.scope import Scope
from engine.language.syntax import parse_expression
from engine.language.values import Value


@dataclass(frozen=True)
class Expression:
    syntax: ast.expr
    value: Value
    inputs: Mapping[Node, Variable]  # those that it uses

    def __call__(self, values: Mapping[str, Floats]) -> Floats:
        """Each value has shape (*variable.shape, batch), and so has the result. A batch of one is repeated."""
        given = {node: np.asarray(values[v.name], dtype=float).reshape(v.size, -1) for node, v in self.inputs.items()}
        batch = max((np.shape(each)[-1] for each in values.values() if np.ndim(each)), default=1)
        result = evaluate([self.value.node], given)[0]
        if result.shape[1] == 1:
            result = np.repeat(result, batch, axis=1)
        return result.reshape(*self.value.shape, -1)

    def variable(self, name: str) -> Variable:
        return Variable(name, self.value.axes, self.value.whole, self.value.node.domain is Domain.UNIT)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.inputs.values()]

    @cached_property
    def elements(self) -> list[str]:
        """The names of the single elements that it reads."""
        read: dict[Node, set[int]] = {node: set() for node in self.inputs}
        if self.value.node in read:
            read[self.value.node].update(range(self.value.node.size))
        for node in in_order([self.value.node]):
            for child in read.keys() & node.inputs:
                read[child].update(node.inputs[1].value.tolist() if node.op is Op.GATHER else range(child.size))
        names = {node: variable.element_names for node, variable in self.inputs.items()}
        return [names[node][position] for node, positions in read.items() for position in sorted(positions)]


def compile_expression(text: str | ast.expr, variables: Sequence[Variable]) -> Expression:
    syntax = parse_expression(text) if isinstance(text, str) else text
    leaves = {build.placeholder(variable.name, variable.size): variable for variable in variables}
    value = Scope({v.name: Value(node, v.axes, v.discrete) for node, v in leaves.items()}).lower(syntax)
    used = set(in_order([value.node]))
    return Expression(syntax, value, {node: variable for node, variable in leaves.items() if node in used})
