"""A formula's terms on a table: which columns of the design each one makes, and their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from engine.arrays import Floats, Integers
from engine.errors import InvalidInput
from engine.language.columns import read_columns
from engine.language.scope import Scope
from engine.language.syntax import parse_expression
from engine.regression.formula import Factor, Term
from engine.table import Labels

LARGEST_VALUE = 1e60  # and its reciprocal the least that a column may reach, so that squares of ratios stay finite


@dataclass
class Block:
    """One term's columns: its numbers, split by the labels of `by` if it has any."""

    name: str
    multipliers: list[str]  # in the model language
    values: Floats  # their product, of shape (rows,), or (rows, width) for a column of lists
    by: str | None = None
    labels: tuple[str, ...] = ()
    omitted: tuple[str, ...] = ()  # the baselines
    codes: Integers | None = None  # each row's place in `labels`; -1 if its label is omitted

    @property
    def is_intercept(self) -> bool:
        return not self.multipliers and not self.by

    @property
    def size(self) -> int:
        return len(self.labels) or (self.values.shape[1] if self.values.ndim > 1 else 1)

    @cached_property
    def means(self) -> Floats:
        if self.codes is None:
            return np.atleast_1d(self.values.sum(axis=0) / max(len(self.values), 1))
        return np.bincount(self.codes + 1, self.values, self.size + 1)[1:] / len(self.values)


class Terms:
    """Codes terms on one table. With no table, every factor is taken for a number."""

    def __init__(self, scope: Scope | None) -> None:
        self.scope = scope
        self.rows = scope.table.rows if scope else 0
        self.factors: dict[str, Labels] = {}  # the columns that were taken as labels
        self._numbers: dict[Factor, Floats] = {}

    def numbers(self, factor: Factor) -> Floats:
        if self.scope is None:
            return np.empty(0)
        if factor not in self._numbers:
            value = self.scope.lower(parse_expression(factor.text))
            if value.numbers is None or not value.axes or value.shape[0] != self.rows:
                raise InvalidInput(f"`{factor.name}` must give a number for each row")
            self._numbers[factor] = _checked(value.numbers, factor.name)
        return self._numbers[factor]

    def blocks(self, terms: Sequence[Term]) -> Iterator[Block]:
        """A factor loses its baseline if an earlier term already spans the rest of this one."""
        spanned: dict[frozenset[Factor], list[set[Factor]]] = {}
        for term in terms:
            groups = [factor for factor in term if self._holds_labels(factor)]
            numeric = [factor for factor in term if factor not in groups]
            name, columns = ":".join(factor.name for factor in term) or "intercept", list(map(self.numbers, numeric))
            if len(term) > 1 and any(column.ndim > 1 for column in columns):
                raise InvalidInput(f"`{name}`: a column of lists cannot be in an interaction")
            values = reduce(np.multiply, columns) if columns else np.broadcast_to(1.0, self.rows)
            block = Block(name, [factor.text for factor in numeric], _checked(values, name) if columns[1:] else values)
            earlier = spanned.setdefault(frozenset(numeric), [])
            if groups:
                contrasted = [each for each in groups if any(set(groups) - {each} <= other for other in earlier)]
                self._split(block, groups, contrasted, bool(earlier))
            earlier.append(set(groups))
            yield block

    def _holds_labels(self, factor: Factor) -> bool:
        if self.scope is None or factor.column is None:
            return False
        return factor.as_labels or isinstance(self.scope.column(factor.column), Labels)

    def _split(self, block: Block, groups: list[Factor], contrasted: list[Factor], is_spanned: bool) -> None:
        assert self.scope
        block.by = group_column(groups)
        cells = Scope(table=read_columns(self.scope.table, {block.by})).labels(block.by)
        is_kept = np.ones(len(cells.names), dtype=bool)
        for factor in contrasted:
            column = str(factor.column)
            baseline = 0 if factor.baseline is None else self.scope.label_code(column, factor.baseline)
            is_kept[cells.codes[self.scope.labels(column).codes == baseline]] = False
        is_kept[0] &= bool(contrasted) or not is_spanned
        if not is_kept.any():
            raise InvalidInput(f"`{block.name}` has nothing to compare with its baseline, {cells.names[0]!r}")
        block.labels = tuple(name for name, kept in zip(cells.names, is_kept, strict=True) if kept)
        block.omitted = tuple(name for name, kept in zip(cells.names, is_kept, strict=True) if not kept)
        block.codes = np.where(is_kept, is_kept.cumsum() - 1, -1)[cells.codes]
        self.factors[block.by] = cells


def group_column(factors: Sequence[Factor]) -> str:
    return ":".join(str(factor.column) for factor in factors)


def _checked(values: Floats, name: str) -> Floats:
    is_usable = (np.abs(values) < LARGEST_VALUE).all(axis=tuple(range(1, values.ndim)))
    if not is_usable.all():
        row = int(is_usable.argmin())
        raise InvalidInput(f"`{name}` is {np.max(values[row]):g} in row {row}; it must be finite, and under 1e60")
    if 0 < np.abs(values).max(initial=0) < 1 / LARGEST_VALUE:
        raise InvalidInput(f"`{name}` is everywhere under 1e-60; give it in smaller units")
    return values


@dataclass
class Design:
    """The fixed terms' columns side by side. Any intercept comes first."""

    blocks: list[Block]
    rows: int

    @cached_property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    @property
    def has_intercept(self) -> bool:
        return bool(self.blocks) and self.blocks[0].is_intercept

    @cached_property
    def shifts(self) -> Floats:
        """What `matrix` has taken from each column. Without it, a timestamp would lose its digits to the intercept."""
        is_shifted = [self.has_intercept and bool(block.multipliers) and not block.by for block in self.blocks]
        return np.concatenate([[], *(b.means * shifted for b, shifted in zip(self.blocks, is_shifted, strict=True))])

    def split(self, values: Floats) -> list[Floats]:
        """Values along the columns, block by block."""
        return np.split(values, np.cumsum([block.size for block in self.blocks]))[:-1]

    def matrix(self, rows: slice = slice(None)) -> Any:
        """Sparse if there are labels, which may be many."""
        parts: list[Any] = []
        for block, shift in zip(self.blocks, self.split(self.shifts), strict=True):
            values = block.values[rows]
            if block.codes is None:
                parts.append(values.reshape(len(values), block.size) - shift)
            else:
                [some] = np.nonzero(block.codes[rows] >= 0)
                parts.append(
                    sparse.coo_array((values[some], (some, block.codes[rows][some])), (len(values), block.size))
                )
        return sparse.hstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)

    def column_name(self, index: int) -> str:
        names = (
            f"{block.name}[{key}]" if block.by or block.values.ndim > 1 else block.name
            for block in self.blocks
            for key in block.labels or range(block.size)
        )
        return list(names)[index]


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
