"""Which runner is meant, and the settings that the orchestrator passes in variables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import positive
from gjc_sdk.errors import UsageError
from gjc_sdk.transport.program import Command

RUN_MODE = "hermes-fallback"
"""The orchestrator's name for the one mode that a runner without a native path resolves to."""

DEFAULT_TIMEOUT = 4 * 3600.0
DEFAULT_GRACE = 30.0
DEFAULT_SILENCE = 1800.0

_MODES = ("auto", "native", "phased", "basic", "fallback")
# How each reads a prompt on stdin and prints its answer.
_NATIVE = {"claude": ("claude", "--print"), "codex": ("codex", "exec", "-")}


class Choice(NamedTuple):
    """A runner by name. `argv` is empty for `hermes` and `gjc`."""

    name: str
    argv: Sequence[str] = ()


def choose(runner: Command | None) -> Choice:
    is_forced = _mode() == "fallback"
    if runner is None:
        runner = _variable("RED_AFK_RUNNER") or "hermes"
    word = runner.lower() if isinstance(runner, str) else ""
    if word in ("hermes", "gjc"):
        return Choice(word)
    argv = _NATIVE.get(word) or words("runner", runner)
    name = Path(argv[0]).name
    if name in _NATIVE and not is_forced:
        raise UsageError(
            "native_runner",
            f"/afk has its own path for {name}, which does more than this fallback. "
            "Use that, or force the fallback with RED_AFK_RUN_MODE=fallback.",
        )
    return Choice(name, argv)


def words(name: str, command: Command) -> list[str]:
    """Turn a program, or a program and its arguments, into an argv. No shell is involved."""
    try:
        given = [command] if isinstance(command, str | os.PathLike) else list(command)
        argv = [os.fsdecode(word) for word in given]
    except TypeError:
        argv = []
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise UsageError("invalid_argument", f"{name} must be a word or a list of arguments.")
    if isinstance(given[0], os.PathLike):
        argv[0] = str(Path(argv[0]).expanduser().absolute())
    return argv


def seconds(name: str, given: float | None, variable: str, default: float) -> float:
    """Take a time from the caller, else from the orchestrator's variable."""
    if given is not None:
        return positive(name, given)
    try:
        value = float(_variable(variable) or default)
    except ValueError:
        value = 0
    return positive(variable, value)


def _mode() -> str:
    mode = _variable("RED_AFK_RUN_MODE").lower() or "auto"
    if mode not in _MODES:
        raise UsageError(
            "invalid_argument",
            f"RED_AFK_RUN_MODE is '{excerpt(mode)}'. Choose from {', '.join(_MODES)}.",
        )
    return mode


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
