"""What the Hermes plugin runs for each call. All that decides what a run may do is here.

The plugin writes a request as one line of JSON. The bridge prints `{"ask": TEXT}` for each write
that needs a person, reads the answer as a line, and ends with `{"result": TEXT}`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, in_thread, run_blocking
from gjc_sdk._base.json import JsonObject, loads, object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk.core.driving import ANSWER
from gjc_sdk.errors import ConsentError, GjcError, UsageError
from gjc_sdk.hermes import coordinator, origins, plugin_files, slash
from gjc_sdk.hermes.record import RECORD, Installed, read_record
from gjc_sdk.hermes.replies import Message, Reply
from gjc_sdk.hermes.settings import CONFIG, YamlSettings
from gjc_sdk.mcp import asking
from gjc_sdk.mcp.asking import Ask
from gjc_sdk.mcp.budget import MAX_CHARS, spell
from gjc_sdk.mcp.tasks import Notify
from gjc_sdk.mcp.toolbox import Toolbox
from gjc_sdk.mcp.writes import AsSeen
from gjc_sdk.notices.plain import plain
from gjc_sdk.notices.questions import Question, Questions

_NO_OTHER_WAY = " Do not try another way."


class Caller(NamedTuple):
    """A run of Hermes's. `ask` is `None` if nobody can be asked there."""

    home: Path
    origin: str | None
    ask: Ask | None = None
    message: Message | None = None
    notify: Notify = tuple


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
    raise ConsentError("origin_refused", cause + _NO_OTHER_WAY, certainty="not-applied")


async def call_tool(caller: Caller, name: str, arguments: JsonObject) -> str:
    """Call a tool under the rule of origin, the installed consent and `--ask`.

    It returns a `gjc-sdk.tool-result` or a `gjc-sdk.error` document, as text.
    """
    try:
        setup = admit(caller)
        questions = _questions(caller, setup)
        as_seen = Reply(questions, caller.message).gate_for if caller.message else None
        return await _call(caller, setup, name, arguments, as_seen)
    except GjcError as error:
        return spell(error.to_dict())


async def _call(
    caller: Caller, setup: Installed, name: str, arguments: JsonObject, as_seen: AsSeen | None
) -> str:
    if name in setup.write_tools:
        admit(caller, writes=True)
    async with _toolbox(setup, as_seen, caller.notify) as toolbox:
        text = await toolbox.call(name, arguments, caller.ask or _nobody)
    result = object_at(loads(text), "result")
    is_new = result.get("outcome") == "applied" and not result.get("repeated")
    if as_seen and is_new and "gate" in arguments:
        with suppress(GjcError):  # The answer stands. The next bare reply is then asked back.
            _questions(caller, setup).note_answer(result["session_id"], arguments["gate"])
    return text


async def judge_coordinator(caller: Caller, name: str, arguments: JsonObject) -> str:
    """Refuse a call of the Coordinator's, which keeps its rights for as long as it runs."""
    writes = bool(arguments.get("allow_mutation"))  # Without it, GJC refuses every change.
    setup = admit(caller, writes=writes)
    if writes:
        block = object_at(YamlSettings(caller.home / CONFIG).data, "mcp_servers")
        env = object_at(block, setup.coordinator or "", "env")
        if setup.is_revoked or coordinator.MUTATIONS not in env:
            message = f"The Coordinator is read-only, so nothing was sent.{_NO_OTHER_WAY}"
            raise ConsentError("not_approved", message, certainty="not-applied")
        if setup.ask:
            message = asking.message_for(name, "GJC's Coordinator", None, None, arguments)
            await (caller.ask or _nobody)(message, asking.ASK_SECONDS)
    return ""


async def brief(caller: Caller) -> str:
    """Return what the model should know of the open questions of the caller's chat."""
    with suppress(GjcError):
        setup = admit(caller)
        if caller.message is not None:
            reply = Reply(_questions(caller, setup), caller.message)
            return reply.briefing(can_answer=_can_answer(caller, setup))
    return ""


