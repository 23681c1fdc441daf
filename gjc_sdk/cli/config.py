"""The table of the command's settings. A flag beats a variable, which beats the file."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, get_args

import click

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.paths import is_whole, program_path, user_path
from gjc_sdk._base.spans import seconds_in
from gjc_sdk._base.text import excerpt, printable
from gjc_sdk.core import MAX_REPLY_BYTES, AllowList, TransportName
from gjc_sdk.doctor import Setting
from gjc_sdk.errors import UsageError

_MAX_BYTES = 2**20


class Span(click.ParamType):  # type: ignore[type-arg]  # Generic only in newer Clicks.
    """Seconds, or a span such as `1h30m`."""

    name = "span"

    def convert(self, value: Any, param: click.Parameter | None, ctx: object) -> float:
        return seconds_in(param.opts[0] if param else "It", str(value))


class _Operations(click.ParamType):  # type: ignore[type-arg]
    name = "names"

    def convert(self, value: Any, param: object, ctx: object) -> list[str]:
        return sorted(AllowList(value).names)


class _Command(click.ParamType):  # type: ignore[type-arg]
    name = "command"

    def convert(self, value: Any, param: object, ctx: object) -> list[str]:
        return _command(value, Path()) if value else []


def _command(value: object, base: Path) -> list[str]:
    """Read a program and its arguments, from a list or from words as a shell would split them."""
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise click.BadParameter("A quotation in it is not closed.") from None
    if not (isinstance(words, list) and words and all(isinstance(w, str) for w in words)):
        raise click.BadParameter('It must be a program and its arguments: ["program", "argument"].')
    return [program_path(words[0], base), *words[1:]]


def found_program(command: list[str]) -> tuple[str, ...]:
    """Refuse `notify` now if it could not be run in the night."""
    if not command:
        return ()
    if (program := shutil.which(command[0])) is None:
        raise _invalid("notify", f"'{excerpt(command[0])}' is no program that can be run.")
    return str(Path(program).absolute()), *command[1:]


def standing_notify() -> tuple[str, ...]:
    """Return the `notify` of the variable or the file, for a task that a tool starts."""
    return found_program(read_settings().in_force("notify").value)


class Key(NamedTuple):
    """A setting that a flag, a variable and the file can all give.

    Attributes:
        needs_trust: It grants consent, or chooses the program that runs or the settings of that.
    """

    variable: str
    type: click.ParamType[Any]
    default: Any
    needs_trust: bool = False


KEYS = {
    "transport": Key(
        "GJC_SDK_TRANSPORT", click.Choice(get_args(TransportName), case_sensitive=False), "auto"
    ),
    "gjc": Key("GJC_BIN", click.STRING, "gjc", needs_trust=True),
    "agent-dir": Key("GJC_SDK_AGENT_DIR", click.STRING, None, needs_trust=True),
    "allow": Key("GJC_SDK_ALLOW", _Operations(), [], needs_trust=True),
    "timeout": Key("GJC_SDK_TIMEOUT", Span(), DEFAULT_TIMEOUT),
    "start-broker": Key("GJC_SDK_START_BROKER", click.BOOL, False),
    "max-reply-bytes": Key("GJC_SDK_MAX_REPLY_BYTES", click.IntRange(min=1), MAX_REPLY_BYTES),
    "notify": Key("GJC_SDK_NOTIFY", _Command(), [], needs_trust=True),
}
"""The settings, by the names of their flags."""


class Configuration(NamedTuple):
    """What flags, variables and the file say.

    Attributes:
        given: What the command's flags say.
        standing: What the variables and the file say, and so holds for the next command too.
    """

    path: Path
    given: dict[str, Setting]
    standing: dict[str, Setting]

    def get(self, key: str) -> Setting | None:
        return self.given.get(key) or self.standing.get(key)

    def in_force(self, key: str) -> Setting:
        return self.get(key) or Setting(key=key, value=KEYS[key].default, origin="default")


def read_settings() -> Configuration:
    home = os.environ.get("XDG_CONFIG_HOME", "")
    # A relative path would name a file in whatever repository we are in.
    path = (user_path(home) if is_whole(home) else _usual_home()) / "gjc-sdk" / "config.toml"
    standing = _read_file(path) if os.path.lexists(path) else {}
    for name, key in KEYS.items():
        if (value := os.environ.get(key.variable, "")).strip():
            standing[name] = _setting(name, value, key.variable, Path())
    return Configuration(path, {}, standing)


def _usual_home() -> Path:
    try:
        return user_path("~/.config")
    except UsageError:  # A container's user may have no home, and then has no file either.
        return Path(os.devnull)


def _setting(name: str, value: object, origin: str, base: Path) -> Setting:
    try:
        return Setting(key=name, value=_value(name, value, base), origin=origin)
    except (click.BadParameter, UsageError) as error:
        raise _invalid(origin, f"{name} has a bad value. {excerpt(error.message, 900)}") from None


def _value(name: str, value: object, base: Path) -> Any:
    if name == "notify":
        return _command(value, base)
    if name == "allow" and isinstance(value, list):
        return KEYS[name].type(",".join(map(str, value)))
    if KEYS[name].type is click.STRING and not isinstance(value, str):
        raise click.BadParameter("It must be text in quotes.")
    if not (text := str(value).strip()):
        raise click.BadParameter("It is empty.")
    if name == "gjc":
        return program_path(text, base)
    return str(user_path(text, base)) if name == "agent-dir" else KEYS[name].type(text)


def _read_file(path: Path) -> dict[str, Setting]:
    from gjc_sdk.storage.toml import TomlFile  # Most commands find no file.

    if path.exists() and not path.is_file():
        raise _invalid(str(path), "This is not a file.")
    file = TomlFile(path, limit=_MAX_BYTES, code="invalid_config")
    found = {}
    for key, value in file.top.items():
        if (name := key.replace("_", "-")) not in KEYS:
            cause = f"'{excerpt(name, 40)}' is not a setting. Use {', '.join(KEYS)}."
            raise file.mistake(0, key, cause)
        found[name] = _setting(name, value, file.place(0, key), path.parent)
    _refuse_if_untrusted(path, found)
    return found


def _refuse_if_untrusted(path: Path, found: Mapping[str, Setting]) -> None:
    from gjc_sdk.cli.trust import why_untrusted

    names = [name for name in found if KEYS[name].needs_trust]
    if names and (cause := why_untrusted(path)):
        variables = " and ".join(KEYS[name].variable for name in names)
        raise _invalid(
            found[names[0]].origin,
            f"{' and '.join(names)} cannot be trusted, because {cause}, or use {variables} in "
            f"place of {'these keys' if names[1:] else 'this key'}.",
        )


def _invalid(place: str, cause: str) -> UsageError:
    return UsageError("invalid_config", printable(f"{place}: {cause}"))
