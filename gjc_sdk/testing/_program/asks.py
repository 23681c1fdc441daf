"""A terminal's question. It is kept as a gate, but its host shows it only as an ask request."""

from __future__ import annotations

from . import gates
from .codec import digest, encode
from .errors import GjcError, required_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session

    Json = dict[str, Any]

ASKS = "ask.requests.list"

_OTHER = "Other (type your own)"
_FORWARD = "navigation_forward"


def are_listed(session: Session) -> bool:
    return session.store.since(0, 19, 4)


def requests(session: Session) -> list[Json]:
    return [_request(session, gate) for gate in gates.pending(session) if session.terminal]


def _request(session: Session, gate: Json) -> Json:
    dialog = _dialog(session, gate)
    multi, is_editor = gate["context"]["stage_state"].get("multi") is True, dialog["editor"]
    done = {"id": _FORWARD, "kind": "navigation", "label": "Done", "enabled": bool(dialog["on"])}
    return {
        "id": digest(encode([gate["gate_id"], dialog]))[:32],
        "questionId": gate["gate_id"],
        "sessionId": session.id,
        "question": gate["context"]["prompt"],
        "interaction": "custom_editor" if is_editor else "selector",
        "options": [] if is_editor else [*(option["label"] for option in gate["options"]), _OTHER],
        "multi": multi,
        "selectedOptions": dialog["on"],
        "controls": [done] if multi and not is_editor else [],
    } | ({} if is_editor else {"transitionCount": 1})


def _dialog(session: Session, gate: Json) -> Json:
    fresh = {"presses": 0, "editor": False, "on": []}
    dialog: Json = session.data.get("dialogs", {}).get(gate["gate_id"], fresh)
    return dialog


def answer(session: Session, given: Json) -> Json:
    wanted, press = required_text(given, "id"), given.get("answer")
    request = next((each for each in requests(session) if each["id"] == wanted), None)
    if request is None:
        raise GjcError("stale_request", "That ask request is over.")
    if not _fits(press, request):
        raise GjcError("invalid_input", "The answer does not fit the request.")
    gate = next(g for g in gates.pending(session) if g["gate_id"] == request["questionId"])
    dialog, value = _dialog(session, gate), given["answer"].get("value")
    settlement = {"kind": "commit"}
    if dialog["editor"]:
        gates.accept(session, gate, {"custom": value})
    elif value is None or not (request["multi"] or value == _OTHER):
        gates.accept(session, gate, {"selected": dialog["on"] or [value]})
    else:
        on = [*({*dialog["on"]} ^ {value} - {_OTHER})]
        dialog = {"presses": dialog["presses"] + 1, "editor": value == _OTHER, "on": sorted(on)}
        session.note(dialogs={gate["gate_id"]: dialog})
        reason = "other_transition" if dialog["editor"] else "toggle"
        settlement = {"kind": "resolve_without_commit", "reason": reason}
    return {"id": wanted, "sessionId": session.id, "settlement": settlement}


def _fits(press: object, request: Json) -> bool:
    offered = [{"kind": "value", "value": option} for option in request["options"]]
    offered += [
        {"kind": "control", "controlId": c["id"]} for c in request["controls"] if c["enabled"]
    ]
    words = press.get("value") if isinstance(press, dict) else None
    if request["interaction"] != "selector" and isinstance(words, str) and words.strip():
        offered.append({"kind": "value", "value": words})
    return press in offered
