"""At whichever step a call that writes is interrupted, it ends, and tells the truth.

A first, undisturbed call shows the steps: each request to GJC, and each callback. Then the call is
made again for each step, which never returns, and is interrupted there.

The steps of a call are the same however it is made, and a way of calling ends every call with the
same code. So each step is tried once in the library, by its two ways in turn, and the command is
tried at each write. One call is tried in every way at every step. It stands for the others in the
steps with which they all open, as `run` does for the reads of a queue.
"""

import json
import re
import signal

import pytest

from gjc_sdk.operate.verbs import VERBS
from tests.interrupts.callers import (
    INTERRUPTED,
    Caller,
    blocking,
    command,
    server,
    under_anyio,
    under_asyncio,
)
from tests.interrupts.calls import CALLS
from tests.interrupts.scenes import Step, is_write, stage
from tests.support.checks import eventually

_IN_FULL = ("send",)
_OPENING = (Step("initialize", 0), Step("tools/list", 0), Step("session.list", 0))
_TURNS = {blocking: 0, under_asyncio: 1}
_undisturbed = {}


def undisturbed(repo, name, way):
    """Return a call's steps and its writes."""
    # The command and the server read in their own ways, and write as the library does.
    way = way if way in (command, server) and name in _IN_FULL else blocking
    if (name, way) not in _undisturbed:
        with stage(repo, CALLS[name]) as scene, scene.start(way) as caller:
            if way is server:
                eventually(lambda: caller.reply("call"))
                caller.hang_up()
            assert caller.wait() == 0, caller.said
            assert scene.writes(), caller.said
            _undisturbed[name, way] = scene.steps(), scene.writes()
    return _undisturbed[name, way]


def share_of(way, name, steps):
    if name in _IN_FULL:
        return steps
    if way not in _TURNS:
        return [step for step in steps if is_write(step.name)]
    if name == "queue":
        steps = [step for step in steps if is_write(step.name) or step.skip is None]
    elif name != "coordinator_delegate":
        steps = [step for step in steps if step not in _OPENING]
    return steps[(_TURNS[way] + list(CALLS).index(name)) % 2 :: 2]


def interrupted(repo, name, way, interrupt):
    """Yield each step with its scene and its caller, which has ended and has left nothing."""
    steps, usual = undisturbed(repo, name, way)
    for step in share_of(way, name, steps):
        is_read = step.skip is not None and not is_write(step.name)
        with stage(repo, CALLS[name], step) as scene, scene.start(way) as caller:
            eventually(lambda: caller.has_ended() or scene.has_reached(step))  # noqa: B023
            if caller.has_ended():
                assert (is_read, caller.code) == (True, 0), caller.said  # Polls vary in number.
                continue
            print("At", step)
            interrupt(caller)
            caller.wait()
            print(caller.said)
            assert "Traceback" not in caller.said
            assert scene.children_left() == []
            assert scene.writes() - usual == {}
            yield step, scene, caller


def cases(names, quick=()):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def check_the_library(repo, name, way):
    for step, scene, caller in interrupted(repo, name, way, Caller.signal):
        writes, said = scene.writes(), caller.said
        assert caller.code == INTERRUPTED
        if name == "afk":
            check_the_attempt(scene, said)
            continue
        if name == "queue":  # Its writes are saved first, so running it again is safe.
            assert "Do not repeat it" not in said
            continue
        # A create counts as going out from the start of the process that is to carry it.
        if writes or step.name != "initialize":
            assert ("Do not repeat it" in said) == bool(writes)
        assert all(taken in writes for taken in re.findall(r"GJC took (\w+\.[\w.]+)", said))
        if is_write(step.name):
            assert f"{step.name} may or may not have happened" in said


def check_the_attempt(scene, said):
    """An attempt names no writes, since it leaves no agent at work, or else says so."""
    writes = scene.writes()
    assert writes["session.close"] >= writes["turn.prompt"] or "not seen to close" in said


@pytest.mark.parametrize("name", cases(CALLS, quick=["rename"]))
@pytest.mark.parametrize("way", [blocking, under_asyncio])
def test_ctrl_c_in_the_library(pristine_repo, name, way):
    check_the_library(pristine_repo, name, way)


@pytest.mark.parametrize("name", cases(["send", "run"]))
def test_a_cancel_scope_in_the_library(pristine_repo, name):
    check_the_library(pristine_repo, name, under_anyio)


def terminate(caller):
    caller.signal(signal.SIGTERM)


@pytest.mark.parametrize(
    "name", cases([*VERBS, "send_and_wait", "stream", "queue", "afk", "coordinator_delegate"])
)
def test_a_signal_to_the_command(pristine_repo, name):
    for step, scene, caller in interrupted(pristine_repo, name, command, terminate):
        if name == "afk":
            assert caller.code == INTERRUPTED
            check_the_attempt(scene, caller.said)
        elif name == "queue":  # Its files make it safe to run again, whatever has gone out.
            assert caller.code in ((3, 4) if scene.writes()["turn.prompt"] else (3, 4, INTERRUPTED))
        elif is_write(step.name):
            assert caller.code == 3
        else:
            assert caller.code in ((3, 4) if scene.writes() else (INTERRUPTED,))


def cancel_and_terminate(caller):
    caller.put("notifications/cancelled", requestId="call")
    caller.put("ping", "ping")
    eventually(lambda: caller.reply("ping") or caller.has_ended())
    assert caller.reply("ping")
    terminate(caller)  # A write that was approved runs on, and stdin is still open.


# One function serves every tool that writes. These are a prompt, a control and a session's start.
@pytest.mark.parametrize("name", cases(["send", "rename", "create_session"]))
def test_the_server_outlives_a_cancelled_call_and_not_a_signal(pristine_repo, name):
    for _, scene, caller in interrupted(pristine_repo, name, server, cancel_and_terminate):
        writes = scene.writes()
        assert caller.code in ((3, 4) if writes else (INTERRUPTED,))
        if writes:
            told = from_the_next_server(scene)
            assert (told["repeated"], told["outcome"]) == (True, "uncertain")
            assert scene.writes() == writes


def from_the_next_server(scene):
    with scene.start(server) as again:
        reply = eventually(lambda: again.reply("call"))
        again.hang_up()
        again.wait()
    return json.loads(reply["result"]["content"][0]["text"])["result"]
