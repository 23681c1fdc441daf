"""What a type checker must make of a user's program. `make lint` checks this, and nothing runs it.

Each `type: ignore` marks an error that has to be found: mypy reports one that is not needed.
"""

from typing import assert_type

from gjc_sdk import AsyncClient, Client, Gate, Handle, Outcome, Snapshot, State, Status, Waited


def misspelt_words_are_errors(snap: Snapshot, outcome: Outcome) -> list[bool]:
    return [
        snap.state.require() == "idle",
        snap.state.require() is State.IDLE,
        snap.state.require() == "idel",  # type: ignore[comparison-overlap]
        snap.state.get() == "wroking",  # type: ignore[comparison-overlap]
        outcome.status == "succeeded",
        outcome.status is Status.SUCCEEDED,
        outcome.status == "suceeded",  # type: ignore[comparison-overlap]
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
