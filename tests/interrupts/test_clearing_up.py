"""An interrupted run stops its agent, and neither a callback nor a second Ctrl-C makes it hang."""

import asyncio
import fcntl
import math
import os
import re
import signal
import sys
import termios
from functools import partial
from subprocess import PIPE, Popen

import anyio
import pytest

from gjc_sdk import AllowList, AsyncClient, TypedChallenge
from gjc_sdk.tasks import AsyncTaskQueue, TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.interrupts.callers import INTERRUPTED, blocking, command, under_anyio, under_asyncio
from tests.interrupts.calls import Call
from tests.interrupts.scenes import Step, stage
from tests.support.checks import eventually, is_reaped, refused

RUN = ["session.create", "turn.prompt", "session.close"]
# What is asserted here needs the clean-up to finish, however busy the machine is.
PATIENT = 25

every_way = pytest.mark.parametrize(
    "way",
    [blocking, *(pytest.param(w, marks=pytest.mark.slow) for w in (under_asyncio, under_anyio))],
)


def endless_run(sim, _session):
    sim.script(Turn(seconds=math.inf))
    return Call(lambda gjc, _: gjc.run("Go"))


def at_work(scene):
    eventually(lambda: scene.sim.calls("turn.prompt_status"))


def is_closed(scene):
    return bool(scene.sim.sessions()[-1].applied("session.close"))


@every_way
def test_a_run_closes_the_session_that_it_made(pristine_repo, way):
    with stage(pristine_repo, endless_run) as scene, scene.start(way, PATIENT) as caller:
        at_work(scene)
        caller.signal()

        assert (caller.wait(), is_closed(scene), scene.children_left()) == (INTERRUPTED, True, [])
        assert re.findall(r"GJC took ([\w.]+)", caller.said) == RUN


@pytest.mark.slow
@pytest.mark.parametrize("cap", [5, None])
def test_a_run_in_a_given_session_stops_its_turn(pristine_repo, cap):
    def prepare(sim, session):
        sim.script(Turn(seconds=math.inf))
        return Call(lambda gjc, _: gjc.run("Go", session=session.id, max_cost=cap))

    with stage(pristine_repo, prepare) as scene, scene.start(blocking, PATIENT) as caller:
        at_work(scene)
        caller.signal()

        assert (caller.wait(), is_closed(scene)) == (INTERRUPTED, False)
        assert len(scene.sim.sessions()[0].applied("turn.abort")) == 1


@pytest.mark.slow
@every_way
def test_a_session_that_was_starting_is_waited_for_and_closed(pristine_repo, way):
    with stage(pristine_repo, endless_run) as scene:
        scene.sim.delay("session.create", 0.5)
        with scene.start(way, PATIENT) as caller:
            scene.sim.wait_for("session.create", timeout=60)
            caller.signal()

            assert (caller.wait(), is_closed(scene)) == (INTERRUPTED, True)


@pytest.mark.slow
def test_more_ctrl_c_does_not_cut_a_close_short(pristine_repo):
    with stage(pristine_repo, endless_run) as scene:
        scene.sim.delay("session.close", 1)
        with scene.start(blocking, PATIENT) as caller:
            at_work(scene)
            caller.signal()
            scene.sim.wait_for("session.close", timeout=60)
            caller.signal()

            assert (caller.wait(), is_closed(scene)) == (INTERRUPTED, True)
            assert scene.children_left() == []


@pytest.mark.slow
@pytest.mark.parametrize("way", [blocking, under_asyncio])
@pytest.mark.parametrize("step", [Step("approver of session.close"), Step("session.close", 0)])
def test_a_second_ctrl_c_ends_a_clean_up_that_is_stuck(pristine_repo, way, step):
    with stage(pristine_repo, endless_run, step) as scene, scene.start(way) as caller:
        at_work(scene)
        caller.signal()
        eventually(lambda: scene.has_reached(step))
        caller.signal()

        assert (caller.wait(), scene.children_left()) == (INTERRUPTED, [])
        assert "GJC took turn.prompt" in caller.said
        assert "GJC took session.close" not in caller.said


@pytest.mark.slow
def test_nobody_is_asked_to_start_more_work_after_ctrl_c(pristine_repo):
    tasks = [TaskSpec(name, "Go") for name in "abc"]
    call = Call(lambda queue, _: queue.run(parallel=3), (TaskQueue, AsyncTaskQueue), tasks)
    step = Step("approver of session.create")

    with stage(pristine_repo, lambda *_: call, step) as scene, scene.start(blocking) as caller:
        eventually(lambda: scene.has_reached(step))
        caller.signal()

        assert (caller.wait(), scene.writes()) == (INTERRUPTED, {})
        assert scene.callbacks.entered() == [step.name]


