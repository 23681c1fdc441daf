"""The list of tools, and the way of each call through policy, the ledger and the records."""

from __future__ import annotations

import time
from functools import partial

from .. import host
from ..calls import Call
from ..codec import decode, encode
from ..mcp import AdapterServer, ToolResponse
from ..recordings import recording
from . import prompts, reads, sessions
from .desk import Desk
from .policy import Policy, RefusedError, coded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..store import Store

    Json = dict[str, Any]
    Tool = Callable[[Desk, Json], Json]


def _not_simulated(_desk: Desk, _given: Json) -> Json:
    raise coded("invalid_input", "The simulator has no Codex hand-off and no operator repair.")


_READS: dict[str, Tool] = {
    tool.__name__: tool
    for tool in (
        reads.list_sessions,
        reads.read_status,
        reads.read_tail,
        reads.read_turn,
        reads.await_turn,
        reads.list_questions,
        reads.watch_events,
        reads.read_coordination_status,
        reads.list_artifacts,
        reads.read_artifact,
        reads.read_codex_handoff,
    )
}
_WRITES: dict[str, tuple[str, Tool]] = {
    "start_session": ("sessions", prompts.start_session),
    "register_session": ("sessions", sessions.register_session),
    "activate_session": ("sessions", sessions.activate_session),
    "stop_session": ("sessions", sessions.stop_session),
    "send_prompt": ("sessions", prompts.send_prompt),
    "delegate_plan": ("sessions", partial(prompts.delegate, workflow="plan")),
    "delegate_execute": ("sessions", partial(prompts.delegate, workflow="execute")),
    "delegate_team": ("sessions", partial(prompts.delegate, workflow="team")),
    "submit_question_answer": ("questions", prompts.submit_question_answer),
    "report_status": ("reports", prompts.report_status),
    "register_codex_handoff": ("sessions", _not_simulated),
    "ack_codex_handoff": ("sessions", _not_simulated),
    "retire_start_session": ("sessions", _not_simulated),
}
_NEWER_INPUTS = {
    "gjc_coordinator_start_session": {"worktree": "string", "model": "string"},
    "gjc_coordinator_send_prompt": {"steer": "boolean", "turn_id": "string"},
    "gjc_delegate_plan": {"worktree": "string"},
    "gjc_delegate_execute": {"worktree": "string"},
}
_RETIRE_INPUTS = (
    "cwd session_id state_root endpoint_generation endpoint_mtime_ms process_incarnation "
    "host_incarnation remote_create_key lifecycle_request_id creation_idempotency_key "
    "request_digest idempotency_key allow_mutation"
)
_LONGEST_WAIT_MS = {"await_turn": 1_800_000, "watch_events": 30_000}
_POLL_SECONDS = 0.02


class _ToolReply(ToolResponse):
    def send(self, text: bytes, status: int) -> None:
        expired = text.startswith(b'{"ok":false,"reason":"timeout","wait_expired":true')
        super().send(text, 0 if expired else status)


class CoordinatorServer(AdapterServer):
    name = "gjc-coordinator-mcp"
    transport = "coordinator"
    tool_response = _ToolReply

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._policy = Policy(store.legacy)
        self._absent = "retire_start_session" if store.legacy else "delegate_team"

    def tools(self) -> list[Json]:
        tools: list[Json] = recording("coordinator/02-tools-list")["stdout"]["result"]["tools"]
        if self.store.legacy:
            return tools
        for tool in tools:
            for name, kind in _NEWER_INPUTS.get(tool["name"], {}).items():
                tool["inputSchema"]["properties"][name] = {"type": kind}
        schema = {"type": "object", "properties": {name: {} for name in _RETIRE_INPUTS.split()}}
        retire = {"name": "gjc_coordinator_retire_start_session", "inputSchema": schema}
        return [tool for tool in tools if tool["name"] != "gjc_delegate_team"] + [retire]

    def prepare(self, tool: str, arguments: Json) -> tuple[Call, Callable[[], object]]:
        name = tool.removeprefix("gjc_").removeprefix("coordinator_")
        call = Call(name, arguments.get("session_id"), arguments)
        if name == self._absent or (name not in _READS and name not in _WRITES):
            return call, lambda: {"ok": False, "reason": "unknown_tool", "tool": tool}
        return call, lambda: self._patiently(name, arguments)

    def _greeting(self, params: Json) -> Json:
        greeting: Json = recording("coordinator/01-initialize")["stdout"]["result"]
        greeting["serverInfo"]["version"] = self.store.version
        return greeting

    def _patiently(self, name: str, given: Json) -> Json:
        wait = min(given.get("timeout_ms", 1000), _LONGEST_WAIT_MS.get(name, 0))
        if name == "await_turn":
            wait = wait or 1000
        give_up = time.monotonic() + wait / 1000
        while True:
            reply = self._once(name, given)
            pending = reply.get("timed_out") or reply.get("reason") == "timeout"
            if not pending or time.monotonic() >= give_up:
                return reply
            time.sleep(_POLL_SECONDS)

    def _once(self, name: str, given: Json) -> Json:
        store = self.store
        with store.lock():
            before = store.read_bytes(self._policy.file)
            desk = Desk(store, self._policy, data := decode(before or b"{}"))
            reply = _outcome(_READS.get(name) or partial(self._write, name), desk, given)
            for session in desk.hosts.values():
                session.save()
            if (after := encode(data)) != before:
                store.write_bytes(self._policy.file, after)
        for session in desk.hosts.values():
            if session.data["turn"] and session.data["turn"]["tool"]:
                with host.opened(store, session.id):
                    pass  # Leaving runs the turn's command, with the lock free.
        return reply

    def _write(self, name: str, desk: Desk, given: Json) -> Json:
        kind, tool = _WRITES[name]
        self._policy.mutation(kind, given)
        if name == "stop_session":
            return tool(desk, given)
        key = given.get("idempotency_key")
        if not isinstance(key, str) or not key.strip():
            raise coded("invalid_request", "idempotency_key is required.")
        prompts.check_text(name, given)
        if name == "start_session" or name.startswith("delegate_"):
            self._policy.workdir(given.get("cwd"))
            self._policy.profile(given)
            self._policy.worktree(given)
        if key.strip() not in desk.ledger:
            # A refusal is stored too, and comes back for as long as the key does.
            reply = decode(encode(_outcome(tool, desk, given)))
            desk.ledger[key.strip()] = {"request": [name, given], "reply": reply}
        entry = desk.ledger[key.strip()]
        if entry["request"] != [name, given]:
            raise coded("idempotency_conflict", "idempotency key was used with a different request")
        return dict(entry["reply"])


def _outcome(tool: Tool, desk: Desk, given: Json) -> Json:
    try:
        return {"ok": True, **tool(desk, given)}
    except RefusedError as refusal:
        return refusal.reply
