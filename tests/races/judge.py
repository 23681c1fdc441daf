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
    if document["schema"] == "gjc-sdk.run":
        if (document["outcome"] or document)["status"] == "unknown":
            return UNCERTAIN
        return DONE if document["outcome"] else NOT_DONE
    return DONE  # A handle, or the outcome of its turn.


def violations(schedule, endings, applied, *, host_changed):
    """Yield a sentence for each broken promise. `applied` has everybody's writes."""
    for number, ending in enumerate(endings):
        same = [call for call in applied if call.name == ending.actor.operation]
        found = [
            *_repeats(ending, host_changed),
            *_false_claims(schedule, ending, same),
            *_bad_endings(ending),
            *(_exit_code(ending) if ending.actor.kind == "command" else ()),
        ]
        for words in found:
            yield f"actor {number} ({ending.actor.kind} {ending.actor.verb}): {words}"


def _repeats(ending, host_changed):
    # Sending a key again is how such a write is looked up. And the resident adapter passes nothing
    # on to a host that it has not found, so it may be asked again.
    actor = ending.actor
    may_resend = actor.operation in _IDEMPOTENT or (host_changed and actor.transport == "resident")
    # A `run` whose time is up also aborts its turn.
    applied = [call for call in ending.applied if call.name == actor.operation]
    if len(applied if may_resend else ending.received) > 1:
        yield "repeated its write"


def _false_claims(schedule, ending, same):
    actor, claim, happened = ending.actor, claim_of(ending), bool(ending.applied)
    if claim == DONE and not (happened or _is_replay(schedule, ending, same)):
        yield "reported a write that was not applied"
    if claim == NOT_DONE and happened:
        yield "denied a write that was applied"
    # A child that is ended early may have had the write, although the simulator has not logged it.
    cut_off = actor.interruption or any(
        code in str(ending.document) for code in ("timeout", "gjc_exited")
    )
    if claim == UNCERTAIN and not (ending.received or cut_off or same):
        yield "was uncertain of a write that it never sent"


def _bad_endings(ending):
    actor, code, document = ending.actor, ending.code, ending.document or {}
    if "Traceback" in ending.stderr and code >= 0:
        yield "crashed"
    if code < 0 and not (actor.interruption or "").startswith("SIG"):
        yield "was ended by a signal that nobody sent"
    if ending.left_running:
        yield "left a child running"
    if code >= 0 and not document and actor.interruption not in ("closed pipe", "full disk"):
        yield "did not print exactly one document"
    if document.get("schema") == "gjc-sdk.error" and ending.applied and not document.get("op_ref"):
        yield "gave no reference"


def _is_replay(schedule, ending, same):
    """Whether GJC itself said yes, because exactly what the actor asked for had been done."""
    actor = ending.actor
    if actor.verb == "answer":
        equal = any(call.input["response"]["selected"] == [actor.choice] for call in same)
        return equal and ending.received
    if actor.verb == "resume_session":
        says_so = "was running already" in str(ending.document)
        return schedule.state != "closed" or says_so or same
    return actor.operation in _IDEMPOTENT and same


def _exit_code(ending):
    claim = claim_of(ending)
    actor, code, document = ending.actor, ending.code, ending.document or {}
    if code >= 0 and code not in (0, 1, 2, 3, 4, 130):
        yield f"exited with {code}"
    # With --wait or --follow, the code is about the turn.
    if document and document["schema"] not in ("gjc-sdk.outcome", "gjc-sdk.update"):
        if ending.applied and code in (1, 2, 130):
            yield f"exited with {code} after a write that was applied"
        if code == 0 and claim != DONE and document.get("still_running") is not False:
            yield f"exited with 0 although it said: {claim}"
    for call in ending.applied if actor.operation == "turn.prompt" else ():
        if not has_reference(actor) and call.input["clientRef"] not in f"{ending.stderr}{document}":
            yield "never showed the reference of a prompt that was applied"
