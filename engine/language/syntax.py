"""Text to syntax trees: Python's own parser, then a list of what is allowed."""

import ast
import keyword
import re
import warnings
from dataclasses import dataclass
from typing import Literal

from engine.errors import InvalidInput
from engine.limits import Limits

LONGEST_TEXT = 100_000

_OPERATOR_WORDS = {"and", "or", "not", "if", "else", "True", "False"}
_TOKEN = re.compile(
    r"""(?P<string>"[^"\n]*"|'[^'\n]*')|`(?P<quoted>[^`]+)`|(?P<comment>\#[^\n]*)"""
    r"""|(?P<number>[0-9.]+(?:[eE][-+]?[0-9]+)?)|(?P<word>[^\W0-9]\w*)|(?P<sign>~|\+=|[<>=!]=|=|[\[\]()])"""
)
_SPACED_NAME = re.compile(r"(?<!\w)([^\W0-9]\w*) +(?=([^\W0-9]\w*))")
_ALLOWED = (
    *(ast.Name, ast.Constant, ast.Call, ast.keyword, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Load),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.MatMult, ast.Mod, ast.FloorDiv, ast.BitOr),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or, ast.IfExp),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
)
_HINTS: dict[type[ast.AST], str] = {
    ast.BitXor: "write a power as `x ** 2`, not with `^`",
    ast.BitAnd: "write `and`, not `&`",
    ast.Attribute: "a name with a dot in it needs backticks around it, and a function has no prefix: `exp(x)`",
}

# Python's parser warns on standard error about things like `2(x)`, which get a proper refusal later.
warnings.filterwarnings("ignore", category=SyntaxWarning, module="<expression>")


@dataclass(frozen=True)
class Statement:
    text: str
    kind: Literal["~", "=", "+="]
    name: str
    index: tuple[ast.expr, ...]  # what stands in the brackets after the name
    right: ast.expr

    @property
    def names_used(self) -> set[str]:
        return names_in(self.right)


def quote(name: str) -> str:
    """A name as a statement has to write it."""
    return name if name.isidentifier() and name.isascii() and not keyword.iskeyword(name) else f"`{name}`"


def names_in(tree: ast.expr) -> set[str]:
    """The names that are not called as functions."""
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}


def parse_expression(text: str, deepest: int = Limits.expression_depth) -> ast.expr:
    masked, names, _ = _mask(text)
    return _parse(masked, names, deepest)


def parse_statement(text: str, deepest: int = Limits.expression_depth) -> Statement:
    masked, names, divider = _mask(text)
    if divider is None:
        raise InvalidInput("a statement is `name ~ distribution(…)`, `name = expression` or `target += expression`")
    left_text, right_text = masked.split("\0", 1)
    left, right = _parse(left_text, names, deepest), _parse(right_text, names, deepest)
    index: tuple[ast.expr, ...] = ()
    if isinstance(left, ast.Subscript):
        index = tuple(left.slice.elts) if isinstance(left.slice, ast.Tuple) else (left.slice,)
        left = left.value
    if not isinstance(left, ast.Name):
        raise InvalidInput(f"the left of `{divider}` must be a name, such as `mu`, `b[3]` or `theta[school]`")
    if divider == "+=" and (left.id != "target" or index):
        raise InvalidInput("only `target` can be added to with `+=`")
    return Statement(text, divider, left.id, index, right)


def _mask(text: str) -> tuple[str, dict[str, str], Literal["~", "=", "+="] | None]:
    """Stand plain names in for those that Python would refuse or alter (`lambda`, `größe m²`), and mark the divider."""
    if len(text) > LONGEST_TEXT:
        raise InvalidInput(f"the text is longer than the limit of {LONGEST_TEXT:,} characters")
    names: dict[str, str] = {}
    dividers: list[Literal["~", "=", "+="]] = []
    depth = 0

    def replace(token: re.Match[str]) -> str:
        nonlocal depth
        word, sign = token["word"], token["sign"]
        if token["quoted"] or (word and word not in _OPERATOR_WORDS and (quote(word) != word or word[0] == "_")):
            stand_in = f"_{len(names)}"
            names[stand_in] = token["quoted"] or word
            return f" {stand_in} "
        depth += (sign in ("(", "[")) - (sign in (")", "]"))
        for divider in ("~", "=", "+="):
            if sign == divider and depth == 0 and not dividers:
                dividers.append(divider)
                return "\0"
        return "" if token["comment"] else token[0]

    masked = _TOKEN.sub(replace, text.replace("\0", "?"))
    return masked, names, dividers[0] if dividers else None


def _why_unreadable(masked: str, error: SyntaxError) -> str:
    if not masked.strip():
        return "it is empty"
    if ";" in masked:
        return "leave out the `;`, and give each statement a string of its own"
    if any(_OPERATOR_WORDS.isdisjoint(words) for words in _SPACED_NAME.findall(masked)):
        return "two names stand side by side; a name with a space in it needs backticks around it"
    return error.msg


def _parse(masked: str, names: dict[str, str], deepest: int) -> ast.expr:
    too_deep = InvalidInput(f"the expression is nested deeper than the limit of {deepest}")
    if "\0" in masked:
        raise InvalidInput("this must be an expression, not a statement (to test equality, write `==`)")
    try:
        tree = ast.parse(" ".join(masked.strip().splitlines()), "<expression>", "eval").body
    except SyntaxError as error:
        raise InvalidInput(f"this cannot be read: {_why_unreadable(masked, error)}") from None
    except ValueError:
        raise InvalidInput("this cannot be read: it is not valid text") from None
    except RecursionError, MemoryError:
        raise too_deep from None
    stack: list[tuple[ast.AST, int]] = [(tree, 0)]
    while stack:
        node, depth = stack.pop()
        if not isinstance(node, _ALLOWED):
            raise InvalidInput(_HINTS.get(type(node), f"the model language has no {type(node).__name__} syntax"))
        if depth > deepest:
            raise too_deep
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.Constant):
            if not (isinstance(node.value, str) or (isinstance(node.value, int | float) and node.value < 1e308)):
                raise InvalidInput("a constant must be a finite number, or a label in quotes")
        else:
            stack.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return tree
