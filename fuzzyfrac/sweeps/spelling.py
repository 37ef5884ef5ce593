"""What a Python function's code says, whatever its name, its place in a file or its comments."""

import ast
import dis
import itertools
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from .digests import digest

SOURCE = "source"
BYTECODE = f"bytecode {sys.implementation.cache_tag}"
_GROWING = {"add", "append", "appendleft", "extend", "insert"}
_UNSPOKEN = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
Definition = ast.FunctionDef | ast.Lambda


class Names(NamedTuple):
    outside: set[str]  # The global and enclosing variables that some code reads.
    grown: set[str]  # The variables that it appends to.
    attributes: set[str]


def spellings(function: FunctionType) -> dict[str, str]:
    """Digests of the bytecode, for this version of Python, and of the source if there is one."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    node = _definition(code, "".join(linecache.getlines(code.co_filename, function.__globals__)))
    source = {SOURCE: digest(_syntax(node.args), _syntax(node.body))} if node else {}
    return {BYTECODE: digest(_instructions(code)), **source}


def is_same_code(first: dict[str, str], second: dict[str, str]) -> bool | None:
    """None if there is no telling: the versions of Python differ, and a source is missing."""
    shared = first.keys() & second.keys()
    return any(first[key] == second[key] for key in shared) if shared else None


def names_in(code: CodeType) -> Names:
    names = Names(set(code.co_freevars), set(), set())
    for inner in _nested(code):
        names.attributes.update(inner.co_names)
        steps = (x for x in dis.get_instructions(inner) if x.opname != "EXTENDED_ARG")
        for step, following in itertools.pairwise(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.outside.add(step.argval)
            is_growing = following.opcode in dis.hasname and following.argval in _GROWING
            if is_growing and step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                names.grown.add(step.argval)
    return names


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[object]:
    def operand(value: object) -> object:
        if isinstance(value, CodeType):
            return _instructions(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    steps = [
        (x.opname, operand(x.argval), None if x.opcode in dis.hasconst else x.arg)
        for x in dis.get_instructions(code)
    ]
    # Python 3.11 does not resolve the names of a call's keywords, so they come from the constants.
    tuples = [repr(x) for x in code.co_consts if isinstance(x, tuple)]
    return [steps, tuples, code.co_varnames, code.co_argcount, code.co_exceptiontable.hex()]


@lru_cache(maxsize=8)
def _parsed(text: str) -> tuple[list[Definition], set[CodeType]]:
    """A file's functions, as syntax and as code. A notebook compiles each statement on its own."""
    with warnings.catch_warnings(action="ignore"):  # The file has given its warnings already.
        try:
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            modules = [compile(unit, "", "exec", dont_inherit=True) for unit in units]
        except (SyntaxError, ValueError):
            return [], set()
    nodes = [node for node in ast.walk(tree) if isinstance(node, Definition)]
    return nodes, {code for module in modules for code in _nested(module)}


def _definition(code: CodeType, text: str) -> Definition | None:
    nodes, compiled = _parsed(text)
    if code not in compiled:  # There is no file, or it was edited after it ran.
        return None
    places = [
        (line, start)
        for line, last, start, end in code.co_positions()
        if line and start and (line, start) != (last, end)
    ]

    def holds_the_code(node: Definition) -> bool:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            return (node.name, first) == (code.co_name, code.co_firstlineno)
        body = node.body
        start = (body.lineno, body.col_offset)
        end = (body.end_lineno or 0, body.end_col_offset or 0)
        is_here = (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
        return is_here and all(start <= place <= end for place in places)

    found = list(filter(holds_the_code, nodes))
    return found[0] if len(found) == 1 else None  # Nested lambdas on one line are ambiguous.


def _syntax(node: object) -> object:
    """The tree without docstrings or annotations, nor empty fields, which new Pythons add."""
    if isinstance(node, list):
        return [
            _syntax(x)
            for x in node
            if not (isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant))
        ]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {
        name: _syntax(value)
        for name, value in ast.iter_fields(node)
        if name not in _UNSPOKEN and value is not None and value != []
    }
    return [type(node).__name__, fields]
