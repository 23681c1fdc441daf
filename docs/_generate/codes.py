"""Find every error code and every `reason` in the source, and lay out their entries.

`codes.toml` has the cause and the remedy of each. A test holds it against what is found here.
"""

import ast
import functools
import re
import tomllib
from pathlib import Path

from tables import table

from gjc_sdk.classify import Label, Reason
from gjc_sdk.coordinator import refusals
from gjc_sdk.tasks.wording import STOPPED_BY
from gjc_sdk.transport import envelope

PACKAGE = Path(__file__).parents[2] / "gjc_sdk"
ENTRIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

# The simulator imitates GJC's codes, and the selftest only compares codes. The findings of
# `hermes check` are no errors, and each says in its own message what to do.
NOT_OURS = ("testing/", "selftest/checks/", "hermes/findings", "hermes/route_check")
# For each call that takes a code or a reason, which of its arguments that is.
CODE_AT = {"uncertain": 0, "refuse": 0, "unavailable": 2, "_document": 4}
REASON_AT = {"inferred": 3, "unknown": 2, "as_stale": 0, "Judgement": 1, "_ended": 0, "Ruling": 0}
REASON_AT |= {"Sequel": 1, "going_on": 0}
# Functions that return one, alone or as the last of a pair.
RETURN_A_CODE = {"_code_of"}
RETURN_A_REASON = {"judge", "_cause", "_ending"}
# Dictionaries of codes: those that have them as keys, which are read whole, and as values.
TABLES = {"_UNTRIED", "START_FAILURES"}
VALUES_ARE_CODES = {"_EXIT_CODES", "fates"}
# Codes that the source puts together at run time. One that is not listed here is an error.
COMPOSED = {
    "field_{self.label}": [f"field_{label}" for label in Label],
    "invalid_{kind}_id": ["invalid_session_id", "invalid_turn_id"],
    "http_{failure.status}": ["http_NNN"],
}
_LEAVES = (ast.Name, ast.Attribute, ast.Constant, ast.expr_context, ast.arg)


@functools.cache
def _modules():
    paths = [
        path
        for path in PACKAGE.rglob("*.py")
        if not path.relative_to(PACKAGE).as_posix().startswith(NOT_OURS)
    ]
    return [ast.parse(path.read_text("utf-8")) for path in paths]


def _bindings(nodes):
    """Yield each name that these nodes give a value, with the expression."""
    for node in nodes:
        if isinstance(node, ast.arguments):
            names = [argument.arg for argument in reversed(node.args)]
            yield from zip(names, reversed(node.defaults), strict=False)
        elif (
            isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr)
            and node.value
        ):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = zip(target.elts, node.value.elts, strict=False)
            yield from ((_name(name), value) for name, value in pairs)


def _name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _words(node, scopes):
    """Return the words that an expression can stand for. `scopes` maps names to expressions."""
    match node:
        case ast.Constant(value=str(word)) if re.fullmatch(r"[a-z]+(_[a-z]+)*", word):
            return {word}
        case ast.Attribute(ast.Attribute(ast.Name("Reason"), member), "value"):
            return {Reason[member].value}
        case ast.JoinedStr() if " " not in (text := ast.unparse(node)[2:-1]):
            return set(COMPOSED[text])
        case ast.Name(id=name):
            parts = next((scope[name] for scope in scopes if name in scope), [])
            scopes = [{name: []}, *scopes]  # A name can be given a value that uses that name.
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.DictComp():
            parts = [node.value]
        case ast.BoolOp() | ast.Dict():
            parts = node.values
        case ast.Tuple() | ast.Set() | ast.List():
            parts = node.elts
        case ast.Call(func=ast.Attribute(attr="get", value=mapping)):
            parts = (
                [mapping, *node.args[1:]] if _name(mapping) in VALUES_ARE_CODES else node.args[1:]
            )
        case ast.Call(func=ast.Name(id="str" | "excerpt" | "frozenset" | "as_code")):
            parts = node.args[:1]
        case _:
            parts = []
    return {word for part in parts for word in _words(part, scopes)}


def _places(nodes, key, positions, returns_one):
    """Yield the expressions in a function that give a `code` or a `reason`, or are held to one."""
    for node in nodes:
        match node:
            case ast.Call(func=callee) if _name(callee) in positions:
                yield from node.args[positions[_name(callee)] :][:1]
            case ast.keyword(arg=name) if name == key:
                yield node.value
            case ast.Compare(left=left) if _name(left) == key:
                yield from (other for other in node.comparators if _name(other) not in TABLES)
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                yield from (value for name, value in pairs if getattr(name, "value", "") == key)
            case ast.Return(value=value) if returns_one:
                yield value.elts[-1] if isinstance(value, ast.Tuple) else value


def _scope(nodes):
    scope = {}
    for name, value in _bindings(nodes):
        scope.setdefault(name, []).append(value)
    return scope


@functools.cache
def _functions():
    """Return each function's name, its nodes, and the scopes in which its names are looked up."""
    imported = _scope(node for module in _modules() for node in module.body)
    imported = {name: values for name, values in imported.items() if name and name.isupper()}
    found = []
    for module in _modules():
        outer = _scope(module.body)
        for function in ast.walk(module):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                nodes = [n for n in ast.walk(function) if not isinstance(n, _LEAVES)]
                found.append((function.name, nodes, [_scope(nodes), outer, imported]))
    return found


def _scan(key, positions, returning):
    return {
        word
        for name, nodes, scopes in _functions()
        for place in [*scopes[0].get(key, ()), *_places(nodes, key, positions, name in returning)]
        for word in _words(place, scopes)
    }


def _error_classes():
    classes = [n for module in _modules() for n in module.body if isinstance(n, ast.ClassDef)]
    names = {"GjcError"}
    for _ in range(3):  # As deep as the tree of errors goes.
        names |= {node.name for node in classes if names & set(map(_name, node.bases))}
    return names


@functools.cache
def error_codes():
    """Return the codes that the package raises, and those of GJC's that it knows by name."""
    positions = CODE_AT | dict.fromkeys([*_error_classes(), "__init__"], 0)
    known = {*envelope.DEFINITE_FAILURES, *envelope._ADVICE, *envelope.CONFLICTS}
    known |= {*refusals._UNTRIED, *refusals.START_FAILURES}
    return _scan("code", positions, RETURN_A_CODE) | known


@functools.cache
def reasons():
    """Return the reasons. Some are the codes of errors, which any error's code can be."""
    found = _scan("reason", REASON_AT, RETURN_A_REASON)
    for fact in ("error_code", "unseen", "delay"):  # The judge makes these a reason.
        found |= _scan(fact, {}, ())
    tables = (n for m in _modules() for n in m.body if isinstance(n, ast.Assign | ast.AnnAssign))
    for table_of_judgements in tables:
        for place in _places(ast.walk(table_of_judgements), "reason", {"Judgement": 1}, False):
            found |= _words(place, [])
    return found | {*map(str, Reason), *STOPPED_BY}


def entries(kind):
    return [code for group in ENTRIES[kind].values() for code in group]


def sections(kind):
    parts = []
    for title, group in ENTRIES[kind].items():
        rows = ([f"`{code}`", *texts] for code, texts in sorted(group.items()))
        head = ["Code" if kind == "errors" else "Reason", "Cause", "What to do"]
        parts += [f"## {title}", table(head, rows)]
    return "\n\n".join(parts)
