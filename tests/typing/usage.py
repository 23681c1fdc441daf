"""What a type checker must make of a user's program. `make lint` checks this, and nothing runs it.

Each `type: ignore` marks an error that has to be found: mypy reports one that is not needed.
"""

from dataclasses import dataclass
from typing import Any, assert_type

from gjc_sdk import (
    Answer,
    AsyncClient,
    Client,
    Coordinator,
    Gate,
    Handle,
    Outcome,
    RunResult,
    Snapshot,
    State,
    Status,
    ToolCall,
    Waited,
    WorkResult,
)
from gjc_sdk.coordinator import RefusalError
from gjc_sdk.tasks import TaskQueue


@dataclass
class Rules:
    rate: float


def words_and_members_both_compare(snap: Snapshot, outcome: Outcome) -> list[bool]:
    return [
        snap.state.require() == "idle",
        snap.state.require() is State.IDLE,
        outcome.status == "succeeded",
        outcome.status is Status.SUCCEEDED,
    ]


def the_output_has_the_class_that_was_given(gjc: Client) -> None:
    assert_type(gjc.run("Go", output=Rules).output, Rules)
    assert_type(gjc.run("Go", output={"type": "object"}).output, Any)
    assert_type(gjc.run("Go"), RunResult)


def an_update_narrows_by_its_kind(gjc: Client) -> None:
    for update in gjc.stream(None, "Go"):
        if update.kind == "text":
            assert_type(update.text, str)
        elif update.kind == "tool_started":
            assert_type(update.call, ToolCall)
        elif update.kind == "question":
            gjc.answer(None, update.question, Answer.choose(update.question.options[0].label))
        elif update.kind == "edned":  # type: ignore[comparison-overlap]
            pass


def one_handler_takes_every_result(gjc: Client, coordinator: Coordinator) -> list[WorkResult]:
    return [
        gjc.send_and_wait(None, "Go"),
        gjc.run("Go"),
        coordinator.wait("turn"),
        coordinator.run("Go"),
        *TaskQueue().report().tasks,
    ]


def a_status_is_still_its_enum(outcome: Outcome) -> tuple[Status, str]:
    return outcome.status, outcome.status.value


def checking_goes_on_after_a_field_is_tested(snap: Snapshot) -> None:
    if snap.gates.pending:
        print(snap.gates.pendign)  # type: ignore[attr-defined]
    print(snap.stats.cots)  # type: ignore[attr-defined]


def values_have_their_types(snap: Snapshot, outcome: Outcome) -> None:
    assert_type(snap.gates.pending.require(), tuple[Gate, ...])
    assert_type(snap.stats.cost.get(), float | None)
    assert_type(outcome.text, str | None)
    assert_type(outcome.ok, bool)


def the_blocking_client_has_its_arguments_and_verbs() -> None:
    Client(".", transport="residnet")  # type: ignore[arg-type]
    Client(".", colour="red")  # type: ignore[call-arg]
    with Client(".", transport="resident") as gjc:
        assert_type(gjc.send(gjc.create_session(), "Go"), Handle)
        assert_type(gjc.wait_until(None, lambda snap: snap.state.get() == "idle"), Waited)
        gjc.send(None, 7)  # type: ignore[arg-type]
        gjc.sned(None, "Go")  # type: ignore[attr-defined]
        gjc.sessions("everywhere")  # type: ignore[arg-type]


async def the_async_client_has_them_too(gjc: AsyncClient) -> None:
    assert_type(await gjc.wait(await gjc.send(None, "Go")), Outcome)
    gjc.snapshot()  # type: ignore[unused-coroutine]


def an_error_cannot_be_edited(error: RefusalError) -> None:
    error.certainty = "applied"  # type: ignore[misc]
    error.message += "!"  # type: ignore[misc]
    error.who_acts = "caller"  # type: ignore[misc]
