"""A program that was written against a release still runs: names, parameters and flags."""

import inspect
import re
import typing
from pathlib import Path
from pkgutil import resolve_name

import click
import pytest

from gjc_sdk.cli.main import gjc_sdk as root_command
from tests.support.public import attributes
from tests.support.signatures import call

RELEASES = sorted(Path(__file__).parent.glob("*/public.txt"))
# The same calls succeed with the new default, and more besides.
CHANGED_DEFAULTS = {("transport", "'cli'", "'auto'")}


def parameters(signature):
    """Split `f(a, *, b=1)` into positional parameters and keyword ones, each with its default."""
    positional, keyword = {}, {}
    group = positional
    for word in filter(None, signature.partition("(")[2].removesuffix(")").split(", ")):
        name, _, default = word.partition("=")
        if name != "*":
            group[name] = default
        if name.startswith("*"):
            group = keyword
    return positional, keyword


def signature_breaks(old, new):
    (old_positional, old_keyword), (new_positional, new_keyword) = map(parameters, (old, new))
    if list(new_positional)[: len(old_positional)] != list(old_positional):
        yield "its positional parameters changed"
    yield from (f"{name} is no longer a keyword" for name in old_keyword.keys() - new_keyword)
    before = old_positional | old_keyword
    for name, default in (new_positional | new_keyword).items():
        was = before.get(name)
        if was is None and not default and not name.startswith("*"):
            yield f"the new {name} is required"
        if was and was != default and (name, was, default) not in CHANGED_DEFAULTS:
            yield f"the default of {name} changed"


def command_breaks(words):
    command = root_command
    while words and words[0][0].islower():
        if (command := command.get_command(None, words.pop(0))) is None:
            yield "the command is gone"
            return
    options = [p for p in command.params if isinstance(p, click.Option)]
    arguments = [p.name.upper() for p in command.params if p not in options]
    old_arguments = [word for word in words if word[0] != "-"]
    if arguments[: len(old_arguments)] != old_arguments:
        yield "its arguments changed"
    flags = {flag for option in options for flag in option.opts}
    yield from (f"{word} is gone" for word in words if word[0] == "-" and word not in flags)
    for p in command.params:
        if p.required and not {*p.opts, p.name.upper()} & set(words):
            yield f"the new {p.name} is required"


def breaks(line):
    """Say in which ways today's package no longer keeps one pinned line."""
    name, rest = re.fullmatch(r"([\w.-]+)(.*)", line).groups()
    if name == "gjc-sdk":
        return list(command_breaks(rest.split()))
    try:
        thing = resolve_name(name)
    except (AttributeError, ImportError):
        return ["it is gone"]
    match rest.split():
        case ["=", value]:
            return [] if str(thing.value) == value else ["its value changed"]
        case ["is", other]:
            return [] if thing is resolve_name(other) else ["they are no longer the same"]
        case ["has", *keys]:
            return [f"{key} is gone" for key in keys if key not in attributes(thing)]
        case ["takes", *words]:
            return [f"{word} is gone" for word in words if word not in typing.get_args(thing)]
        case []:
            return []
    function = thing.__init__ if inspect.isclass(thing) else thing
    return list(signature_breaks(line, call(name, function)))


@pytest.mark.parametrize("pinned", RELEASES, ids=lambda path: path.parent.name)
def test_everything_that_a_release_offered_still_works(pinned):
    lines = pinned.read_text().splitlines()

    assert len(lines) > 400
    assert {line: found for line in lines if (found := breaks(line))} == {}


@pytest.mark.parametrize(
    "line",
    [
        "gjc_sdk.Nothing",
        "gjc_sdk.Handle(op_ref, session_id)",
        "gjc_sdk.Handle(session_id)",
        "gjc_sdk.Handle has colour",
        "gjc_sdk.Scope takes repo galaxy",
        "gjc_sdk.Label.STALE = old",
        "gjc_sdk.Client is gjc_sdk.AsyncClient",
        "gjc_sdk.Client.wait(handle, *, timeout=5.0)",
        "gjc_sdk.Client.wait(handle, *, timeout=600.0, colour=None)",
        "gjc-sdk nothing",
        "gjc-sdk list --colour",
        "gjc-sdk status REF SESSION",
        "gjc-sdk status SESSION",
    ],
)
def test_the_check_notices_a_break(line):
    assert breaks(line)
