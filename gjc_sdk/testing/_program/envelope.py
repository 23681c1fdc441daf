"""The `gjc.command-error` envelope, which hides most inner codes behind a few."""

from __future__ import annotations

from . import evidence
from .codec import encode, uuid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .errors import GjcError
    from .store import Store

# Each printed code's category and fixed message.
CODES = {
    "usage": ("usage", "The command's arguments are not valid."),
    "invalid_json": ("usage", "The input is not valid JSON."),
    "broker_unavailable": ("unavailable", "The SDK broker is unavailable."),
    "broker_restarting": ("unavailable", "The SDK broker is restarting."),
    "endpoint_stale": ("unavailable", "The SDK endpoint is stale or unavailable."),
    "unavailable": ("unavailable", "The service is unavailable."),
    "busy": ("unavailable", "The session is busy."),
    "authorization_denied": ("authorization", "The operation is not permitted."),
    "timeout": ("timeout", "The request timed out."),
    "wait_timeout": ("timeout", "The request was accepted, and the wait for its end timed out."),
    "uncertain_after_send": ("uncertain", "The request was sent, and its outcome is unknown."),
    "operation_failed": ("operation", "The operation failed."),
    "internal": ("internal", "An internal error occurred."),
    "evidence_unavailable": ("operation", "The retained evidence is unavailable."),
}
_COLLAPSED = {
    "invalid_input": "usage",
    "unknown_operation": "usage",
    "not_found": "endpoint_stale",
    "session_unavailable": "endpoint_stale",
    "reconnect_exhausted": "endpoint_stale",
    "unauthorized": "authorization_denied",
    "forbidden": "authorization_denied",
    "internal": "operation_failed",
}
_CERTAINTY = {
    "usage": "not-applied",
    "invalid_json": "not-applied",
    "busy": "not-applied",
    "evidence_unavailable": "not-applied",
    "wait_timeout": "applied",
}
_DIAGNOSTICS = {
    "resource_gone": "sdk_resource_gone",
    "idempotency_conflict": "lifecycle_idempotency_conflict",
    "unknown_operation": "sdk_unknown_operation",
}
_LIMIT = 8192


def build(
    store: Store, command: list[str], error: GjcError, known: dict[str, str]
) -> dict[str, Any]:
    """The envelope for `error`. `known` holds the call's own references, by kind."""
    code, diagnostic = _printed(store, error)
    category, message = CODES[code]
    certainty = error.certainty or _CERTAINTY.get(code, "unknown")
    references = [{"kind": kind, "value": value} for kind, value in known.items()]
    references += [{"kind": "commandId", "value": uuid()} for _ in range(error.references)]
    body = {
        "code": code,
        "category": category,
        "message": message,
        "retryability": error.retryability or _retryability(code, certainty),
        "outcomeCertainty": certainty,
        "references": references,
        "nextSteps": [_next_step(command, category, known)],
    }
    envelope = {"schema": "gjc.command-error", "version": 1, "ok": False, "command": command}
    envelope |= {"error": body, "omittedOptional": [], "complete": True}
    envelope |= {"evidence": {"status": "inline"}, "continuation": None}
    if diagnostic:
        envelope["diagnostics"] = [{"code": diagnostic, "message": diagnostic.replace("_", " ")}]
    if error.evidence_reason:
        envelope |= {"complete": False, "evidence": evidence.unavailable(error.evidence_reason)}
    if len(encode(envelope)) >= _LIMIT:
        envelope |= {"complete": False, **evidence.retain(store, command, body)}
        del references[_LIMIT // 64 :]
        while references and len(encode(envelope)) >= _LIMIT:
            references.pop()
    return envelope


def plain(error: GjcError) -> dict[str, Any]:
    """A failure as it was printed before 0.17.3: under its inner code, with no certainty."""
    code = "session_unavailable" if error.code in ("endpoint_stale", "not_found") else error.code
    body: dict[str, Any] = {"code": error.code if error.beside else code, "message": error.message}
    return {"ok": False, "error": body}


def _printed(store: Store, error: GjcError) -> tuple[str, str | None]:
    """The code and the diagnostic that this version prints."""
    inner = error.code
    if inner == "invalid_input" and error.beside:  # The broker refused a lifecycle operation.
        return "operation_failed", "lifecycle_input_refused" if store.since(0, 18, 12) else None
    if inner in ("busy", "unknown_operation") and not store.since(0, 18, 8):
        return "operation_failed", None
    code = _COLLAPSED.get(inner, inner if inner in CODES else "operation_failed")
    return code, error.diagnostic or (_DIAGNOSTICS.get(inner) if store.since(0, 17, 7) else None)


def _retryability(code: str, certainty: str) -> str:
    if code in ("usage", "invalid_json", "authorization_denied", "wait_timeout"):
        return "no"
    return "yes" if code == "busy" and certainty == "not-applied" else "unknown"


def _next_step(command: list[str], category: str, known: dict[str, str]) -> dict[str, Any]:
    description, argv = "List the sessions.", ["sdk", "session", "list"]
    if category == "usage":
        description, argv = "Read the command's help.", [*command, "--help"]
    elif "operationRef" in known:
        description = "Look the prompt up before sending it again."
        argv = ["sdk", "session", "status", known["sessionId"], known["operationRef"]]
    step = {"description": description, "disruption": "none", "requiresConfirmation": False}
    return step | {"executable": "gjc", "argv": argv}
