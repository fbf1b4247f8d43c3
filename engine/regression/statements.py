"""Writes a regression as the statements of a custom model."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.draws import Axis
from engine.errors import InvalidInput, Path, inside
from engine.language.compiler import compile_program
from engine.language.distributions import DISTRIBUTIONS, REAL
from engine.language.program import Program
from engine.language.scope import unknown
from engine.language.syntax import names_in, parse_expression, quote
from engine.limits import Limits
from engine.regression.design import Block
from engine.regression.families import SIGMA
from engine.regression.reading import Group, Reading, label_text
from engine.regression.scales import spread_of
from engine.regression.specification import Gaussian, Jeffreys, Penalised, Stated
from engine.table import Table

WEAK = 2.5  # a default prior's sd, in the predictor's spreads for each spread of the column (as in rstanarm)
MOST_VARYING_COLUMNS = 30  # in one group
_TERMS_IN_A_BRACKET = 40  # a longer sum would nest past the language's limit


class Report(NamedTuple):
    """How a parameter is reported. In the statements, a coefficient cannot have its column's name."""

    name: str
    labels: tuple[str, ...] | None = None  # of its axes that have none


@dataclass
class Statements:
    texts: list[str] = field(default_factory=list)
    observed: str = ""
    reports: dict[str, Report] = field(default_factory=dict)  # by the names in the statements
    sources: dict[int, Path] = field(default_factory=dict)  # the input behind a statement, if it is not the formula

    def compile(self, table: Table | None, limits: Limits) -> Program:
        try:
            program = compile_program(self.texts, [self.observed], table, limits)
        except InvalidInput as error:
            if error.path[:1] != ("data",):
                error.path = self.sources.get(int(error.path[1]), ("formula",)) if error.path[1:] else ("formula",)
                error.detail = re.sub(r'^In statement \d+, ".*?": (?=\S)', "In this regression, ", error.detail)
            raise
        for parameter in program.parameters:
            parameter.name, labels = self.reports[parameter.name]
            if labels:
                axes = (axis if axis.labels else Axis(axis.size, "term", labels) for axis in parameter.value.axes)
                parameter.value = replace(parameter.value, axes=tuple(axes))
        program.derived = {self.reports[name].name: value for name, value in program.derived.items()}
        return program


