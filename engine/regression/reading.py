"""A specification read against its table: checked, with its terms coded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.arrays import Floats
from engine.draws import Axis
from engine.errors import Caveat, ImproperPosterior, InvalidInput, inside
from engine.language.columns import read_columns
from engine.language.scope import Scope
from engine.language.values import size_of
from engine.regression.design import Block, Design, Terms, group_column
from engine.regression.families import FAMILIES, Family, Level, Outcomes
from engine.regression.formula import Factor, Formula, column_factor, expression_factor, parse_formula
from engine.regression.scales import measure
from engine.regression.specification import Gaussian, Specification
from engine.table import Labels, Table


@dataclass
class Group:
    column: str
    blocks: list[Block]
    correlated: bool


class Reading:
    def __init__(self, specification: Specification, table: Table | None, drop_missing: bool) -> None:
        self.specification = specification
        self.family: Family = FAMILIES[specification.family]
        self.warnings: list[Caveat] = []
        self.column_names = set(table.columns) if table else set()
        _check_options(specification, self.family)
        named = self._named_columns()
        with _about("formula"):
            special = set[str]().union(*(factor.columns for factor in named.values()))
            self.formula = parse_formula(
                specification.formula, [n for n in (table.columns if table else ()) if n not in special]
            )
            needed = special.union(*(factor.columns for factor in self.formula.factors))
        with inside("data"):
            self.table = table and read_columns(table, needed, drop_missing=drop_missing)
        self.dropped_rows = table.rows - self.table.rows if table and self.table else 0
        self.terms = Terms(Scope(table=self.table) if self.table else None)
        self.column_names |= needed
        for field, factor in named.items():
            with _about(field):
                self._single_numbers(factor)
        self.trials, self.censored = named.get("trials"), named.get("censored")
        self.offsets = [*self.formula.offsets, *([named["offset"]] if "offset" in named else [])]
        with _about("formula"):
            count = len(self.formula.terms) + sum(len(each.terms) for each in self.formula.varying)
            size_of([Axis(self.terms.rows), Axis(count)])  # refuses a design too large to hold
            self.response = self._numeric_response()
            self.outcomes = Outcomes(
                self._single_numbers(self.response),
                sum(map(self._single_numbers, self.offsets), 0.0),
                self.terms.numbers(self.trials) if self.trials else 1.0,
            )
            self.design = Design(list(self.terms.blocks(self.formula.terms)), self.terms.rows)
            self.groups = list(self._groups(self.formula))
            if not self.design.blocks and not self.groups:
                raise InvalidInput("it has no term; for a mean alone, write `y ~ 1`")

    @cached_property
    def level(self) -> Level:
        if self.table is None:
            raise InvalidInput("The default prior is scaled to the data. Give `data`, or state every prior.", "data")
        centre, spread = self.family.level(self.outcomes)
        spread = max(spread, self.specification.sd or 0)
        return Level(centre, spread) if self.design.has_intercept else Level(0, float(np.hypot(centre, spread)))

    @cached_property
    def spreads(self) -> list[Floats]:
        """Of each block's columns, for the default prior."""
        scale, outcomes = self.family.on_predictor_scale, self.outcomes
        needs_noise = scale and self.specification.sd is None and self.censored is None
        found = measure(self.design, scale(outcomes.values) - outcomes.offsets if scale and needs_noise else None)
        for name, labels in self.terms.factors.items() if needs_noise and self.family.has_sigma else ():
            if len(labels.names) == len(labels):
                detail = f"Every row has its own label in `{name}`, so its effects cannot be told from the noise."
                raise InvalidInput(f"{detail} Leave it out of the formula.", "formula")
        if found.fits_exactly:
            raise ImproperPosterior(
                "The terms fit the outcome exactly, so the noise has no posterior. Give `sd`, or data with noise.",
                "formula",
            )
        if found.redundant is not None:
            message = (
                f"`{self.design.column_name(found.redundant)}` is constant or a combination of other terms, so only "
                "the prior tells their coefficients apart. Leave it out of the formula."
            )
            self.warnings.append({"code": "collinear-terms", "message": message})
        return self.design.split(found.columns)

    def _named_columns(self) -> dict[str, Factor]:
        found = {}
        for field in ("trials", "offset", "censored"):
            if (text := getattr(self.specification, field)) is not None:
                with _about(field):
                    is_column = text in self.column_names or not set(text) & set("(=<>+-*/`")
                    found[field] = column_factor(text) if is_column else expression_factor(text)
        return found

    def _single_numbers(self, factor: Factor) -> Floats:
        values = self.terms.numbers(factor)
        if values.ndim > 1:
            raise InvalidInput(f"`{factor.name}` must be a single number in each row")
        return values

    def _numeric_response(self) -> Factor:
        response = self.formula.response
        column = self.terms.scope.column(response.column) if self.terms.scope and response.column else None
        if not isinstance(column, Labels):
            return response
        if self.specification.family != "bernoulli" or len(column.names) != 2:
            raise InvalidInput(
                f'the outcome `{response.name}` holds labels, such as "{column.names[-1]}". It must hold numbers, '
                "or two labels in the family `bernoulli`"
            )
        success = expression_factor(f"{response.text} == {label_text(column.names[1])}")
        message = (
            f'"{column.names[1]}" counts as 1. For the other label, write `{response.name} == "{column.names[0]}" ~ …`.'
        )
        self.warnings.append({"code": "outcome-coded", "message": message})
        return replace(success, name=response.name)

    def _groups(self, formula: Formula) -> Iterator[Group]:
        seen: set[tuple[frozenset[Factor], frozenset[Factor]]] = set()
        for terms, group, correlated in formula.varying:
            column = group_column(group)
            if self.terms.scope is None:
                raise InvalidInput(f"the labels of `{column}` come from `data`, which is missing")
            for factor in group:
                self.terms.scope.labels(str(factor.column))
            pairs = {(frozenset(term), frozenset(group)) for term in terms}
            if pairs & seen:
                raise InvalidInput(
                    f"a term varies by `{column}` twice; `(x | g)` has an intercept and `(0 + x | g)` none"
                )
            seen |= pairs
            yield Group(column, list(self.terms.blocks(terms)), correlated)


def label_text(label: str) -> str:
    """As a statement has to write it."""
    plain = (c if c.isprintable() and c not in '"\\`' else f"\\U{ord(c):08x}" for c in label)
    return f'"{"".join(plain)}"'


@contextmanager
def _about(field: str) -> Iterator[None]:
    """Make a sentence, and a path, of a refusal in the language's own style."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"In `{field}`: {error.detail}{'' if error.detail[-1] in '?.' else '.'}", field) from None


def _check_options(specification: Specification, family: Family) -> None:
    name, prior = specification.family, specification.prior
    if (specification.trials is None) == (name == "binomial"):
        raise InvalidInput("The family `binomial`, and no other, needs `trials`: a column's name.", "trials")
    if specification.sd is not None and not family.has_sigma:
        raise InvalidInput(f"The family `{name}` has no noise sd to fix.", "sd")
    if specification.censored is not None and name == "bernoulli":
        raise InvalidInput("An outcome of 0 or 1 cannot be censored.", "censored")
    if isinstance(prior, Gaussian) and prior.variance and (not family.has_sigma or specification.sd is not None):
        raise InvalidInput(
            "This prior needs a family with noise of unknown size, such as `normal` with no `sd`.", "prior"
        )