@pytest.fixture
def terminal():
    """Give the keyboard of a terminal, and a function that makes a way of calling run at it."""
    keyboard, line = os.openpty()

    def at_it(way):
        def run(call, callbacks):
            os.setsid()
            fcntl.ioctl(line, termios.TIOCSCTTY, 0)
            callbacks.approver = TypedChallenge()
            return way(call, callbacks)

        return run

    yield keyboard, at_it
    os.close(keyboard)
    os.close(line)


def phrase_for(operation, caller):
    return eventually(lambda: re.search(rf"APPROVE \S+ {operation} .*\n", caller.said))[0].encode()


@pytest.mark.slow
@pytest.mark.parametrize("words", [["create"], ["run", "--name", "taxes"], ["delegate", "execute"]])
def test_ctrl_c_at_ask(pristine_repo, terminal, words):
    keyboard, at_it = terminal
    call = Call(None, words=[*words, "--ask"], stdin="Go")

    with stage(pristine_repo, lambda *_: call) as scene, scene.start(at_it(command)) as caller:
        phrase_for(r"\S+", caller)
        os.write(keyboard, b"\x03")

        assert (caller.wait(), scene.writes(), scene.children_left()) == (INTERRUPTED, {}, [])


@pytest.mark.slow
@pytest.mark.parametrize("way", [blocking, under_asyncio])
def test_after_ctrl_c_at_one_challenge_the_next_gets_what_is_typed(pristine_repo, terminal, way):
    keyboard, at_it = terminal

    with stage(pristine_repo, endless_run) as scene, scene.start(at_it(way), PATIENT) as caller:
        os.write(keyboard, phrase_for("session.create", caller))
        phrase_for("turn.prompt", caller)
        os.write(keyboard, b"\x03")
        os.write(keyboard, phrase_for("session.close", caller))

        assert (caller.wait(), is_closed(scene)) == (INTERRUPTED, True)
        assert scene.sim.calls("turn.prompt") == []


def test_an_async_callback_that_exits_leaves_the_client_working(session, connect):
    async def approver(_request):
        sys.exit(5)

    gjc = connect(transport="resident", approver=approver)

    with pytest.raises(SystemExit, match="5"):
        gjc.rename(session.id, "Taxes")

    assert gjc.select().id == session.id


def test_a_callback_that_runs_out_of_answers_raises(session, connect):
    gjc = connect(transport="resident", approver=lambda _: next(iter(())))

    with pytest.raises(RuntimeError, match="StopIteration"):
        gjc.rename(session.id, "Taxes")


def test_a_callback_may_close_the_client(sim, connect):
    sim.script(Turn(question="Sure?"))
    gjc = connect(transport="resident", approver=lambda _: True)

    with refused("client_closed"):
        gjc.run("Go", on_question=lambda _: gjc.close())

    assert len(sim.calls("session.close")) == 1
    assert all(is_reaped(call.pid) for call in sim.calls())


def test_a_cancel_scope_catches_what_it_cancels_at_any_pass_of_the_loop(sim, session, repo):
    async def cancelled_after(passes):
        async def count():
            for _ in range(passes):
                await asyncio.sleep(0)
            scope.cancel()

        with anyio.CancelScope() as scope:
            counting = asyncio.create_task(count())
            async with AsyncClient(repo, transport="cli", approver=AllowList(*RUN)) as gjc:
                await gjc.send(session.id, "Go")
        await counting
        return scope.cancelled_caught

    sim.hang("*", times=None)

    assert all(asyncio.run(cancelled_after(passes)) for passes in range(8))
    assert all(is_reaped(call.pid) for call in sim.calls())


READS_STDIN = """
import asyncio, sys
from gjc_sdk import AsyncClient, Client

def plain(_):
    return bool(input("?"))

async def blocks_the_loop(_):
    return bool(input("?"))

async def main():
    async with AsyncClient(".", approver=plain, transport="resident") as gjc:
        await gjc.send(sys.argv[1], "Go")

try:
    if sys.argv[2] == "async":
        asyncio.run(main())
    with Client(".", approver=blocks_the_loop, transport="resident") as gjc:
        gjc.send(sys.argv[1], "Go")
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.slow
@pytest.mark.parametrize("client", ["blocking", "async"])
def test_ctrl_c_ends_a_program_whose_approver_reads_stdin(sim, session, repo, client):
    argv = [sys.executable, "-c", READS_STDIN, session.id, client]
    # A shell starts a job in the background with Ctrl-C ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with Popen(argv, cwd=repo, stdin=PIPE, stdout=PIPE, preexec_fn=heed) as program:
        assert program.stdout.read(1) == b"?"
        program.send_signal(signal.SIGINT)
        assert (program.wait(60), sim.calls("turn.prompt")) == (INTERRUPTED, [])
