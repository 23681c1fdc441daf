"""Keeping the user's default model profile, on a GJC that gives it up for a session's model."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.json import JsonObject, loads, object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.errors import SetupError
from gjc_sdk.transport.program import Program, logged

_KEY = "modelProfile.default"
_VERB = "config get"


async def refuse_if_replaced(
    program: Program, model: str, cwd: str, deadline: Deadline, *, instead: str
) -> None:
    """Refuse to start a session in `cwd` with this model, unless no default profile is at stake.

    Args:
        instead: How this caller names a profile, which GJC never saves.
    """
    # A GJC that does not say its version passes for the newest, which is no proof.
    if await program.version(deadline) and not program.dialect_so_far.model_replaces_profile:
        return
    setting = await _read(program, Path(cwd), deadline)
    if setting is None:
        risk = f"any default model profile, and `gjc {_VERB} {_KEY}` did not say if you have one"
    elif "value" in setting:
        risk = f"your default model profile, {excerpt(str(setting['value']))}"
    else:
        return
    raise SetupError(
        "unsupported",
        f"This GJC would save {excerpt(model)} in place of {risk}. No session was started. "
        f"Upgrade to GJC 0.19 or later, or {instead}.",
        certainty="not-applied",
    )


async def _read(program: Program, cwd: Path, deadline: Deadline) -> JsonObject | None:
    """Ask GJC, which also reads the project's settings. An unset one has no `value`."""
    arguments = ["config", "get", _KEY, "--json"]
    with logged(_VERB, argv=arguments):
        output = await program.run(arguments, verb=_VERB, deadline=deadline, cwd=cwd)
    # A launcher may print a banner first.
    start = output.stdout.find(b"\n{") + 1
    with suppress(ValueError):
        setting = object_at(loads(output.stdout[start:]))
        if output.status == 0 and setting.get("key") == _KEY:
            return setting
    return None
