"""Reads Wilkinson's notation, with lme4's bars. What stands inside a function call is the model language."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.errors import InvalidInput
from engine.language.syntax import names_in, parse_expression, quote

MOST_TERMS = 900  # each takes a statement
_DEEPEST = 50
_MOST_STEPS = 2_000_000  # in expanding a formula: a second or so, and twice what the longest plain sum takes

_QUOTED = r"""`[^`]+`|"[^"]*"|'[^']*'"""
_NAME = r"[^\W\d][\w.]*"
_TOKEN = re.compile(rf"\s*(`[^`]+`|{_NAME}|\d+\b|\|\||\*\*|\S|$)")
_BRACKETS = re.compile(rf"{_QUOTED}|[(){{}}~]")
_IN_CALLS = re.compile(rf"{_QUOTED}|\^|(?<![\w.]){_NAME}")
_AS_LABELS = ("C", "factor")
_STANDARDISING = {
    "center": "({x} - mean({x}))",
    "centre": "({x} - mean({x}))",
    "scale": "(({x} - mean({x})) / sd({x}))",
}


@dataclass(frozen=True)
class Factor:
    """A column, or a function of columns."""

    name: str = field(compare=False)  # as it was typed, without backticks
    text: str = field(compare=False)  # in the model language, fit to be multiplied
    key: str  # the same however it was spaced
    column: str | None = None  # if it is one as it stands
    as_labels: bool = False
    baseline: str | None = None

    @property
    def columns(self) -> set[str]:
        return {self.column} if self.column else names_in(parse_expression(self.text))


Term = tuple[Factor, ...]  # the intercept has no factor
INTERCEPT: Term = ()


class Varying(NamedTuple):
    """Terms whose coefficients differ between the labels of `group`."""

    terms: list[Term]
    group: Term
    correlated: bool


@dataclass
class Formula:
    response: Factor
    terms: list[Term]  # main effects before interactions
    varying: list[Varying]
    offsets: list[Factor]

    @property
    def factors(self) -> list[Factor]:
        terms = [*self.terms, *(term for each in self.varying for term in (*each.terms, each.group))]
        return list(dict.fromkeys([self.response, *self.offsets, *(factor for term in terms for factor in term)]))


def column_factor(name: str) -> Factor:
    return Factor(name, quote(name), name, name)


def expression_factor(text: str, name: str | None = None) -> Factor:
    def translate(token: re.Match[str]) -> str:
        return (
            "**" if token[0] == "^" else f"`{token[0]}`" if "." in token[0] and token[0][0] not in "`'\"" else token[0]
        )

    translated = _IN_CALLS.sub(translate, text.strip())
    tree, name = parse_expression(translated), (name or text).replace("`", "").strip()
    if isinstance(tree, ast.Name):
        return Factor(name, quote(tree.id), tree.id, tree.id)
    return Factor(name, translated if isinstance(tree, ast.Call) else f"({translated})", ast.dump(tree))


def parse_formula(text: str, columns: Iterable[str] = ()) -> Formula:
    """A dot stands for those of `columns` that the response does not use."""
    tildes = [token.start() for token in _BRACKETS.finditer(text) if token[0] == "~"]
    if len(tildes) != 1 or not text[: tildes[0]].strip():
        raise InvalidInput("a formula is the outcome, one `~` and the terms, as in `y ~ x + (1 | site)`")
    response = expression_factor(re.sub(r"^\s*I\(", "(", text[: tildes[0]]))
    parser = _Parser(text, tildes[0] + 1, [name for name in columns if name not in response.columns])
    terms = parser.sum([INTERCEPT])
    parser.expect("")
    if any(factor == response for term in terms for factor in term):
        raise InvalidInput(f"`{response.name}` is the outcome, so cannot also be a term")
    return Formula(response, sorted(terms, key=len), parser.varying, parser.offsets)