class Writer:
    def __init__(self, reading: Reading) -> None:
        self.reading, self.prior = reading, reading.specification.prior
        self.statements = Statements()
        self._stated = dict(self.prior.terms) if isinstance(self.prior, Stated) else {}
        self._taken = set(reading.column_names)
        self._reported: set[str] = set()
        blocks = reading.design.blocks
        # Terms keep their names, and whatever else would share one gives way.
        order = sorted(range(len(blocks)), key=lambda index: blocks[index].is_intercept)
        names = {i: self._name(blocks[i].name, "" if blocks[i].is_intercept else "b_") for i in order}
        self.coefficients = [names[index] for index in range(len(blocks))]
        self.sigma = self.variance = ""

    def write(self) -> Statements:
        reading, blocks = self.reading, self.reading.design.blocks
        sd = reading.specification.sd
        self.sigma = _exact(sd) if sd is not None else self._name(SIGMA) if reading.family.has_sigma else "1"
        for index, (block, name) in enumerate(zip(blocks, self.coefficients, strict=True)):
            self._declare(name, _index(block), self._own(name) or self._coefficient_prior(index))
        parts = [_product(block, name) for block, name in zip(blocks, self.coefficients, strict=True)]
        parts += [part for group in reading.groups for part in self._group(group)]
        if sd is None and reading.family.has_sigma:
            self._noise()
        if isinstance(self.prior, Gaussian) and np.ndim(self.prior.precision):
            self._joint_prior(self.prior)
        own = {key: self._name(key) for key in reading.family.priors}
        for key, name in own.items():
            self._declare(name, "", self._own(name, positive=True) or reading.family.priors[key])
        self._observe(_sum(parts + [offset.text for offset in reading.offsets]), own)
        for name in self._stated:
            with inside("prior", "terms", name):
                hint = unknown("parameter", name, self._reported).detail
                raise InvalidInput(f"This names no term of the regression: {hint}")
        return self.statements

    def _name(self, reported: str, prefix: str = "", labels: tuple[str, ...] | None = None) -> str:
        """A name for the statements, which no column has."""
        while reported in self._reported:
            reported += "_"
        name = prefix + (re.sub(r"\W+", "_", reported, flags=re.ASCII).strip("_") or "term")
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self._reported.add(reported)
        self.statements.reports[name] = Report(reported, labels)
        return name

    def _declare(self, name: str, index: str, prior: str) -> None:
        self.statements.texts.append(f"{name}{index} ~ {prior}")

    def _own(self, name: str, positive: bool = False) -> str | None:
        """The caller's prior for the parameter that is about to be declared."""
        reported = self.statements.reports[name].name
        if (text := self._stated.pop(reported, None)) is None:
            return None
        self.statements.sources[len(self.statements.texts)] = path = ("prior", "terms", reported)
        with inside(*path):
            tree = parse_expression(text)
            if not isinstance(tree, ast.Call) or names_in(tree) - {"pi", "inf"} or not text.rstrip().endswith(")"):
                raise InvalidInput("A term's prior is a distribution with numbers in it, such as `normal(0, 2.5)`.")
        row = DISTRIBUTIONS.get(getattr(tree.func, "id", ""))
        if positive and row and row.support is REAL and all(each.arg != "lower" for each in tree.keywords):
            return f"{text.rstrip()[:-1]}{', ' if tree.args or tree.keywords else ''}lower=0)"
        return text

    def _coefficient_prior(self, index: int) -> str:
        block, sigma = self.reading.design.blocks[index], self.sigma
        match self.prior:
            case Penalised(kind, penalty, penalise_intercept) if penalise_intercept or not block.is_intercept:
                if kind == "ridge":
                    return f"normal(0, {sigma} / sqrt({_exact(penalty)}))"
                return f"laplace(0, 2 * {sigma}**2 / {_exact(penalty)})"
            case Gaussian(float(mean), float(kappa)):
                return f"normal({_exact(mean)}, {sigma} / sqrt({_exact(kappa)}))"
            case Stated():
                return self._default_prior(index)
        return "flat()"

    def _default_prior(self, index: int) -> str:
        blocks, (centre, spread) = self.reading.design.blocks, self.reading.level
        spreads = self.reading.spreads
        if not blocks[index].is_intercept:
            sds = WEAK * spread / spreads[index]
            return f"normal(0, {_rough(sds.max()) if blocks[index].by or len(sds) == 1 else _list(map(_rough, sds))})"
        # The prior is on the predictor at the columns' means, so that where a column's zero lies does not matter.
        shifts, has_interaction = [], any(block.by and block.multipliers for block in blocks)
        for block, name, units in zip(blocks, self.coefficients, spreads, strict=True):
            means = [_to_within(mean, unit) for mean, unit in zip(block.means.tolist(), units.tolist(), strict=True)]
            if (block.multipliers or (block.by and has_interaction)) and set(means) != {"0"}:
                shifts.append(f"dot({name}, {_list(means)})" if _index(block) else f"{name} * {means[0]}")
        less = "" if not shifts else f" - {shifts[0]}" if len(shifts) == 1 else f" - ({_sum(shifts)})"
        return f"normal({_to_within(centre, spread)}{less}, {_rough(WEAK * spread)})"

    def _noise(self) -> None:
        if isinstance(self.prior, Jeffreys):
            self._declare(self.sigma, "", "flat(lower=0)")
            self.statements.texts.append(f"target += -log({self.sigma})")
        elif isinstance(self.prior, Gaussian) and self.prior.variance:
            self.variance = self._name("variance")
            self._declare(self.variance, "", f"inverse_gamma({', '.join(map(_exact, self.prior.variance))})")
            self.statements.texts.append(f"{self.sigma} = sqrt({self.variance})")
        else:
            self._declare(self.sigma, "", self._own(self.sigma, positive=True) or self._half_normal(1.0))

    def _half_normal(self, multiple: float) -> str:
        return f"half_normal({_rough(WEAK * self.reading.level.spread * multiple)})"

    def _joint_prior(self, prior: Gaussian) -> None:
        """The coefficients are separate parameters, so a normal over all of them is a `target` term."""
        mean, precision, size = np.asarray(prior.mean), np.asarray(prior.precision), self.reading.design.size
        if len(mean) != size:
            raise InvalidInput(f"This is a prior for {len(mean)} coefficients, and the formula has {size}.", "prior")
        elements = [
            f"{name}[{key}]" if _index(block) else name
            for block, name in zip(self.reading.design.blocks, self.coefficients, strict=True)
            for key in (map(label_text, block.labels) if block.by else range(block.size))
        ]
        gaps = f"({_list(elements)} - {_list(map(_exact, mean))})"
        form = f"dot({gaps}, {_list(_list(map(_exact, row)) for row in precision)} @ {gaps})"
        scaled = f" / {self.variance} - {_exact(size / 2)} * log({self.variance})" if prior.variance else ""
        self.statements.texts.append(f"target += -0.5 * {form}{scaled}")

    def _group(self, group: Group) -> Iterator[str]:
        """Declare a group's effects. Yields their parts of the predictor."""
        if sum(block.size for block in group.blocks) > MOST_VARYING_COLUMNS:
            raise InvalidInput(f"More than {MOST_VARYING_COLUMNS} coefficients vary by `{group.column}`.", "formula")
        columns = [column for block in group.blocks for column in _columns(block)]
        has_intercept, by, stem = group.blocks[0].is_intercept, quote(group.column), group.column.replace(":", "_")
        multiples = [1 / spread_of(column.values, has_intercept) for column in columns]
        if has_intercept:  # it is the effect where the slopes' columns are 0, which may be far from the data
            multiples[0] = math.hypot(*(c.values.mean() * each for c, each in zip(columns, multiples, strict=True)))
        stems = [f"{stem}_{column.name}" if column.multipliers else stem for column in columns]
        sds = [self._name(f"sd_{each}") for each in stems]
        for sd, multiple in zip(sds, multiples, strict=True):
            self._declare(sd, "", self._own(sd, positive=True) or self._half_normal(multiple))
        if group.correlated and (size := len(columns)) > 1:
            labels = tuple(column.name for column in columns)
            correlation, effects = self._name(f"cor_{stem}", "", labels), self._name(f"u_{stem}", "", labels)
            self._declare(correlation, f"[{size}, {size}]", self._own(correlation) or "lkj(2)")
            self._declare(effects, f"[{by}, {size}]", f"mvnormal(0, outer({_list(sds)}, {_list(sds)}) * {correlation})")
            picks = [f"{effects}[{by}, {index}]" for index in range(size)]
        else:
            names = [self._name(f"u_{each}") for each in stems]
            for name, sd in zip(names, sds, strict=True):
                self._declare(name, f"[{by}]", f"normal(0, {sd})")
            picks = [f"{name}[{by}]" for name in names]
        for pick, column in zip(picks, columns, strict=True):
            yield " * ".join([pick, *column.multipliers])

    def _observe(self, predictor: str, own: dict[str, str]) -> None:
        reading, response = self.reading, self.reading.response
        self.statements.observed = response.column or response.text.replace("`", "")
        trials = reading.trials and reading.trials.text
        likelihood = reading.family.likelihood.format(predictor=predictor, sigma=self.sigma, trials=trials, **own)
        censored = f", censored={reading.censored.text}" if reading.censored else ""
        self.statements.sources[len(self.statements.texts)] = ("data",)
        self.statements.texts.append(f"{quote(self.statements.observed)} ~ {likelihood}{censored})")


