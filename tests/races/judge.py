"""Hold what each actor reported against what the simulator knows to have happened."""

from dataclasses import dataclass

from gjc_sdk.testing import Call
from tests.races.actors import has_reference
from tests.races.schedule import Actor

DONE, NOT_DONE, UNCERTAIN, SILENT = "done", "not done", "uncertain", "silent"

# With these, "done" is about the key or the session, and another's equal write will do.
_IDEMPOTENT = ("session.create", "session.resume", "session.close")


@dataclass(frozen=True)
class Ending:
    """How an actor ended, and which of its calls the simulator received and applied."""

    actor: Actor
    code: int
    document: dict | None
    stderr: str
    received: list[Call]
    applied: list[Call]
    left_running: bool


def claim_of(ending):
    """What a caller would conclude: from the document, or else from the exit code alone."""
    document = ending.document
    if document is None:
        codes = {0: DONE, 1: NOT_DONE, 2: NOT_DONE, 3: UNCERTAIN, 130: NOT_DONE}
        return codes.get(ending.code, SILENT) if ending.actor.kind == "command" else SILENT
    if document["schema"] == "gjc-sdk.error":
        certainties = {"applied": DONE, "unknown": UNCERTAIN}
        return certainties.get(document.get("certainty"), NOT_DONE)
    if document["schema"] == "gjc-sdk.receipt":
        return {True: DONE, False: NOT_DONE}.get(document["applied"].get("value"), UNCERTAIN)
    return DONE  # A handle, or the outcome of its turn.


def violations(endings, applied, *, host_changed):
    """Yield a sentence for each broken promise. `applied` has everybody's writes."""
    for number, ending in enumerate(endings):
        for words in _broken(ending, applied, host_changed):
            yield f"actor {number} ({ending.actor.kind} {ending.actor.verb}): {words}"


def _broken(ending, applied, host_changed):
    actor, claim, code = ending.actor, claim_of(ending), ending.code
    document, happened = ending.document or {}, bool(ending.applied)
    same = [call for call in applied if call.name == actor.operation]
    # Sending a key again is how such a write is looked up. And the resident adapter passes nothing
    # on to a host that it has not found, so it may be asked again.
    may_resend = actor.operation in _IDEMPOTENT or (host_changed and actor.transport == "resident")
    if len(ending.applied if may_resend else ending.received) > 1:
        yield "repeated its write"
    if claim == DONE and not (happened or _is_replay(ending, same)):
        yield "reported a write that was not applied"
    if claim == NOT_DONE and happened:
        yield "denied a write that was applied"
    if claim == UNCERTAIN and not (ending.received or actor.interruption or same):
        yield "was uncertain of a write that it never sent"
    if "Traceback" in ending.stderr and code >= 0:
        yield "crashed"
    if code < 0 and not (actor.interruption or "").startswith("SIG"):
        yield "was ended by a signal that nobody sent"
    if ending.left_running:
        yield "left a child running"
    if code >= 0 and not document and actor.interruption not in ("closed pipe", "full disk"):
        yield "did not print exactly one document"
    if document.get("schema") == "gjc-sdk.error" and happened and not document.get("op_ref"):
        yield "gave no reference"
    if actor.kind == "command":
        yield from _exit_code(ending, claim)


def _is_replay(ending, same):
    """Whether GJC itself said yes, because exactly what the actor asked for had been done."""
    actor = ending.actor
    if actor.verb == "answer":
        return any(call.input["response"]["selected"] == [actor.choice] for call in same)
    reused = (ending.document or {}).get("result", {}).get("reused")
    return actor.operation in _IDEMPOTENT and (
        same or reused or (actor.verb == "resume_session" and not ending.document)
    )


def _exit_code(ending, claim):
    actor, code, document = ending.actor, ending.code, ending.document or {}
    if code >= 0 and code not in (0, 1, 2, 3, 4, 130):
        yield f"exited with {code}"
    # With --wait, the code is about the turn.
    if document.get("schema") != "gjc-sdk.outcome" and document:
        if ending.applied and code in (1, 2, 130):
            yield f"exited with {code} after a write that was applied"
        if code == 0 and claim != DONE and document.get("still_running") is not False:
            yield f"exited with 0 although it said: {claim}"
    for call in ending.applied if actor.operation == "turn.prompt" else ():
        if not has_reference(actor) and call.input["clientRef"] not in f"{ending.stderr}{document}":
            yield "never showed the reference of a prompt that was applied"
