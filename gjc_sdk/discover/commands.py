"""The `gjc-sdk` commands that messages advise, spelled so that they reach the same GJC."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.clients import twin_of
from gjc_sdk.transport.program import Program

_ASSUMED: ContextVar[Mapping[str, Any]] = ContextVar("assumed")


@contextmanager
def assuming(defaults: Mapping[str, Any]) -> Iterator[None]:
    """Give these `defaults` to the clients that a block makes. No user's client needs any."""
    token = _ASSUMED.set(defaults)
    try:
        yield
    finally:
        _ASSUMED.reset(token)


@attrs.frozen
class CommandLine:
    """Spells, for a shell, a command that reaches this very GJC.

    Attributes:
        defaults: What the user's next command will assume, by option, and so need not be told.
            The library assumes nothing, so its commands work from any directory.
        repo: The repository to name, if it is not the program's own.
    """

    program: Program
    transport: str | None = None
    defaults: Mapping[str, Any] = attrs.field(factory=lambda: _ASSUMED.get({}))
    repo: Path | None = None

    def __call__(self, name: str, *arguments: str, flags: Sequence[str] = ()) -> str:
        settings = {
            "repo": self.repo or self.program.cwd,
            "gjc": self.program.path,
            "agent_dir": self.program.agent_dir,
            "transport": self.transport,
        }
        assumed = {"gjc": shutil.which("gjc"), "transport": "auto"}
        assumed |= {key: str(value) for key, value in self.defaults.items() if value is not None}
        options = [
            word
            for key, value in settings.items()
            if value is not None and str(value) != assumed.get(key)
            for word in (f"--{key.replace('_', '-')}", str(value))
        ]
        options += flags
        if "--allow" in options:
            at = options.index("--allow")
            if {*options[at + 1].split(",")} <= {*(self.defaults.get("allow") or ())}:
                del options[at : at + 2]
        looks_like_flag = any(argument.startswith("-") for argument in arguments)
        words = [*options, "--", *arguments] if looks_like_flag else [*arguments, *options]
        return shlex.join(["gjc-sdk", *name.split(), *words])


def command_line(client: object) -> CommandLine:
    """Return how a client, async or blocking, spells the commands that reach its GJC."""
    found: CommandLine = twin_of(client)._command_line
    return found
