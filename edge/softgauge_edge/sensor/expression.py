"""Arithmetic and conditions over tags, such as `("O2 A" + "O2 B") / 2` or `load > 100`."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError

MAX_LENGTH = 2000
MAX_DEPTH = 100

Term = Callable[[Mapping[str, Floats]], Any]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: lambda *terms: reduce(np.logical_and, terms),
    ast.Or: lambda *terms: reduce(np.logical_or, terms),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_OF_ONE: dict[str, Callable[..., Any]] = {"abs": np.abs, "sqrt": np.sqrt, "log": np.log, "exp": np.exp}
_OF_MANY: dict[str, Callable[..., Any]] = {
    "min": lambda *terms: reduce(np.minimum, terms),
    "max": lambda *terms: reduce(np.maximum, terms),
    "mean": lambda *terms: sum(terms) / len(terms),
}


class Expression:
    """True is 1 and false is 0. The result is NaN where a tag is, and where it is not a finite number.

    >>> expression = Expression('load > 100 and not "Purge A"')
    >>> expression.tags
    ('load', 'Purge A')
    >>> expression({"load": np.array([50, 150, 150]), "Purge A": np.array([0, 0, np.nan])})
    array([ 0.,  1., nan])
    """

    def __init__(self, text: str) -> None:
        self._text = text.strip()
        self._mentions: list[tuple[ast.expr, str]] = []
        if len(text) > MAX_LENGTH:
            raise InputError(f"An expression may have {MAX_LENGTH} characters: {text[:40]!r}... has more.")
        try:
            self._tree = ast.parse(self._text, mode="eval")
            self._term = self._compile(self._tree.body, 0)
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise InputError(
                f"Cannot read the expression {text!r}. Use numbers, tags, + - * / **, comparisons, and, or, "
                f"not, {', '.join([*_OF_ONE, *_OF_MANY])}. Put a tag with spaces or signs in quotes."
            ) from error
        self.tags = tuple(dict.fromkeys(tag for _, tag in self._mentions))
        if not self.tags:
            raise InputError(f"The expression {text!r} names no tag.")

    def __call__(self, tags: Mapping[str, Floats]) -> Floats:
        with np.errstate(all="ignore"):
            result = self._term(tags)
            return np.where(np.isfinite(sum((tags[tag] for tag in self.tags), result)), result, np.nan)

    def renamed(self, rename: Callable[[str], str]) -> str:
        """The text of the same expression over other tags' names."""
        names = {id(node): rename(tag) for node, tag in self._mentions}

        class Renamer(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                return ast.Constant(names[id(node)]) if id(node) in names else self.generic_visit(node)

        return ast.unparse(Renamer().visit(self._tree))

    def _compile(self, node: ast.expr, depth: int) -> Term:
        def apply(function: Callable[..., Any], *operands: ast.expr) -> Term:
            terms = [self._compile(operand, depth + 1) for operand in operands]
            return lambda tags: np.asarray(function(*(term(tags) for term in terms)), dtype=np.float64)

        if depth > MAX_DEPTH:
            raise ValueError("too deeply nested")
        match node:
            case ast.Constant(value=int() | float() as value):
                number = np.float64(value)
                return lambda tags: number
            case ast.Constant(value=str(tag)):
                pass
            case ast.Name() | ast.Attribute():
                # Python normalises identifiers, so the name comes from the text itself.
                tag = ast.get_source_segment(self._text, node) or ""
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return apply(_OPERATORS[type(op)], operand)
            case ast.BoolOp(op, values):
                return apply(_OPERATORS[type(op)], *values)
            case ast.Compare(left, ops, rest) if all(type(op) in _OPERATORS for op in ops):
                tests = [_OPERATORS[type(op)] for op in ops]

                def chain(*terms: Floats) -> Any:
                    return reduce(np.logical_and, (test(*terms[i : i + 2]) for i, test in enumerate(tests)))

                return apply(chain, left, *rest)
            case ast.Call(ast.Name(name), [argument], []) if name in _OF_ONE:
                return apply(_OF_ONE[name], argument)
            case ast.Call(ast.Name(name), [_, *_] as arguments, []) if name in _OF_MANY:
                return apply(_OF_MANY[name], *arguments)
            case _:
                raise ValueError("not allowed")
        self._mentions.append((node, tag))
        return lambda tags: tags[tag]
