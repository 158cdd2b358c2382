"""A condition on one tag, between a recipe's expression and the words of a form."""

import ast
import json
from typing import NamedTuple

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench.fields import number

TESTS = {">": "is above", "<": "is below", "on": "is on", "off": "is off"}


class Condition(NamedTuple):
    tag: str = ""
    test: str = ">"
    limit: str = ""
    text: str = ""
    """The whole expression, where it is more than one test of one tag."""

    @staticmethod
    def of(expression: str | None, test: str = ">") -> "Condition":
        """`test` is the one to offer where there is no expression.

        >>> Condition.of('"Unit load" > 450')[:3], Condition.of("not Purge")[:2]
        (('Unit load', '>', '450'), ('Purge', 'off'))
        """
        try:
            tree = ast.parse((expression or "''").strip(), mode="eval").body
        except (SyntaxError, ValueError):
            return Condition(text=expression or "")
        match tree:
            case ast.Constant(""):
                return Condition(test=test)
            case ast.Name(tag) | ast.Constant(str(tag)):
                return Condition(tag, "on")
            case ast.UnaryOp(ast.Not(), ast.Name(tag) | ast.Constant(str(tag))):
                return Condition(tag, "off")
            case ast.Compare(
                ast.Name(tag) | ast.Constant(str(tag)),
                [ast.Gt() | ast.Lt() as operator],
                [
                    ast.Constant(int() | float())
                    | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())) as limit
                ],
            ):
                return Condition(tag, ">" if isinstance(operator, ast.Gt) else "<", ast.unparse(limit))
        return Condition(text=expression or "")

    @property
    def expression(self) -> str | None:
        if self.text or not self.tag:
            return self.text or None
        tag = json.dumps(self.tag, ensure_ascii=False)
        if self.test in ("on", "off"):
            return tag if self.test == "on" else f"not {tag}"
        if self.test not in TESTS or not self.limit:
            raise InputError(f"Say what {self.tag} must be above or below.")
        return f"{tag} {self.test} {number(self.limit)}"
