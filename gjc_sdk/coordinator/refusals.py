"""From the Coordinator's several ways of saying no to one typed error. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final, Literal

from gjc_sdk._base.json import JsonObject, dumps, list_at, object_at, text_at
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk.core import details_in, malformed
from gjc_sdk.errors import Certainty, CommandError, GjcError

Actor = Literal["caller", "operator"]

_CODE = re.compile(r"[a-z][a-z0-9_]{0,99}")
_MAX_CAUSE = 1000
_ENABLE_WORKTREES = "The operator must set the session command to `gjc --worktree`."
_WIDEN_ROOTS = "The operator can add it to roots= or GJC_COORDINATOR_MCP_WORKDIR_ROOTS."
_START_AGAIN = "No session was started. Try again with a new reference."
_LIST_AGAIN = "List the questions again."

# Refusals that come before anything is done: who can lift each, and how.
_UNTRIED: dict[str, tuple[Actor, str]] = {
    "invalid_worktree_name": ("caller", "Give a Git branch name without spaces or a leading -."),
    "worktree_required": ("caller", "Name a worktree for this task."),
    "worktree_in_use": (
        "caller",
        "Another live session holds that worktree, and its edits may be there. Do not start the "
        "same work again: follow that session, or name another worktree.",
    ),
    "worktree_not_enabled": ("operator", _ENABLE_WORKTREES),
    "worktree_required_without_worktree_mode": ("operator", _ENABLE_WORKTREES),
    "worktree_bucket_not_ignored": ("operator", ""),
    "state_not_ignored": ("operator", ""),
    "mutation_class_disabled": (
        "operator",
        "Allow it, and name it in mutations= or GJC_COORDINATOR_MCP_MUTATIONS if either is set.",
    ),
    "workdir_outside_allowed_roots": ("operator", _WIDEN_ROOTS),
    "workdir_roots_required": ("operator", _WIDEN_ROOTS),
    "artifact_outside_allowed_roots": ("operator", _WIDEN_ROOTS),
    "artifact_state_root_denied": ("caller", "The Coordinator's own state cannot be read."),
    "artifact_unavailable": ("caller", "It must be a regular file, and GJC must run on Linux."),
    "force_not_authorized": ("operator", "Forced stops need force_stop=True at start-up."),
    "not_ephemeral": ("caller", "GJC stops this kind of session only with force=True."),
    "active_turn": ("caller", "Wait for its turn, or report that turn as cancelled first."),
    "active_turn_exists": ("caller", "Wait for that turn, or send again with queue=True."),
    "delivery_pending": ("caller", "Try again shortly."),
    "not_live": ("caller", "Nothing is sent to a session that GJC calls not live."),
    "session_not_activated": ("caller", "Activate the session first."),
    "runtime_authority_unavailable": ("caller", "GJC registers only sessions that it started."),
    "workspace_mismatch": ("caller", "Give the cwd that the session was started with."),
    "idempotency_conflict": ("caller", "That reference belongs to another write. Use a new one."),
    "unknown_turn": ("caller", "Check the id and the state root. A stop deletes its turns."),
    "cursor_ahead": ("caller", "The state was wiped, or is another's. Start with no cursor."),
    "validation_rejected": ("caller", "The question still waits. Give another answer."),
    "ownership_mismatch": ("caller", _LIST_AGAIN),
    "gate_not_pending": ("caller", f"This answer was not taken. {_LIST_AGAIN}"),
    "unknown_tool": ("operator", "Upgrade GJC to use it."),
    "model_profile_registry_error": ("operator", "Check GJC's model configuration."),
    "broker_unavailable": ("operator", "Start a GJC session, or pass start_broker=True."),
    **dict.fromkeys(
        (
            "invalid_input",
            "invalid_request",
            "invalid_session_id",
            "invalid_turn_id",
            "mpreset_conflict",
            "mutation_call_not_allowed",
            "not_bound",
            "not_found",
            "not_idle",
            "not_prepared",
            "resource_gone",
            "retire_not_allowed",
            "retired",
            "retirement_proof_stale",
            "session_not_activatable",
            "steer_declined",
            "task_required",
            "turn_not_active",
            "turn_session_mismatch",
            "unknown_model",
            "unknown_model_profile",
            "unknown_session",
        ),
        ("caller", ""),
    ),
    "endpoint_stale": ("caller", "The session's process has ended or changed."),
}

# From a call that starts a session, these say that none was started, and so no task was sent.
START_FAILURES: dict[str, tuple[Actor, str]] = {
    "worktree_preparation_timeout": ("caller", _START_AGAIN),
    "dependency_preparation_timeout": ("caller", _START_AGAIN),
    "readiness_timeout": ("caller", _START_AGAIN),
    "startup_admission_timeout": ("caller", _START_AGAIN),
    "startup_admission_refused": ("operator", ""),
    "spawn_failed": (
        "operator",
        "Check that `gjc` starts in this repository. On a busy machine it can also be too slow: "
        "then try again with a new reference.",
    ),
    "broker_request_unavailable": ("operator", "Check GJC with `gjc-sdk doctor`."),
    "incarnation_unavailable": ("operator", "GJC could not identify the session's process."),
}

# Where `Client` has a code for the same fault, one handler serves both.
_OUR_NAMES = {"session_not_live": "not_live"}

# A read that gets one of these will get it again.
_PERMANENT = frozenset(
    {
        "cursor_ahead",
        "invalid_session_id",
        "invalid_turn_id",
        "not_found",
        "resource_gone",
        "turn_session_mismatch",
        "unknown_session",
        "unknown_turn",
        "workdir_outside_allowed_roots",
        "workdir_roots_required",
    }
)


class RefusalError(CommandError):
    """The Coordinator said no, or its settings rule the call out.

    Attributes:
        who_acts: `caller` if another call could succeed, `operator` if the settings or the
            machine must change first, and `None` if that is not known.
        details: All that GJC sent with the refusal, without secrets: such as `turn_id`,
            `diagnostic` or `available_profiles`.
    """

    def __init__(
        self, code: str, message: str, *, who_acts: Actor | None = None, **known: Any
    ) -> None:
        super().__init__(code, message, **known)
        self.who_acts: Final = who_acts

    def _details(self) -> dict[str, Any]:
        return {**super()._details(), "who_acts": self.who_acts}


def refuse(
    code: str, cause: str, details: Mapping[str, Any] | None = None, *, starting: bool = False
) -> RefusalError:
    """Make the error for a code. Only a code known to come before any effect is `not-applied`."""
    actor, advice = (_UNTRIED | START_FAILURES if starting else _UNTRIED).get(code, (None, ""))
    certainty: Certainty = "not-applied" if actor else "unknown"
    return RefusalError(
        code,
        f"{cause}. {advice}".rstrip(),
        certainty=certainty,
        retryability="yes"
        if code == "delivery_pending"
        else "no"
        if code in _PERMANENT
        else "unknown",
        details=details,
        who_acts=actor,
    )


def task_not_sent(error: GjcError, list_command: str) -> RefusalError | None:
    """Make a failure definite if it is the broker's, which comes before any task is sent."""
    if not isinstance(error, RefusalError):
        return None
    # This code can also be about a prompt. Only the broker's words tell the two apart.
    said = text_at(object_at(error.details, "error"), "message") or ""
    is_start = error.code == "terminal_uncertain" and said.startswith("Lifecycle terminal evidence")
    if not is_start and error.code != "broker_bootstrap_failed":
        return None
    message = (
        f"{error.message} GJC did not see the session start, so it did not send the task. Its "
        "Coordinator allows a start only 10 s, which a busy machine can miss. Try again with a new "
        f"reference. An idle session may be left, which this shows: {list_command}"
    )
    return RefusalError(
        error.code, message, certainty="not-applied", details=error.details, who_acts="caller"
    )


