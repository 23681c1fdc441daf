"""What the Hermes plugin runs for each call. All that decides what a run may do is here.

The plugin writes a request as one line of JSON. The bridge prints `{"ask": TEXT}` for each write
that needs a person, reads the answer as a line, and ends with `{"result": TEXT}`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, in_thread, run_blocking
from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import ConsentError, GjcError
from gjc_sdk.hermes import origins
from gjc_sdk.hermes.record import RECORD, Installed, read_record
from gjc_sdk.mcp import asking
from gjc_sdk.mcp.asking import Ask
from gjc_sdk.mcp.budget import MAX_CHARS, spell
from gjc_sdk.mcp.catalogue import write_tools
from gjc_sdk.mcp.toolbox import Toolbox

# Hermes's own `approvals.timeout` is what ends the wait.
_ASK_SECONDS = 300


class Caller(NamedTuple):
    """A run of Hermes's. `ask` is `None` if nobody can be asked there."""

    home: Path
    origin: str | None
    ask: Ask | None = None


def admit(caller: Caller, *, writes: bool = False) -> Installed:
    """Return what is installed, or refuse a caller whose origin has no right to it.

    The record is read anew each time, so that rights which were taken away end at once.
    """
    setup = read_record(caller.home / RECORD) or Installed()
    level = origins.levels(setup).get(caller.origin or "", origins.NONE)
    if not setup.has_tools:
        cause = "gjc-sdk's tools are not installed any more."
    elif caller.origin is None:
        cause = "It is not known where this run came from, so it may not use GJC."
    elif level == origins.NONE or (writes and level != origins.WRITE):
        origin, wanted = excerpt(caller.origin), origins.WRITE if writes else origins.READ
        cause = (
            f"A run from {origin} may not {'write to' if writes else 'read'} GJC sessions. Only "
            f"the user can change that, with `gjc-sdk hermes install --grant {origin}={wanted}`."
        )
    else:
        return setup
    raise ConsentError(
        "origin_refused", f"{cause} Do not try another way.", certainty="not-applied"
    )


async def call_tool(caller: Caller, name: str, arguments: JsonObject) -> str:
    """Call a tool under the rule of origin, the installed consent and `--ask`.

    It returns a `gjc-sdk.tool-result` or a `gjc-sdk.error` document, as text.
    """
    try:
        setup = admit(caller)
        if name in write_tools(setup.allow):
            admit(caller, writes=True)
        async with _toolbox(setup) as toolbox:
            return await toolbox.call(name, arguments, caller.ask or _nobody)
    except GjcError as error:
        return spell(error.to_dict())


async def _probe(caller: Caller) -> str:
    """Do all that a first call needs, for `hermes check`, which is no run of Hermes's."""
    async with _toolbox(read_record(caller.home / RECORD) or Installed()) as toolbox:
        await toolbox.probe()
    return "{}"


ACTIONS: dict[str, Callable[..., Awaitable[str]]] = {"tool": call_tool, "probe": _probe}
"""What the plugin can ask for. Each gets the caller and the request's details."""


def _toolbox(setup: Installed) -> Toolbox:
    return Toolbox(
        setup.repos,
        setup.gjc_options,
        everywhere=setup.everywhere,
        state_dir=setup.context_dir,
        timeout=DEFAULT_TIMEOUT,
        max_chars=MAX_CHARS,
        allow=setup.allow,
        ask_timeout=_ASK_SECONDS if setup.ask else None,
    )


async def _nobody(_message: str, _seconds: float) -> None:
    raise ConsentError(
        "cannot_ask",
        "Each write must be put to the user, and nobody can be asked in this run. Nothing was "
        "sent. The user can ask for it in a chat, or in `hermes chat` at a terminal.",
        certainty="not-applied",
    )


async def _through_plugin(message: str, _seconds: float) -> None:
    _say(ask=message)
    asking.need_acceptance(json.loads(await in_thread(sys.stdin.readline) or "null"))


def _say(**line: str) -> None:
    sys.stdout.write(f"{json.dumps(line)}\n")
    sys.stdout.flush()


def main() -> None:
    request = json.loads(sys.stdin.readline())
    ask = _through_plugin if request["can_ask"] else None
    caller = Caller(Path(request["home"]), request["origin"], ask)
    try:
        result = run_blocking(lambda: ACTIONS[request["action"]](caller, **request["details"]))
    except GjcError as error:
        result = spell(error.to_dict())
    _say(result=result)


if __name__ == "__main__":
    main()
