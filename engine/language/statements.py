"""Checks a model's statements as a whole, and puts each after those that it uses."""

import ast
import graphlib
import heapq
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from engine.errors import InvalidInput
from engine.language.scope import unknown
from engine.language.syntax import Statement, names_in, parse_statement
from engine.limits import Limits

_LONGEST_QUOTE = 200


@contextmanager
def blamed_on(number: int, text: str) -> Iterator[None]:
    """Name the statement in any refusal raised in the block."""
    try:
        yield
    except InvalidInput as error:
        quoted = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"
        detail = f'In statement {number}, "{quoted}": {error.detail}'
        raise InvalidInput(detail if detail[-1] in "?." else f"{detail}.", "statements", number) from None
    except RecursionError:
        raise InvalidInput(f"Statement {number} is nested too deeply.", "statements", number) from None


def read_statements(texts: Sequence[str], observed: Sequence[str], limits: Limits) -> dict[int, Statement]:
    """By their numbers, in an order in which they can be compiled."""
    if len(texts) > limits.statements:
        raise InvalidInput(
            f"There are {len(texts):,} statements, and the limit is {limits.statements:,}.", "statements"
        )
    statements: dict[int, Statement] = {}
    definitions: dict[str, int] = {}
    for number, text in enumerate(texts):
        if not text.strip() or text.lstrip().startswith("#"):
            continue
        with blamed_on(number, text):
            statement = statements[number] = parse_statement(text, limits.expression_depth)
            if statement.kind != "+=" and definitions.setdefault(statement.name, number) != number:
                raise InvalidInput(f"`{statement.name}` is already defined by statement {definitions[statement.name]}")
            if statement.kind == "=" and statement.name in observed:
                raise InvalidInput(f"`{statement.name}` is observed, so it needs a `~`")
    for position, name in enumerate(observed):
        if name not in definitions:
            hint = unknown("name", name, definitions).detail
            raise InvalidInput(f"No statement gives this a distribution: {hint}", "observed", position)
    return _in_order(statements, {name: number for name, number in definitions.items() if name not in observed})


def _in_order(statements: dict[int, Statement], definitions: dict[str, int]) -> dict[int, Statement]:
    needs = {n: [definitions[name] for name in s.names_used if name in definitions] for n, s in statements.items()}
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        first = min(error.args[1])
        with blamed_on(first, statements[first].text):
            raise InvalidInput(f"`{statements[first].name}` depends on itself") from None
    ordered: dict[int, Statement] = {}
    ready: list[int] = []
    while sorter.is_active():
        for number in sorter.get_ready():
            heapq.heappush(ready, number)
        number = heapq.heappop(ready)  # as written, wherever that is possible
        ordered[number] = statements[number]
        sorter.done(number)
    return ordered


def without_data(statements: dict[int, Statement], observed: Sequence[str]) -> dict[int, Statement]:
    """Leave out the observations, and the derived values that only feed them columns."""
    feeding = set(observed)
    for statement in reversed(statements.values()):
        if statement.name in feeding and (statement.kind == "=" or statement.name in observed):
            feeding |= statement.names_used
    known, kept = {"pi", "inf"}, {}
    for number, statement in statements.items():
        needs_data = statement.kind == "=" and statement.name in feeding and not statement.names_used <= known
        if not needs_data and statement.name not in observed:
            known.add(statement.name)
            kept[number] = statement
    return kept


def column_names(statements: Sequence[Statement], observed: Sequence[str]) -> tuple[set[str], set[str]]:
    """The names that can only be columns, and those that may be either a column or a label."""
    defined = {statement.name for statement in statements} - set(observed)
    declared = {name for statement in statements for index in statement.index for name in names_in(index)}
    used = {name for statement in statements for name in statement.names_used}
    indices = {
        node.slice.id
        for statement in statements
        for node in ast.walk(statement.right)
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Name)
    }
    return ((used - indices) | declared | set(observed)) - defined, indices - defined