async def command(caller: Caller, arguments: str) -> str:
    """Do `/gjc`, under the same rules as a tool, and return the reply for a person."""
    try:
        setup = admit(caller)
        questions = _questions(caller, setup)
        if found := slash.ANSWER.fullmatch(arguments.strip()):
            return await _answer(caller, setup, questions.named(found[1]), found[2])
        if arguments.strip():
            return slash.USAGE
        async with _toolbox(setup) as toolbox:
            read = await toolbox.read_overview()
        where = "this machine" if setup.everywhere else ", ".join(setup.repos)
        return slash.overview_text(read, where, questions, can_answer=_can_answer(caller, setup))
    except GjcError as error:
        return plain(error.message.removesuffix(_NO_OTHER_WAY))


async def _answer(caller: Caller, setup: Installed, question: Question, words: str) -> str:
    if "answer" not in setup.write_tools:
        return f"Nothing was sent. To answer from here, install with --allow {ANSWER}."
    if question.answered:
        return f"Nothing was sent. Question {question.id} has been answered already."

    async def ask(message: str, seconds: float) -> None:
        await (caller.ask or _nobody)(plain(message), seconds)

    try:
        arguments = slash.arguments_of(question, words)
    except UsageError as error:
        return f"Nothing was sent. {error.message}"
    text = await _call(
        caller._replace(ask=ask), setup, "answer", arguments, lambda *_: question.gate
    )
    return slash.outcome_text(question, arguments, object_at(loads(text)))


def _can_answer(caller: Caller, setup: Installed) -> bool:
    return ANSWER in setup.allow and origins.levels(setup)[caller.origin or ""] == origins.WRITE


def _questions(caller: Caller, setup: Installed) -> Questions:
    return Questions(plugin_files.state_dir(setup, caller.home))


async def _probe(caller: Caller) -> str:
    """Do all that a first call needs, for `hermes check`, which is no run of Hermes's."""
    async with _toolbox(read_record(caller.home / RECORD) or Installed()) as toolbox:
        await toolbox.probe()
    return "{}"


ACTIONS: dict[str, Callable[..., Awaitable[str]]] = {
    "tool": call_tool,
    "coordinator": judge_coordinator,
    "briefing": brief,
    "command": command,
    "probe": _probe,
}
"""What the plugin can ask for. Each gets the caller and the request's details."""


def _toolbox(setup: Installed, as_seen: AsSeen | None = None, notify: Notify = tuple) -> Toolbox:
    return Toolbox(
        setup.repos,
        setup.gjc_options,
        everywhere=setup.everywhere,
        state_dir=setup.context_dir,
        timeout=DEFAULT_TIMEOUT,
        max_chars=MAX_CHARS,
        allow=setup.allow,
        tasks=setup.tasks,
        notify=notify,
        # Hermes's own `approvals.timeout` is what ends the wait.
        ask_timeout=asking.ASK_SECONDS if setup.ask and setup.write_tools else None,
        as_seen=as_seen,
    )


async def _nobody(_message: str, _seconds: float) -> None:
    raise ConsentError(
        "cannot_ask",
        "This write must be put to the user, and nobody can be asked in this run. Nothing was "
        "sent. The user can ask for it in a chat, or in `hermes chat` at a terminal.",
        certainty="not-applied",
    )


async def _through_plugin(message: str, _seconds: float) -> None:
    _say(ask=message)
    asking.need_acceptance(json.loads(await in_thread(sys.stdin.readline) or "null"))


def _say(**line: str) -> None:
    sys.stdout.write(f"{json.dumps(line)}\n")
    sys.stdout.flush()


def main(notify: Notify) -> None:
    request = json.loads(sys.stdin.readline())
    ask = _through_plugin if request["can_ask"] else None
    origin, told = request["origin"], request.get("message")
    message = Message.of(origin, told) if origin and told else None
    caller = Caller(Path(request["home"]), origin, ask, message, notify)
    try:
        result = run_blocking(lambda: ACTIONS[request["action"]](caller, **request["details"]))
    except GjcError as error:
        result = spell(error.to_dict())
    _say(result=result)