def _index(block: Block) -> str:
    if not block.by:
        return f"[{block.size}]" if block.values.ndim > 1 else ""
    omitted = list(map(label_text, block.omitted))
    return f"[{quote(block.by)}{'' if not omitted else ' - ' + (_list(omitted) if omitted[1:] else omitted[0])}]"


def _product(block: Block, name: str) -> str:
    if block.values.ndim > 1:
        return f"{block.multipliers[0]} @ {name}"
    return " * ".join([f"{name}[{quote(block.by)}]" if block.by else name, *block.multipliers])


def _columns(block: Block) -> list[Block]:
    """A block for each of its columns."""
    if block.by:
        return [
            Block(
                f"{block.name}_{label}",
                [f"({quote(block.by)} == {label_text(label)})", *block.multipliers],
                block.values * (block.codes == code),
            )
            for code, label in enumerate(block.labels)
        ]
    if block.values.ndim == 1:
        return [block]
    return [
        Block(f"{block.name}_{k}", [f"{block.multipliers[0]}[:, {k}]"], each) for k, each in enumerate(block.values.T)
    ]


def _sum(parts: Sequence[str]) -> str:
    if len(parts) <= _TERMS_IN_A_BRACKET:
        return " + ".join(parts)
    starts = range(0, len(parts), _TERMS_IN_A_BRACKET)
    return _sum([f"({_sum(parts[start : start + _TERMS_IN_A_BRACKET])})" for start in starts])


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _exact(number: float | Floats) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def _rough(number: float) -> str:
    return _exact(float(f"{number:.4g}"))


def _to_within(number: float, spread: float) -> str:
    """With as many digits as matter beside the spread."""
    return _exact(round(number, 3 - math.floor(math.log10(spread))))
