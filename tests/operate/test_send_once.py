"""Whatever goes wrong around a send, the simulator's log never shows a second one."""

import json
import signal
import subprocess

import pytest

from gjc_sdk import CommandError, GjcError, Handle, Status, UncertainError, UsageError
from tests.support.checks import GJC_SDK, eventually, is_running, refused

FAULTS = [("crash",), ("hang",), ("garble", "truncated"), ("fail", "uncertain_after_send")]
STEPS = [
    ("session.list", "before"),
    ("turn.prompt_status", "before"),
    ("turn.prompt", "before"),
    ("turn.prompt", "after"),
]


def prompts(session):
    return [item["body"] for item in session.items("transcript.list") if item["role"] == "user"]


@pytest.mark.parametrize(("call", "when"), STEPS)
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_a_fault_at_any_step_leaves_one_send_at_most_and_the_truth(
    gjc, sim, session, fault, call, when
):
    getattr(sim, fault[0])(call, *fault[1:], when=when)
    timeout = 1 if fault == ("hang",) else 60

    try:
        gjc.send(session.id, "Fix it", op_ref="r1", retries=3, timeout=timeout)
        certainty = "applied"
    except GjcError as error:
        assert error.op_ref == "r1"  # noqa: PT017
        certainty = error.certainty
    sim.clear_faults()

    ran = prompts(session) == ["Fix it"]
    assert len(sim.calls("turn.prompt")) <= 1
    assert certainty in ({"applied", "unknown"} if ran else {"not-applied", "unknown"})
    if fault != ("hang",):
        expected = "not-applied" if call != "turn.prompt" else "applied" if ran else "unknown"
        assert (certainty, ran) == (expected, when == "after")
    assert gjc.status(Handle(session.id, "r1")).status == ("succeeded" if ran else "unknown")


@pytest.mark.slow
def test_a_doubt_that_the_look_up_cannot_settle_stays_a_doubt(gjc, sim, session):
    sim.crash("turn.prompt", when="after")
    sim.fail("turn.prompt_status")

    with refused("outcome_unknown", UncertainError) as caught:
        gjc.send(None, "Fix it")

    handle = Handle(caught.value.session_id, caught.value.op_ref)
    assert f"gjc-sdk status {session.id} {handle.op_ref}" in caught.value.message
    assert gjc.status(Handle.from_json(handle.to_json())).status is Status.SUCCEEDED

    session.kill()
    assert (gjc.status(handle).status, gjc.wait(handle).reason) == ("unknown", "not_live")
    session.restart()
    assert gjc.wait(handle).status is Status.SUCCEEDED
    never_sent = gjc.wait(Handle(session.id, "another"))
    assert (never_sent.status, never_sent.reason) == ("unknown", "no_record")
    assert len(sim.calls("turn.prompt")) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_our_own_death_in_mid_send_loses_nothing(gjc, sim, session, repo, transport, number):
    sim.hang("turn.prompt", when="after")
    argv = [
        *GJC_SDK,
        "send",
        session.id,
        "--allow=turn.prompt",
        f"--transport={transport}",
        "--json",
    ]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    # A shell that ran the tests in the background would have SIGINT ignored.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(argv, cwd=repo, text=True, preexec_fn=heed, **pipes) as sender:
        sender.stdin.write("Fix it")
        sender.stdin.close()
        ref = sender.stderr.readline().removeprefix("Reference: ").strip()
        eventually(lambda: prompts(session))
        sender.send_signal(number)
        printed = sender.stdout.read()

    (call,) = sim.calls("turn.prompt")
    if number != signal.SIGKILL:
        assert (sender.returncode, json.loads(printed)["op_ref"]) == (3, ref)
        assert not is_running(call.pid)
    assert gjc.status(Handle(session.id, ref)).status is Status.SUCCEEDED
    with refused("already_sent"):
        gjc.send(None, "Fix it", op_ref=ref)
    assert len(sim.calls("turn.prompt")) == 1


@pytest.mark.parametrize(
    ("certainty", "retryability", "retries", "sends"),
    [
        ("not-applied", "yes", 1, 2),
        ("not-applied", "yes", 0, 1),
        ("not-applied", "unknown", 3, 1),
        ("unknown", "yes", 3, 1),
    ],
)
def test_only_a_safe_refusal_is_tried_again_and_only_on_request(
    sim, session, connect, anything, certainty, retryability, retries, sends
):
    sim.fail("turn.prompt", "busy", certainty=certainty, retryability=retryability, times=None)

    with pytest.raises(CommandError if certainty == "not-applied" else UncertainError):
        connect(approver=anything).send(None, "Fix it", retries=retries)

    assert len(sim.calls("turn.prompt")) == sends


def test_a_busy_session_refuses_with_certainty(gjc, sim, repo):
    session = sim.add_session(repo, "streaming")

    with refused("busy") as caught:
        gjc.send(None, "Fix it")

    assert (caught.value.certainty, caught.value.session_id) == ("not-applied", session.id)


def test_free_text_goes_by_stdin_unchanged(gjc, sim, session):
    prompt = "--help\n& $(x) 가재\x00" + "long " * 40_000

    gjc.send(None, prompt)

    assert prompts(session) == [prompt]
    assert not any("long" in word for call in sim.calls() for word in call.argv)


@pytest.mark.parametrize(
    ("prompt", "op_ref"),
    [(" \n", None), (b"Hi", None), ("é" * 3_000_000, None), ("Hi", "--json"), ("Hi", "")],
    ids=["blank", "bytes", "too large", "flag", "empty reference"],
)
def test_bad_input_is_refused_before_any_call(sim, connect, anything, prompt, op_ref):
    with pytest.raises(UsageError):
        connect(approver=anything).send(None, prompt, op_ref=op_ref)

    assert sim.calls() == []
