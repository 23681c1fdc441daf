"""With two controllers at one task, neither takes the other's write for its own."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from gjc_sdk import Answer, GjcError, UncertainError
from gjc_sdk.coordinator import Delegation
from gjc_sdk.testing import Turn
from tests.support.checks import eventually, refused, told

SUBMIT = "submit_question_answer"
ASKS = Turn("Noted.", question="Drop the table?")


@pytest.fixture
def forestalled(sim, coordinate):
    """A controller that says No, and whose approver takes so long that another says Yes first."""

    def make(after_the_other=lambda: None):
        sim.script(ASKS)
        other = coordinate()
        turn = other.wait(other.delegate("Go."))
        (question,) = turn.pending.require()

        def approver(_):
            other.answer(turn, question, Answer.choose("Yes"))
            after_the_other()
            return True

        coordinate(approver, mutations="questions").answer(turn, question, Answer.choose("No"))

    return make


def test_an_answer_that_comes_second_is_refused(forestalled):
    with refused("gate_not_pending") as caught:
        forestalled()
    assert caught.value.certainty == "not-applied"
    assert "Somebody else answered first" in caught.value.message


def test_anothers_answer_does_not_settle_ours(sim, forestalled):
    with refused("outcome_unknown", UncertainError) as caught:
        forestalled(lambda: sim.fail(SUBMIT, "connection_closed"))
    assert "does not say whose" in caught.value.message


def test_anothers_stop_is_not_ours(sim, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    assert [bool(gjc.stop_session(session)) for _ in range(2)] == [True, False]


def test_a_stop_whose_reply_is_lost_is_not_sent_again(sim, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    sim.crash("stop_session", when="after")
    with refused("outcome_unknown", UncertainError):
        gjc.stop_session(session)
    assert len(sim.calls("stop_session")) == 1


def test_a_report_says_if_the_turn_had_ended_before(sim, coordinate):
    sim.script(Turn(seconds=math.inf))
    gjc = coordinate()
    handle = gjc.delegate("Go.")

    assert gjc.report("completed", turn=handle, summary="Fine.").message is None
    assert "was completed before" in gjc.report("cancelled", turn=handle).message
    assert told(gjc.status(handle).reply) == ("inferred", "reported", "Fine.")


@pytest.mark.slow
def test_a_file_is_held_against_a_second_call_under_any_name(sim, coordinate, tmp_path):
    sim.script(Turn(seconds=math.inf))
    file, link = tmp_path / "task.json", tmp_path / "link.json"
    link.symlink_to(file)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(coordinate().run, "Go.", save_to=file)
        eventually(lambda: file.exists() and Delegation.from_json(file.read_text()).handle)
        try:
            with refused("file_in_use"):
                coordinate().run("Go.", save_to=link)
        finally:
            sim.sessions()[0].finish_turn()

    assert first.result() == coordinate().run("Go.", save_to=link)
    assert len(sim.sessions()) == 1


@pytest.mark.slow
def test_a_callback_is_cancelled_when_its_question_is_answered_elsewhere(sim, coordinate):
    sim.script(ASKS)
    other, cancelled = coordinate(), []

    async def think(question):
        try:
            await asyncio.to_thread(
                other.answer, sim.sessions()[0].id, question, Answer.choose("Yes")
            )
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            cancelled.append(question.prompt)
            raise

    assert coordinate().run("Go.", on_question=think).text == "Noted."
    assert (cancelled, len(sim.calls(SUBMIT))) == (["Drop the table?"], 1)


@pytest.mark.parametrize(
    ("code", "words", "exit_code", "certainty"),
    [
        ("terminal_uncertain", "Lifecycle terminal evidence could not be", 1, "not-applied"),
        ("broker_bootstrap_failed", "SDK broker bootstrap failed", 1, "not-applied"),
        ("terminal_uncertain", "The prompt's end is not known", 3, "unknown"),
    ],
)
def test_a_task_is_not_uncertain_when_only_its_sessions_start_is(
    sim, cli, tmp_path, code, words, exit_code, certainty
):
    file, error = tmp_path / "task.json", {"code": code, "message": words}
    sim.reply("delegate_execute", {"ok": False, "error": error}, times=None)

    ran = cli("delegate", "execute", "--allow=sessions", "--json", "--save", file, stdin="Go.")

    assert (ran.code, ran.json["certainty"]) == (exit_code, certainty)
    assert Delegation.from_json(file.read_text()).status == (
        "running" if certainty == "unknown" else "not_started"
    )


def test_a_full_disk_does_not_deny_the_task(sim, coordinate, tmp_path, monkeypatch):
    def write(path, data, mode):
        if sim.sessions():
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("gjc_sdk.storage.saved.write_atomically", write)
    with refused("unwritable_file", GjcError) as caught:
        coordinate().run("Go.", save_to=tmp_path / "task.json", op_ref="mine")
    assert (caught.value.certainty, caught.value.op_ref) == ("applied", "mine")


def test_a_bad_answer_does_not_deny_the_task(sim, coordinate):
    sim.script(ASKS)
    with refused("invalid_answer") as caught:
        coordinate().run("Go.", on_question=lambda _: Answer.choose("Maybe"), op_ref="mine")
    assert (caught.value.certainty, caught.value.op_ref) == ("applied", "mine")


@pytest.mark.parametrize(
    ("live", "reason", "label"),
    [(False, "not_indexed", "inferred"), (True, "liveness_unreported", "unknown")],
)
def test_gjcs_reason_for_its_word_on_liveness_is_kept(sim, coordinate, live, reason, label):
    sim.reply("read_status", {"ok": True, "status": {"live": live, "reason": reason}})
    assert told(coordinate().session_status("s-1").live)[:2] == (label, reason)
