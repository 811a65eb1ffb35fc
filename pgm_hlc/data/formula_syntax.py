"""Formulas to terms and factors. A formula may come from a file, so it is only ever parsed, and never run."""

import ast
import re
import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..support.wording import shorten

FUNCTIONS = {name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")}
ARITHMETIC: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
COMPARISONS: dict[type[ast.AST], np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

MOST_COLUMNS = 1000
_MOST_LETTERS = 20_000
_MOST_PRODUCTS = 10_000  # that the parser forms on its way to the terms
_MOST_INTERACTING = 6
_HIGHEST_POWER = 10
_DEEPEST = 100

_ALLOWED = (
    'A formula may hold column names (odd ones in backticks or Q("...")), numbers, strings, + - * / // %, '
    f"** with a number up to {_HIGHEST_POWER}, comparisons, I(x), C(x), C(x, Treatment(reference)), center(x), "
    f"scale(x), standardize(x), poly(x, degree) up to degree {_HIGHEST_POWER}, and {', '.join(FUNCTIONS)} "
    "(also after 'np.')."
)
_NAME_OR_STRING = re.compile(r"""`[^`]*`|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\W\d]\w*""")
_MASK = re.compile(r"\b_(name|text)_((?:[0-9a-f]{2})*)\b")


class Expression(NamedTuple):
    """An operation that passed the whitelist, with its operands."""

    operation: str | np.ufunc  # or one of "column", "constant", "center" and "scale"
    text: str
    operands: tuple["Expression", ...] = ()
    value: Any = None  # a column's name, or a constant

    @property
    def is_comparison(self) -> bool:
        return self.operation in COMPARISONS.values()


class Factor(NamedTuple):
    text: str
    expression: Expression
    is_categorical: bool = False  # whatever its values' type
    reference: Any = None
    degree: int | None = None


class ParsedFormula(NamedTuple):
    factors: tuple[Factor, ...]
    terms: tuple[tuple[int, ...], ...]  # the places of each term's factors
    columns: tuple[str, ...]

    @property
    def meaning(self) -> frozenset[frozenset[str]]:
        """The factors of each term, which are the same however the formula is spaced, ordered or abridged."""
        return frozenset(frozenset(self.factors[place].text for place in term) for term in self.terms)


@lru_cache(maxsize=64)
def parse(formula: str) -> ParsedFormula:
    """Raise ValueError for bad syntax, and for anything off the whitelist."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if len(formula) > _MOST_LETTERS:
        raise ValueError(f"The formula has {len(formula):,} characters, and the limit is {_MOST_LETTERS:,}.")
    try:
        masked = _mask_formula(formula)
        if "~" in masked:
            raise ValueError("A formula of covariates has no left-hand side. Give only what follows the '~'.")
        _check_expansion(masked)
        terms = [[factor.expr for factor in term.factors] for term in Formula(masked)]
        if ["1"] not in terms:
            raise ValueError("A formula cannot remove the intercept. Leave out the '0' or '- 1'.")
        terms.remove(["1"])
        _check_size(terms)
        sources = list(dict.fromkeys(source for term in terms for source in term))
        factors = tuple(map(_read_factor, sources))
    # Python's parser reports deep nesting as a lack of memory, and formulaic's trips on some stray brackets.
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, AttributeError, IndexError) as error:
        reason = _unmask(str(error).partition("\n")[0])
        raise ValueError(f"The formula {shorten(formula, 80)!r} cannot be read ({reason}). {_ALLOWED}") from None
    columns = dict.fromkeys(name for factor in factors for name in columns_in(factor.expression))
    return ParsedFormula(factors, tuple(tuple(map(sources.index, term)) for term in terms), tuple(columns))


def columns_in(expression: Expression) -> list[str]:
    if expression.operation == "column":
        return [expression.value]
    return [name for operand in expression.operands for name in columns_in(operand)]


def refuse_idle_operators(formula: str) -> None:
    """Raise at an operator that does nothing to the terms, since the writer must have meant arithmetic.

    `parse` lets these pass, because a saved model may have been fitted with one.
    """
    for node in _syntax_nodes(_mask_formula(formula)):
        if len(getattr(node, "args", ())) != 2 or (symbol := node.operator.symbol) == "+":
            continue
        left, right = (_terms_in(side) for side in node.args)
        is_own_power = symbol in ("**", "^") or (symbol in ("*", ":", "/") and left == right)
        if is_own_power and len(left) == 1:
            term = _unmask(":".join(sorted(*left)))
            raise ValueError(
                f"In a formula {symbol!r} forms interactions, and {term!r} has none with itself, so the power would "
                f"be lost. Write a power as I({term} ** 2)."
            )
        if symbol == "-" and not left & right:
            term = _unmask(":".join(sorted(min(right, key=sorted))))
            raise ValueError(
                f"In a formula '-' removes a term, but {term!r} is not among those before it. "
                "Write a difference as I(a - b)."
            )


def _terms_in(node: Any) -> set[frozenset[str]]:
    return {frozenset(factor.expr for factor in term.factors) for term in node.to_terms()}


def _syntax_nodes(masked: str) -> list[Any]:
    """Return formulaic's nodes, each before its operands."""
    from formulaic.parser import DefaultFormulaParser

    nodes: list[Any] = [DefaultFormulaParser().get_ast(masked)]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    return nodes


def _mask_formula(formula: str) -> str:
    return " ".join(_NAME_OR_STRING.sub(_mask, formula).split()).removeprefix("~")


def _mask(match: re.Match[str]) -> str:
    """Spell quoted text in hexadecimal, so that no parser takes its letters for syntax or normalises them."""
    word = match[0]
    if word[0] in "'\"":
        kind = "text"
        word = ast.literal_eval(word)
    else:
        kind = "name"
        word = word.strip("`")
        if word.isascii() and word.isidentifier() and not _MASK.match(word) and match[0] == word:
            return word
    return f" _{kind}_{word.encode().hex()} "


def _unmask(source: str) -> str:
    def spell(match: re.Match[str]) -> str:
        word = _unmasked(match)
        return repr(word) if match[1] == "text" else word if word.isidentifier() else f"`{word}`"

    return _MASK.sub(spell, source)


def _unmasked(match: re.Match[str]) -> str:
    return bytes.fromhex(match[2]).decode()


def _check_expansion(masked: str) -> None:
    """A short formula can stand for billions of terms, so count them before they are formed."""
    counts: dict[int, int] = {}
    work = 0
    for node in reversed(_syntax_nodes(masked)):
        sizes = [counts[id(part)] for part in getattr(node, "args", ())]
        match node.operator.symbol if hasattr(node, "operator") else None:
            case None:
                count = 1
            case "+" | "-" | "/" | "in":
                count = sum(sizes)
            case ":":
                count = sizes[0] * sizes[1]
            case "*":
                count = sizes[0] * sizes[1] + sum(sizes)
            case "**" | "^" if (power := str(node.args[1])) in map(str, range(1, _HIGHEST_POWER + 1)):
                count = sizes[0] ** int(power)
            case symbol:
                raise ValueError(f"This use of {symbol!r} is not allowed in a formula. {_ALLOWED}")
        counts[id(node)] = count
        work += max(count - sum(sizes), 0)
        if work > _MOST_PRODUCTS:
            raise ValueError("The formula expands to too many terms. Use fewer interactions.")


def _check_size(terms: list[list[str]]) -> None:
    if not terms:
        raise ValueError("The formula names no covariate.")
    if len(terms) > MOST_COLUMNS:
        raise ValueError(f"The formula expands to too many terms: the limit is {MOST_COLUMNS:,}.")
    if max(map(len, terms)) > _MOST_INTERACTING:
        raise ValueError(f"An interaction may have at most {_MOST_INTERACTING} factors.")


def _read_factor(source: str) -> Factor:
    # A column may share its name with a keyword, such as class.
    node = ast.Name(source) if source.isidentifier() else ast.parse(source.strip(), mode="eval").body
    match _call(node):
        case "C", [inner]:
            factor = Factor(_text(node), _read_expression(inner), is_categorical=True)
        case "C", [inner, coding]:
            factor = Factor(
                _text(node), _read_expression(inner), is_categorical=True, reference=_read_reference(coding)
            )
        case "poly", [inner, ast.Constant(int(degree))] if 1 <= degree <= _HIGHEST_POWER:
            factor = Factor(_text(node), Expression("scale", _text(node), (_read_expression(inner),)), degree=degree)
        case _:
            expression = _read_expression(node)
            factor = Factor(expression.text, expression)
    if not columns_in(factor.expression):
        raise ValueError(f"{shorten(factor.text, 80)!r} in the formula is constant: it reads no column.")
    return factor


def _read_reference(node: ast.expr) -> Any:
    match _call(node):
        case "Treatment", []:
            return None
        case "Treatment", [inner]:
            node = inner
    reference = _constant(node)
    if reference is None:
        raise _refusal(node)
    return reference


def _read_expression(node: ast.expr, depth: int = 0) -> Expression:
    if depth > _DEEPEST:
        raise ValueError(f"The formula nests more than {_DEEPEST} operations.")

    def expression(operation: str | np.ufunc, *operands: ast.expr) -> Expression:
        parts = tuple(_read_expression(operand, depth + 1) for operand in operands)
        return Expression(operation, _text(node), parts)

    constant = _constant(node)
    if constant is not None:
        return Expression("constant", _text(node), value=constant)
    match node:
        case ast.Name(name):
            name = _unmasked(mask) if (mask := _MASK.fullmatch(name)) else name
            return Expression("column", name, value=name)
        case ast.UnaryOp(operator, operand) if type(operator) in ARITHMETIC:
            return expression(ARITHMETIC[type(operator)], operand)
        case ast.BinOp(_, ast.Pow(), power) if not _is_small_number(_constant(power)):
            raise _refusal(node)
        case ast.BinOp(left, operator, right) if type(operator) in ARITHMETIC:
            return expression(ARITHMETIC[type(operator)], left, right)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in COMPARISONS:
            return expression(COMPARISONS[type(comparison)], left, right)
    match _call(node):
        case "Q", [inner] if isinstance(column := _constant(inner), str):
            return Expression("column", column, value=column)
        case "I", [inner]:
            return _read_expression(inner, depth + 1)._replace(text=_text(node))
        case "center", [inner]:
            return expression("center", inner)
        case "scale" | "standardize", [inner]:
            return expression("scale", inner)
        case function, [inner] if function in FUNCTIONS:
            return expression(FUNCTIONS[function], inner)
    raise _refusal(node)


def _call(node: ast.expr) -> tuple[str, list[ast.expr]]:
    """A call's function and arguments, or no name if it is something else."""
    match node:
        case ast.Call(ast.Name(name), arguments, []):
            return name, arguments
        case ast.Call(ast.Attribute(ast.Name("np"), name), arguments, []) if name in FUNCTIONS:
            return name, arguments
        case (
            ast.Call(ast.Name("C" as name), [_] as arguments, [ast.keyword("reference", last)])
            | ast.Call(ast.Name("poly" as name), [_] as arguments, [ast.keyword("degree", last)])
            | ast.Call(ast.Name("Treatment" as name), [] as arguments, [ast.keyword("reference", last)])
        ):
            return name, [*arguments, last]
    return "", []


def _constant(node: ast.expr) -> str | float | None:
    match node:
        case ast.Name(name) if (mask := _MASK.fullmatch(name)) and mask[1] == "text":
            return _unmasked(mask)
        case ast.Constant(int(number) | float(number)) if number <= sys.float_info.max:
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))) if number <= sys.float_info.max:
            return -number
    return None


def _is_small_number(power: str | float | None) -> bool:
    return isinstance(power, int | float) and abs(power) <= _HIGHEST_POWER


def _text(node: ast.expr) -> str:
    return _unmask(ast.unparse(node))


def _refusal(node: ast.expr) -> ValueError:
    return ValueError(f"{shorten(_text(node), 80)!r} is not allowed in a formula. {_ALLOWED}")