class _Parser:
    """A method for each level of precedence, loosest first."""

    def __init__(self, text: str, start: int, others: list[str]) -> None:
        self.text, self.at, self.others = text, start, others
        self.varying: list[Varying] = []
        self.offsets: list[Factor] = []
        self.depth = self.steps = 0

    def distinct(self, terms: Iterable[Term]) -> list[Term]:
        found: dict[frozenset[Factor], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
            self.steps += 1 + len(term)
            if len(found) > MOST_TERMS or self.steps > _MOST_STEPS:
                raise InvalidInput(f"it has more terms than the limit of {MOST_TERMS}, or repeats too many")
        return list(found.values())

    def crossed(self, left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
        return self.distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)

    def peek(self) -> re.Match[str]:
        token = _TOKEN.match(self.text, self.at)
        assert token
        return token

    def take(self, *wanted: str) -> str | None:
        token = self.peek()
        if token[1] not in wanted:
            return None
        self.at = token.end()
        return token[1]

    def expect(self, wanted: str) -> None:
        if self.take(wanted) is None:
            raise self.unexpected()

    def unexpected(self) -> InvalidInput:
        token = self.peek()
        if not token[1]:
            return InvalidInput("it ends too soon")
        return InvalidInput(
            f'"{token[1][:50]}" at character {token.start(1) + 1} is out of place. '
            "Put backticks around an awkward column name, and arithmetic inside `I(…)`"
        )

    def sum(self, terms: list[Term]) -> list[Term]:
        sign: str | None = self.take("+", "-") or "+"
        while sign:
            if self.take("0") is None:
                more = self.product()
            else:
                more, sign = [INTERCEPT], "-" if sign == "+" else "+"
            terms = self.distinct(terms + more)
            if sign == "-":
                removed = set(map(frozenset, more))
                terms = [term for term in terms if frozenset(term) not in removed]
            sign = self.take("+", "-")
        return terms

    def product(self) -> list[Term]:
        terms = self.interaction()
        while sign := self.take("*", "/"):
            right = self.operand(self.interaction())
            everything = tuple(dict.fromkeys(factor for term in self.operand(terms) for factor in term))
            more = right + self.crossed(terms, right) if sign == "*" else self.crossed([everything], right)
            terms = self.distinct(terms + more)
        return terms

    def interaction(self) -> list[Term]:
        terms = self.power()
        while self.take(":"):
            terms = self.crossed(self.operand(terms), self.operand(self.power()))
        return terms

    def power(self) -> list[Term]:
        terms = base = self.atom()
        if self.take("^", "**"):
            order = self.peek()[1]
            if len(base) < 2 or order not in list("123456789"):
                raise InvalidInput("`(a + b + c)^2` gives interactions; for a power of a column, write `I(x^2)`")
            self.expect(order)
            for _ in range(int(order) - 1):
                terms = self.distinct(terms + self.crossed(terms, base))
        return terms

    def operand(self, terms: list[Term]) -> list[Term]:
        if not terms:
            raise InvalidInput("a group's terms in brackets, or an offset, can only be added")
        return terms

    def atom(self) -> list[Term]:
        if self.take("1"):
            return [INTERCEPT]
        if self.take("."):
            return self.distinct((column_factor(name),) for name in self.others)
        if self.take("("):
            return self.bracket()
        token = self.peek()
        word = token[1]
        if word == "{":
            inner = self.enclosed()
            return [(expression_factor(inner, f"I({inner})"),)]
        if len(word) < 3 if word.startswith("`") else not re.fullmatch(_NAME, word):
            raise self.unexpected()
        self.at = token.end()
        if word.startswith("`") or self.peek()[1] != "(":
            return [(column_factor(word.strip("`")),)]
        return self.call(word, self.enclosed())

    def bracket(self) -> list[Term]:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise InvalidInput(f"its brackets are nested deeper than the limit of {_DEEPEST}")
        start, known = self.at, (len(self.varying), len(self.offsets))
        terms = self.sum([])
        if self.peek()[1] in ("|", "||"):
            if known != (len(self.varying), len(self.offsets)):
                raise InvalidInput("a group's terms cannot hold an offset or another group; nest as `(1 | a/b)`")
            self.at = start  # again, now that the intercept is known to be implied
            varied, bar = sorted(self.sum([INTERCEPT]), key=len), self.take("|", "||")
            for group in self.operand(self.sum([])):
                if not (varied and group and all(factor.column for factor in group)):
                    raise InvalidInput("write a group's terms as `(1 + x | site)`, with columns after the bar")
                self.varying.append(Varying(varied, group, bar == "|"))
            terms = []
        self.expect(")")
        self.depth -= 1
        return terms

    def enclosed(self) -> str:
        """What stands between the next bracket and its partner."""
        start, depth = self.peek().end(), 0
        for token in _BRACKETS.finditer(self.text, self.at):
            depth += (token[0] in "({") - (token[0] in ")}")
            if not depth:
                self.at = token.end()
                return self.text[start : token.start()]
        raise InvalidInput("a bracket is never closed")

    def call(self, function: str, inner: str) -> list[Term]:
        whole = f"{function}({inner.strip()})"
        if function == "offset":
            self.offsets.append(expression_factor(inner))
            return []
        if function in _AS_LABELS:
            return [(_labels_factor(function, inner),)]
        if function in _STANDARDISING:
            return [(expression_factor(_STANDARDISING[function].format(x=expression_factor(inner).text), whole),)]
        if function == "poly":
            column, _, degree = (part.strip() for part in inner.rpartition(","))
            if degree not in list("123456789"):
                raise InvalidInput("write `poly(x, 3)`, with a degree from 1 to 9")
            x = expression_factor(column)
            return [
                (x,),
                *((expression_factor(f"{x.text}^{k}", f"I({x.name}^{k})"),) for k in range(2, int(degree) + 1)),
            ]
        return [(expression_factor(inner if function == "I" else whole, whole),)]


def _labels_factor(function: str, inner: str) -> Factor:
    match parse_expression(expression_factor(f"labels({inner})").text):
        case ast.Call(args=[ast.Name(column)], keywords=[]):
            baseline = None
        case ast.Call(args=[ast.Name(column), ast.Constant(value)], keywords=[]):
            baseline = str(value)
        case _:
            raise InvalidInput(f'write `{function}(column)`, or `{function}(column, "baseline")`')
    return Factor(f"{function}({column})", quote(column), column, column, True, baseline)
