"""Tools can read the public surface: hints at run time, and stubs in an editor."""

import ast
import inspect
import runpy
import typing

import jedi
import pydantic
import pytest

from gjc_sdk import AsyncClient, Client, Handle
from tests.support.docs import ROOT
from tests.support.public import attributes, callables, exported, is_ours

STUBS = runpy.run_path(ROOT / "docs" / "_generate" / "stubs.py")


def hinted():
    """Return whatever has hints: callables, and classes for their attributes."""
    return callables() | {name: cls for name, cls in exported().items() if inspect.isclass(cls)}


def classes_in(hint):
    if isinstance(hint, list):  # A Callable's parameters.
        parts = hint
    else:
        parts = typing.get_args(hint)
        if inspect.isclass(origin := typing.get_origin(hint) or hint):
            yield origin
    for part in parts:
        yield from classes_in(part)


def test_the_hints_of_every_public_callable_and_class_resolve():
    failures = {}
    for name, thing in hinted().items():
        try:
            typing.get_type_hints(thing)
        except (NameError, TypeError) as error:
            failures[name] = str(error)

    assert {"gjc_sdk.Client.send", "gjc_sdk.Client.__init__", "gjc_sdk.Outcome"} <= set(hinted())
    assert failures == {}


def test_every_type_in_a_public_signature_or_attribute_is_exported():
    public = {id(thing) for thing in exported().values()}
    # No user holds one of these: a field's rule, a fault's keywords, the simulator's files.
    declarations = {"Spec", "Aim", "Store"}
    hidden = {}
    for name, thing in hinted().items():
        try:
            hints = typing.get_type_hints(thing)
        except NameError:
            continue  # The test above names it.
        for key, hint in hints.items():
            for cls in filter(is_ours, classes_in(hint)) if not key.startswith("_") else ():
                if id(cls) not in public and cls.__name__ not in declarations:
                    hidden.setdefault(f"{cls.__module__}.{cls.__name__}", name)

    assert not hidden, "\n".join(f"{cls}, in {name}" for cls, name in hidden.items())


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("send", {"session": "@fix-tax", "prompt": "Go"}),
        ("snapshot", {"session": None}),
        ("overview", {"scope": "all"}),
        ("wait", {"handle": {"session_id": "s", "op_ref": "r"}}),
    ],
)
def test_an_agent_framework_can_make_a_tool_of_a_method(name, given):
    method = getattr(Client, name)
    hints, (_, *parameters) = (
        typing.get_type_hints(method),
        inspect.signature(method).parameters.values(),
    )
    fields = {
        p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters
    }
    model = pydantic.create_model(name, **fields)

    assert set(given) <= set(model.model_json_schema()["properties"])
    for key, value in given.items():
        assert getattr(model(**given), key) == (Handle(**value) if key == "handle" else value)


def test_a_blocking_generator_is_not_hinted_as_async():
    returned = typing.get_type_hints(Client.watch)["return"]

    assert typing.get_origin(returned).__name__ == "Generator"


@pytest.mark.parametrize("cls", STUBS["TWINS"], ids=lambda cls: cls.__name__)
def test_a_stub_is_what_make_generate_would_write(cls):
    def members(source):
        (stub,) = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
        for node in ast.walk(stub):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = " ".join(node.value.split())  # The formatter lays docstrings out.
        return [ast.unparse(node) for node in stub.body]

    assert members(STUBS["stub_path"](cls).read_text()) == members(STUBS["stub"](cls))


@pytest.mark.slow
def test_an_editor_shows_the_clients_arguments_and_verbs(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))

    def typed(code):
        return jedi.Script(
            f"import gjc_sdk\n{code}",
            project=jedi.Project(ROOT),
            environment=jedi.InterpreterEnvironment(),
        )

    def shown(code):
        return [parameter.name for parameter in typed(code).get_signatures()[0].params]

    offered = {found.name for found in typed("gjc_sdk.Client('.').").complete()}

    assert shown("gjc_sdk.Client(") == list(inspect.signature(AsyncClient).parameters)
    assert shown("gjc_sdk.Client('.').send(") == [*inspect.signature(Client.send).parameters][1:]
    assert offered >= set(attributes(AsyncClient)) - {"aclose"}
