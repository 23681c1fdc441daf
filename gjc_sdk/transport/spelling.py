"""The `gjc-sdk` commands that messages, events and tools suggest."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from gjc_sdk.transport.program import Program


class Spelling(NamedTuple):
    """Spells, for a shell, a command that reaches this very GJC from any directory."""

    program: Program
    transport: str | None = None

    def __call__(self, name: str, *arguments: str, flags: Sequence[str] = ()) -> str:
        transport = (
            ["--transport", str(self.transport)] if self.transport not in (None, "auto") else []
        )
        options = [*self.program.flags(), *transport, *flags]
        looks_like_flag = any(argument.startswith("-") for argument in arguments)
        words = [*options, "--", *arguments] if looks_like_flag else [*arguments, *options]
        return shlex.join(["gjc-sdk", *name.split(), *words])
