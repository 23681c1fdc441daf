"""Every reply that a real Coordinator gave, through the real decoders."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gjc_sdk import Answer
from gjc_sdk.coordinator import Cursor, RefusalError
from gjc_sdk.coordinator.events import page_of
from gjc_sdk.coordinator.prompts import handle_of
from gjc_sdk.coordinator.questions import listing_of
from gjc_sdk.coordinator.reading import overview_of
from gjc_sdk.coordinator.refusals import successful
from gjc_sdk.coordinator.sessions import status_of
from gjc_sdk.coordinator.turns import turn_of, with_questions
from tests.support.checks import refused, told
from tests.support.recordings import ROOT, recording

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
SESSION = "c0e559eb-52ff-44c0-b666-869b4eafa1a0"
OTHERS = ["e137f245-ca9c-420d-95e4-eb6319819d67", "7d1475bc-b279-480c-9f3f-605ce37d364d"]
HELLO = "turn-bf5bbee0-6d02-4445-9772-a2b84b793b3e"
ASKING = "turn-0549a6d7-71d8-48f9-bd29-1d79f948fd4c"
QUESTION = "wg_4eafa1a0_deep-interview_000001"


def recorded(name):
    return recording(f"gjc-0.12/coordinator/{name}.json")


def reply(name):
    return json.loads(recorded(name)["stdout"]["result"]["content"][0]["text"])


def arguments(name):
    return recorded(name)["request"]["params"]["arguments"]


def test_every_recording_is_named_here():
    folder, text = ROOT / "gjc-0.12/coordinator", Path(__file__).read_text(encoding="utf-8")
    assert [file.stem for file in folder.rglob("*.json") if f'{file.stem}"' not in text] == []


def test_the_handshake_and_the_tools(old_sim, coordinate):
    old_sim.reply("initialize", recorded("01-initialize")["stdout"]["result"])

    tools = coordinate().tools()  # The simulated 0.12 serves this very recording.

    assert len(tools) == len(recorded("02-tools-list")["stdout"]["result"]["tools"]) == 23
    assert {"queue", "force"} <= tools["send_prompt"]
    assert "steer" not in tools["send_prompt"]
    assert "worktree" not in tools["delegate_execute"]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("03-list_sessions", [(OTHERS[0], True, False), (OTHERS[1], False, False)]),
        ("list_sessions-no-roots-configured", []),
    ],
)
def test_visible_sessions_are_not_drivable(old_sim, coordinate, name, rows):
    old_sim.reply("list_sessions", reply(name))
    found = coordinate().sessions(all=True)
    assert [(row.id, row.live.require(), row.drivable) for row in found] == rows
    assert old_sim.calls("read_status") == []


def test_a_started_session_is_the_one_drivable_row(old_sim, coordinate):
    old_sim.reply("start_session", reply("04-start_session"))
    old_sim.reply("list_sessions", reply("05-list_sessions-after-start"))
    old_sim.reply("read_coordination_status", reply("23-read_coordination_status"))
    gjc = coordinate()

    assert gjc.start_session().session_id == SESSION
    assert [row.id for row in gjc.sessions()] == [SESSION]


@pytest.mark.parametrize(
    ("name", "turn"), [("06-send_prompt", HELLO), ("12-send_prompt-ask", ASKING)]
)
def test_an_admission_names_the_coordinators_turn_and_not_the_runtimes(name, turn):
    handle = handle_of(reply(name), "send_prompt", "ref")
    assert (handle.session_id, handle.turn_id, handle.inferred) == (SESSION, turn, False)


@pytest.mark.parametrize(
    ("name", "kinds", "after"),
    [
        (
            "07-watch_events",
            "session.state_changed session.started turn.active session.state_changed",
            4,
        ),
        ("08-watch_events-turn-over-but-not-read", "", 4),
        ("10-watch_events-after-read_turn", "turn.completed session.state_changed", 6),
        ("13-watch_events-question-pending", "turn.active session.state_changed", 8),
        ("16-watch_events-after-list_questions", "question.opened", 9),
        ("19-watch_events-after-answer", "turn.completed session.state_changed", 11),
    ],
)
def test_event_pages(name, kinds, after):
    page = page_of(reply(name), Cursor(arguments(name)["after_seq"]))
    assert ([event.kind for event in page.events], page.next) == (kinds.split(), Cursor(after))
    assert all(event.session_id == SESSION and event.at for event in page.events)


@pytest.mark.parametrize(
    ("name", "state", "text", "streaming", "error"),
    [
        ("09-read_turn", "succeeded", "Hello from the mock model.", False, None),
        ("15-read_turn-question-pending", "running", None, True, None),
        ("18-await_turn", "succeeded", "Thanks, noted.", False, None),
        ("25-await_turn-model-error", "failed", None, False, "agent_error"),
        ("errors/await_turn-timeout-stuck-active", "running", None, False, None),
    ],
)
def test_turns(name, state, text, streaming, error):
    turn = turn_of(reply(name), "read_turn", NOON).result
    assert (turn.id, turn.status) == (arguments(name)["turn_id"], state)
    assert (turn.ended, turn.reason) == (state != "running", error)
    assert told(turn.reply) == (("confirmed", None, text) if text else ("unknown", "null"))
    assert (turn.live.require(), turn.working.require()) == (True, streaming)


@pytest.mark.parametrize("name", ["11-list_questions-none", "20-list_questions-answered"])
def test_no_questions(name):
    assert told(listing_of(reply(name), None, NOON).questions) == ("confirmed", None, ())


def test_a_question_makes_an_active_turn_wait_and_keeps_its_binding_secret():
    listing = listing_of(reply("14-list_questions-pending"), None, NOON)
    turn = turn_of(reply("15-read_turn-question-pending"), "read_turn", NOON)
    waiting = with_questions(turn, listing.questions).result

    (question,) = waiting.pending.require()
    assert (waiting.status, waiting.recorded) == ("waiting_for_answer", "active")
    assert (question.id, question.prompt) == (QUESTION, "How should totals be rounded?")
    assert [(o.value, o.label, o.recommended) for o in question.options] == [
        ("opt_0", "Half up", True),
        ("opt_1", "Banker's rounding", False),
    ]
    assert listing.bindings == {QUESTION: "PLACEHOLDER_ANSWER_BINDING"}
    assert "PLACEHOLDER" not in f"{listing!r} {question!r} {waiting.to_json()}"


def test_an_answer_is_sent_as_the_recorded_one_was(old_sim, coordinate):
    old_sim.reply("read_status", reply("21-read_status"))
    old_sim.reply("list_questions", reply("14-list_questions-pending"))
    old_sim.reply("submit_question_answer", reply("17-submit_question_answer"))

    receipt = coordinate().answer(SESSION, QUESTION, Answer.choose("Half up"))

    (call,) = old_sim.calls("submit_question_answer")
    no_key = {"idempotency_key": None}
    assert call.input | no_key == arguments("17-submit_question_answer") | no_key
    assert told(receipt.applied) == ("confirmed", None, True)


def test_status_and_overview():
    status = status_of(reply("21-read_status"), SESSION, NOON)
    overview = overview_of(reply("23-read_coordination_status"), NOON)

    assert (status.drivable, status.state.state) == (True, "completed")
    assert [(turn.id, turn.status) for turn in overview.turns] == [
        (ASKING, "succeeded"),
        (HELLO, "succeeded"),
    ]
    assert (overview.latest_seq, overview.complete, overview.reports) == (11, True, ())
    assert overview.open_questions.label == "unknown"


def test_tail_and_roots(old_sim, coordinate):
    old_sim.reply("read_tail", reply("22-read_tail"))
    old_sim.reply("list_artifacts", reply("24-list_artifacts"))
    gjc = coordinate()

    assert told(gjc.tail(SESSION)) == ("confirmed", None, "Thanks, noted.")
    assert [str(root) for root in gjc.artifact_roots()] == ["/home/dev/shop"]


@pytest.mark.parametrize(
    ("name", "code", "who_acts"),
    [
        ("read_turn-null-id", "invalid_turn_id", "caller"),
        ("read_turn-unknown", "unknown_turn", "caller"),
        ("send_prompt-eisdir-but-delivered", "unavailable", None),
        ("send_prompt-session-not-started-here", "not_found", "caller"),
        ("send_prompt-turn-active", "active_turn_exists", "caller"),
        ("start_session-mutations-off", "mutation_class_disabled", "operator"),
        ("start_session-outside-roots", "workdir_outside_allowed_roots", "operator"),
        ("start_session-without-allow_mutation", "mutation_call_not_allowed", "caller"),
        ("stop_session-not-ephemeral", "not_ephemeral", "caller"),
        ("unknown-tool", "unknown_tool", "operator"),
    ],
)
def test_refusals(name, code, who_acts):
    with refused(code, RefusalError) as caught:
        successful(reply(f"errors/{name}"), "a call")
    assert caught.value.who_acts == who_acts
    assert caught.value.certainty == ("not-applied" if who_acts else "unknown")
    assert caught.value.details == reply(f"errors/{name}")
