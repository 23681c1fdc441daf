"""The command's defaults: a flag beats a variable, which beats the configuration file."""

from __future__ import annotations

import math
import os
import re
import shlex
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_args

import attrs

from gjc_sdk._base.files import read_text
from gjc_sdk._base.text import excerpt
from gjc_sdk.discover.doctor import Setting
from gjc_sdk.discover.repository import locate
from gjc_sdk.errors import UsageError
from gjc_sdk.operate.consent import AllowList
from gjc_sdk.transport.router import TransportName

_MAX_BYTES = 2**20
_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("It must be text in quotes, and not empty.")
    return value.strip()


def _transport(value: object) -> str:
    if (name := str(value).strip().lower()) not in get_args(TransportName):
        raise ValueError(f"It must be one of {', '.join(get_args(TransportName))}.")
    return name


def _operations(value: object) -> list[str]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError('It must be a list of names, such as ["turn.prompt"].')
    return sorted(AllowList(*names).names)


def _seconds(value: object) -> float:
    try:
        if 0 < (seconds := float(str(value))) < math.inf:
            return seconds
    except ValueError:
        pass
    raise ValueError("It must be a number of seconds, more than 0.")


def _count(value: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", str(value).strip()):
        raise ValueError("It must be a whole number, 1 or more.")
    return int(str(value))


def _switch(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _YES_OR_NO:
        raise ValueError("It must be true or false.")
    return _YES_OR_NO[word]


class Key(NamedTuple):
    variable: str
    read: Callable[[object], Any]


KEYS = {
    "transport": Key("GJC_SDK_TRANSPORT", _transport),
    "gjc": Key("GJC_BIN", _text),
    "agent-dir": Key("GJC_SDK_AGENT_DIR", _text),
    "allow": Key("GJC_SDK_ALLOW", _operations),
    "timeout": Key("GJC_SDK_TIMEOUT", _seconds),
    "start-broker": Key("GJC_SDK_START_BROKER", _switch),
    "max-reply-bytes": Key("GJC_SDK_MAX_REPLY_BYTES", _count),
}
"""The settings, by the names of their flags."""

# These grant consent, or choose the program that runs and the settings that it obeys.
_NEED_TRUST = ("allow", "gjc", "agent-dir")


class Settings(NamedTuple):
    """What flags, variables and the file say.

    Attributes:
        given: What the command's flags say.
        standing: What the variables and the file say, and so holds for the next command too.
        ignored: A warning for each key of the file that is not obeyed.
    """

    path: Path
    given: dict[str, Setting]
    standing: dict[str, Setting]
    ignored: dict[str, str]

    def get(self, key: str) -> Setting | None:
        return self.given.get(key) or self.standing.get(key)


def read_settings() -> Settings:
    home = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    # A relative path would name a file in whatever repository we are in.
    home = home if home.is_absolute() else Path(os.path.expanduser("~/.config"))  # noqa: PTH111
    path = home / "gjc-sdk" / "config.toml"
    standing, ignored = _read_file(path) if os.path.lexists(path) else {}, {}
    for name in _NEED_TRUST:
        if name in standing and (cause := _why_untrusted(path, KEYS[name].variable)):
            del standing[name]
            ignored[name] = f"`{name}` in {path} is ignored, because {cause}"
    for name, key in KEYS.items():
        if (value := os.environ.get(key.variable, "")).strip():
            standing[name] = _setting(name, value, key.variable)
    return Settings(path, {}, standing, ignored)


def _setting(name: str, value: object, origin: str) -> Setting:
    try:
        return Setting(key=name, value=KEYS[name].read(value), origin=origin)
    except ValueError as error:
        raise _invalid(origin, f"{name} has a bad value. {error}") from None


def _read_file(path: Path) -> dict[str, Setting]:
    import tomllib  # Most commands find no file.

    if path.exists() and not path.is_file():
        raise _invalid(str(path), "This is not a file.")
    text = re.sub(r"\r\n?", "\n", read_text(path, limit=_MAX_BYTES))
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        advice = 'Each line is like: transport = "cli"'
        raise _invalid(str(path), f"This is not TOML: {error}. {advice}") from None
    found: dict[str, Setting] = {}
    for written, value in table.items():
        name, origin = written.strip().lower().replace("_", "-"), _place(path, text, written)
        if name not in KEYS:
            known = ", ".join(KEYS)
            raise _invalid(origin, f"'{excerpt(written, 40)}' is not a setting. Use {known}.")
        if name in found:
            raise _invalid(origin, f"{name} is set twice.")
        found[name] = setting = _setting(name, value, origin)
        if name == "agent-dir" or (name == "gjc" and os.sep in setting.value):
            place = path.parent / os.path.expanduser(setting.value)  # noqa: PTH111
            found[name] = attrs.evolve(setting, value=str(place))
    return found


def _place(path: Path, text: str, key: str) -> str:
    pattern = re.compile(rf"""[ \t\[]*["']?{re.escape(key)}["']?[ \t]*[=.\]]""")
    lines = (number for number, line in enumerate(text.split("\n"), 1) if pattern.match(line))
    return f"{path}, line {number}" if (number := next(lines, None)) else str(path)


def _why_untrusted(path: Path, variable: str) -> str | None:
    """Say why somebody other than the user could have written this file, if anybody could."""
    real = path.resolve()
    for directory in (path.parent, real.parent):
        if (place := locate(directory)) is None or place.in_git:
            return (
                f"the file is inside a Git repository, where agents write. Set {variable} instead."
            )
    # Whoever can write to a directory can replace what is in it, unless it is sticky.
    above = [*path.parent.parents, *real.parent.parents]
    for part in (real, real.parent, path.parent, *above):
        status = part.stat()
        writers = stat.S_IWOTH if part in above else stat.S_IWOTH | stat.S_IWGRP
        is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        if status.st_mode & writers and not is_sticky:
            return f"others can write to {part}. Run: chmod go-w {shlex.quote(str(part))}"
        if part not in above and status.st_uid not in (0, os.geteuid()):
            return f"{part} belongs to another user."
    return None


def _invalid(place: str, cause: str) -> UsageError:
    return UsageError("invalid_config", f"{place}: {cause}")
