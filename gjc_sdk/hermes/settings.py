"""Where Hermes keeps its settings, read as Hermes reads them and changed one entry at a time."""

from __future__ import annotations

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from gjc_sdk._base.files import read_text
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import ABSENT
from gjc_sdk._base.text import decode, excerpt
from gjc_sdk.core import StrPath
from gjc_sdk.errors import UsageError

Keys = tuple[str, ...]

CONFIG = "config.yaml"
ROUTES = "webhook_subscriptions.json"
MAX_BYTES = 2**19

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_ENV_LINE = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)


def absolute(path: StrPath) -> Path:
    """Write a path so that it means the same from any directory. Symlinks stay."""
    if not os.fspath(path):
        raise UsageError("invalid_argument", "A path is empty. Is a shell variable not set?")
    return Path(os.path.normpath(user_path(path)))


def effective_home(home: StrPath | None = None, profile: str | None = None) -> Path:
    """Follow Hermes's own rules, in which the active profile beats even `HERMES_HOME`."""
    if home is None:
        home = os.environ.get("HERMES_HOME", "").strip() or "~/.hermes"
    given = absolute(home)
    if given.exists() and not given.is_dir():
        raise UsageError("invalid_argument", f"{given} is not a directory. Name Hermes's home.")
    if profile is None and is_profile(given):
        return given
    root = root_of(given)
    marker = root / "active_profile"
    if profile is None and marker.is_file():
        profile = read_text(marker, limit=1024).strip() or None
    name = "default" if profile is None else profile.strip().lower()
    if name == "default":
        return root
    if not _PROFILE_NAME.fullmatch(name) or not (root / "profiles" / name).is_dir():
        raise UsageError(
            "no_such_profile",
            f"{root} has no profile '{excerpt(name, 64)}'. Make it with `hermes profile create`, "
            "or name another with --profile.",
        )
    return root / "profiles" / name


def is_profile(home: Path) -> bool:
    return home.parent.name == "profiles"


def root_of(home: Path) -> Path:
    """Return the home of the default profile, which holds the other profiles."""
    return home.parents[1] if is_profile(home) else home


def variables(home: Path) -> dict[str, str]:
    """Read the switches, numbers and ids in a home's `.env`, which beat Hermes's other settings."""
    path = home / ".env"
    # Hermes also takes a file that is not UTF-8, and all that we look for in it is ASCII.
    text = decode(path.read_bytes(), str(path), "replace") if path.is_file() else ""
    return dict(_ENV_LINE.findall(text))


def dotted(path: Keys) -> str:
    return excerpt(".".join(path))


def lookup(data: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        if not isinstance(data, dict) or key not in data:
            return default
        data = data[key]
    return data


def names_at(data: Any, *path: str) -> list[str]:
    """Return the names in a list or the keys of a mapping, and none for anything else."""
    found = lookup(data, *path)
    return [str(name) for name in found] if isinstance(found, list | dict) else []


def is_on(flag: object, *, default: bool) -> bool:
    """Read a switch as Hermes does, which also takes it as text."""
    word = str(flag).strip().lower()
    return word in ("true", "1", "yes", "on") or (
        default and word not in ("false", "0", "no", "off")
    )


class JsonSettings:
    """A file that only programs write. Changes stay in memory; `content` gives the new file.

    Attributes:
        saved: The file as it was read, or `None` if there was none.
        saved_data: What it held then.
    """

    def __init__(self, path: Path, *, start_anew: bool = False) -> None:
        self.path = path
        self._text = read_text(path, limit=MAX_BYTES) if path.exists() and not start_anew else ""
        self.saved = path.read_bytes() if path.exists() else None
        self._changed = False
        data = self._parse(self._text) if self._text.strip() else None
        if not isinstance(data, dict | None):
            raise self._unusable("its top level is not a mapping")
        self.data: dict[str, Any] = data or {}
        self.saved_data = self.data

    def get(self, path: Keys) -> Any:
        """Return the value at `path`, or `ABSENT`."""
        return lookup(self.data, *path, default=ABSENT)

    def set(self, path: Keys, value: Any) -> None:
        """Give `path` this value, or with `ABSENT` remove it. Only what differs is touched."""
        for depth in range(1, len(path)):
            above = self.get(path[:depth])
            if not (above is ABSENT or isinstance(above, dict | None)):
                raise self._unusable(f"{dotted(path[:depth])} is not a mapping")
        old = self.get(path)
        if old == value:
            return
        if isinstance(old, dict) and isinstance(value, dict) and old.keys() & value.keys():
            for key in {**value, **old}:
                self.set((*path, key), value.get(key, ABSENT))
            return
        self.data = _with(self.data, path, value)
        self._text = self._edit(path, value)
        self._changed = True

    @property
    def content(self) -> bytes | None:
        if not self._changed:
            return self.saved
        return self._text.encode()

    def _parse(self, text: str) -> Any:
        try:
            # Hermes takes a byte-order mark here for a syntax error, so we write none.
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._unusable(f"it is not JSON ({error})") from None

    def _edit(self, path: Keys, value: Any) -> str:
        return json.dumps(self.data, indent=2) + "\n"

    def _unusable(self, cause: str, code: str = "invalid_config") -> UsageError:
        return UsageError(
            code, f"Cannot use {self.path}: {cause}. Nothing was changed. Correct it and try again."
        )


class YamlSettings(JsonSettings):
    """A file that people write, whose comments and layout are kept."""

    @property
    def content(self) -> bytes | None:
        content = super().content
        had_mark = (self.saved or b"").startswith(codecs.BOM_UTF8)
        return codecs.BOM_UTF8 + content if content and had_mark and self._changed else content

    def _parse(self, text: str) -> Any:
        from ruamel.yaml.error import YAMLError

        from gjc_sdk.hermes import yaml_text

        # The parser's own messages quote the file, which holds keys.
        try:
            return yaml_text.load(text)
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
            is_tab = mark is not None and text[mark.index : mark.index + 1] == "\t"
            cause = ", where a tab stands in place of spaces" if is_tab else ""
            raise self._unusable(f"it is not valid YAML{where}{cause}") from None
        except (ValueError, TypeError, RecursionError):
            raise self._unusable("it holds an impossible value, or is nested too deep") from None

    def _edit(self, path: Keys, value: Any) -> str:
        """Splice the change in, and accept the result only if it reads as intended."""
        from gjc_sdk.hermes import yaml_text

        try:
            if value is ABSENT:
                text = yaml_text.remove(self._text, path)
            else:
                text = yaml_text.put(self._text, path, value)
            # By their text, since `.nan` equals nothing.
            if (data := self._parse(text) or {}) == self.data or repr(data) == repr(self.data):
                return text
        except (KeyError, UsageError):
            pass
        raise self._unusable(
            f"{dotted(path)} cannot be changed alone, as happens when a section above it is "
            "given twice or shared through a YAML alias",
            "tangled_config",
        )


def _with(data: Any, path: Keys, value: Any) -> Any:
    """Copy along the path only, so that what an alias shares keeps its old value."""
    if not path:
        return value
    copy = dict(data or {})
    copy[path[0]] = _with(copy.get(path[0]), path[1:], value)
    return {key: item for key, item in copy.items() if item is not ABSENT}
