"""The columns that statements read, with those that are made from others: `site:room` and `log(y)`."""

import ast
import json
import re
from collections.abc import Set

import numpy as np

from engine.errors import InvalidInput
from engine.language.scope import Scope
from engine.language.syntax import names_in, parse_expression, quote
from engine.table import Column, Labels, Table, select_columns


def read_columns(
    table: Table,
    names: Set[str],
    optional: Set[str] = frozenset(),
    observed: Set[str] = frozenset(),
    drop_missing: bool = False,
) -> Table:
    """As `select_columns`. A name that is no column's may join columns with colons or, if observed, compute one."""
    absent = sorted(names - table.columns.keys())
    crossed = {name: parts for name in absent if ":" in name and (parts := _parts(name, table))}
    computed = {name: _computation(name, table) for name in absent if name in observed and set(name) & set("(=<>")}
    sources = set[str]().union(*crossed.values(), *map(names_in, computed.values()))
    used = select_columns(table, names | sources, optional, drop_missing)
    if not sources:
        return used
    scope = Scope(table=used)
    made: dict[str, Column] = {name: _crossed(list(map(scope.labels, parts))) for name, parts in crossed.items()}
    for name, tree in computed.items():
        value = scope.lower(tree)
        if value.numbers is None or not value.along_rows:
            raise InvalidInput(f"`{name}` must give a value for each row.")
        made[name] = value.numbers
    return Table({**used.columns, **made})


def _computation(name: str, table: Table) -> ast.expr:
    """A name cannot hold backticks, so those that its columns need are put back."""
    awkward = sorted((column for column in table.columns if column in name and quote(column) != column), key=len)
    columns = "|".join(map(re.escape, reversed(awkward))) or "(?!)"
    return parse_expression(re.sub(rf'"[^"]*"|(?<!\w)({columns})(?!\w)', lambda m: quote(m[1]) if m[1] else m[0], name))


def _parts(name: str, table: Table) -> list[str] | None:
    """The columns whose names, which may have colons of their own, join to make this one."""
    parts, rest = [], name + ":"
    while rest:
        part = max((column for column in table.columns if rest.startswith(column + ":")), key=len, default=None)
        if part is None:
            return None
        parts.append(part)
        rest = rest[len(part) + 1 :]
    return parts


def _crossed(columns: list[Labels]) -> Labels:
    """A label, such as `north:3`, for each combination that occurs."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        _, examples, codes = np.unique(codes * len(column.names) + column.codes, return_index=True, return_inverse=True)
    parts = ([_unambiguous(column.names[code]) for code in column.codes[examples].tolist()] for column in columns)
    return Labels(codes, tuple(map(":".join, zip(*parts, strict=True))))


def _unambiguous(label: str) -> str:
    return json.dumps(label, ensure_ascii=False) if ":" in label or label.startswith('"') else label