def successful(reply: JsonObject, verb: str, *, starting: bool = False) -> JsonObject:
    """Return a reply that says `ok`, or raise what it says instead."""
    if not isinstance(reply.get("ok"), bool):
        raise malformed(verb, "it says neither success nor failure")
    if reply["ok"]:
        return reply
    code = _code_of(reply)
    said = text_at(object_at(reply, "error"), "message") or text_at(reply, "reason") or code
    said = excerpt(scrub(said[:4000]), _MAX_CAUSE).rstrip(".")
    cause = f"{verb} failed ({code})" + ("" if said == code else f": {said}")
    details = scrub(reply) | details_in(object_at(reply, "error"))
    if diagnostic := details.get("diagnostic"):
        words = diagnostic if isinstance(diagnostic, str) else dumps(diagnostic).decode()
        cause += f". GJC's diagnostic: {excerpt(scrub(words[:4000]), _MAX_CAUSE).rstrip('.')}"
    if profiles := list_at(details, "available_profiles"):
        cause += f". The profiles are {excerpt(', '.join(map(str, profiles)), _MAX_CAUSE)}"
    raise refuse(code, cause, details, starting=starting)


def _code_of(reply: JsonObject) -> str:
    code = text_at(object_at(reply, "error"), "code")
    if reply.get("state") == "prepared" and code == "unavailable":
        return "session_not_activated"
    # GJC 0.12 gives any exception's text as the reason, and prefixes its own.
    reason = (text_at(reply, "reason") or "").partition(":")[0].removeprefix("coordinator_")
    for candidate in (reason, code or ""):
        if _CODE.fullmatch(candidate):
            return _OUR_NAMES.get(candidate, candidate)
    result = object_at(reply, "result")
    declined = result.get("accepted") is False and result.get("status") != "uncertain"
    return "steer_declined" if reply.get("delivery") == "steer" and declined else "unavailable"
