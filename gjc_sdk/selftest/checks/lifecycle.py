"""Starting and stopping sessions."""

from pathlib import Path

from gjc_sdk.core import presence
from gjc_sdk.selftest.case import ENDLESS, Case, check, expect, known, refused
from gjc_sdk.testing import Say


@check("create_session, with a worktree or a key")
def create(case: Case) -> None:
    """A session starts in a new worktree, and the same key does not start a second."""
    made = case.gjc.create_session(worktree="taxes", op_ref=f"create-{case.transport}")
    row = case.gjc.select(made)
    branch = case.git("-C", row.cwd, "branch", "--show-current").strip()
    expect("its branch", branch, "taxes")
    expect("metadata.cwd", Path(known("cwd", case.gjc.snapshot(row).metadata.cwd)), Path(row.cwd))
    again = case.gjc.create_session(worktree="taxes", op_ref=made.op_ref)
    expect("the session of the same key", again.session_id, row.id)
    expect("the sessions", [listed.id for listed in case.gjc.sessions()], [row.id])


@check(
    "lookup_session, and recovery from an uncertain create", needs="has_lookup", transports=("cli",)
)
def lookup(case: Case) -> None:
    """A create is found by its key, and an unused key is not."""
    made = case.gjc.create_session()
    expect("the session", case.gjc.lookup_session(made.op_ref).session_id, made.session_id)
    expect("an unused key's result", case.gjc.lookup_session("never-used").applied.get(), None)


@check("fork_session", series="saved")
def fork(case: Case) -> None:
    """A fork is another session with the same history."""
    case.play(Say("Before the fork."))
    forked = case.gjc.fork_session(case.session)
    expect("it is the same session", forked.session_id == case.session, False)
    expect("its last reply", case.gjc.last_reply(forked), "Before the fork.")


@check("resume_session", series="saved")
def resume(case: Case) -> None:
    """A closed session resumes with its history, and takes a prompt."""
    case.play(Say("Before the close."))
    case.gjc.close_session(case.session)
    expect("the resumed session", case.gjc.resume_session(case.session).session_id, case.session)
    expect("its last reply", case.gjc.last_reply(case.session), "Before the close.")
    expect("the next reply", case.play(Say("After it.")).text, "After it.")
    with refused("a model for a session that runs already", "model_not_set"):
        case.gjc.resume_session(case.session, model="gajae-code/other")


@check("saying that nothing runs, or that a session is closed, without a broker", series="saved")
def host_process(case: Case) -> None:
    """A session's host is known among the processes, so that no broker is needed to see it."""
    pid = case.host().pid
    expect("the host is known as one", presence.is_service(pid), True)
    for agent_dir in (None, case.scratch.agent_dir):
        expect("it passes for a quiet machine", presence.unreachable(agent_dir) is None, False)


@check("close_session, and every deadline that relies on it", series="saved")
def close(case: Case) -> None:
    """Closing a session in mid-turn ends its host."""
    case.start(ENDLESS)
    host = case.host()
    expect("closed", case.gjc.close_session(case.session).applied, True)
    case.eventually("it is listed as live", lambda: case.is_live(case.session), False)
    case.eventually("its host runs", lambda: host in case.scratch.processes(), False)


@check("noticing a crash: list, snapshot, wait, watch", series="following")
def killed_host(case: Case) -> None:
    """A session whose host was killed stops being live, and its turn does not succeed."""
    handle = case.start(ENDLESS)
    case.host().kill()
    case.eventually("it is listed as live", lambda: case.is_live(case.session), False)
    with refused("a snapshot", "not_live"):
        case.snapshot()
    expect("the turn's status", case.gjc.status(handle).status, "unknown")
