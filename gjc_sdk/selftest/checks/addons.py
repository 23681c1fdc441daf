"""What is built on the core, and GJC's other commands."""

import json
import os
import subprocess
import sys
from contextlib import closing

from gjc_sdk import AllowList, Answer, CommandError, read_template
from gjc_sdk.afk import Runner
from gjc_sdk.coordinator import Coordinator, TurnHandle
from gjc_sdk.errors import UncertainError
from gjc_sdk.selftest.case import (
    ASK,
    OPTIONS,
    QUESTION,
    Case,
    MismatchError,
    bash,
    check,
    expect,
    known,
    refused,
)
from gjc_sdk.testing import Refuse, Say
from gjc_sdk.watch.events import WatchEvent


@check("help, has_flag", needs="has_help", transports=("cli",))
def help(case: Case) -> None:
    """GJC's paged help can be read, and names the flags that it has."""
    expect("list has --scope", case.gjc.has_flag("sdk session list", "--scope"), True)
    expect("list has --nonsense", case.gjc.has_flag("sdk session list", "--nonsense"), False)


@check("an error's certainty, evidence", series="help", needs="has_help", transports=("cli",))
def evidence(case: Case) -> None:
    """A refusal says that nothing was applied, and its evidence is complete."""
    try:
        case.gjc.set_model(case.session, "gajae-code/no-such-profile")
    except CommandError as error:
        expect("the certainty", error.certainty, "not-applied")
        expect("the evidence is complete", case.gjc.evidence(error).complete, True)
    else:
        raise MismatchError("a profile that does not exist", "a refusal", "no error")


@check("the direct-sdk templates", series="help", needs="has_help", transports=("cli",))
def template(case: Case) -> None:
    """The direct-sdk template reads all six queries of a session."""
    script = case.repo.with_name("direct-sdk.py")
    script.write_text(read_template("direct-sdk.py"), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, script, "--repo", case.repo, "--session-id", case.session],
        env=os.environ | {"GJC_BIN": str(case.program)},
        capture_output=True,
        timeout=3 * case.timeout,
    )
    result = json.loads(done.stdout)["result"]
    expect("the queries' labels", [entry["status"] for entry in result.values()], ["confirmed"] * 6)


class _Watcher:
    """Looks once at a time, and remembers between looks as `watch --once` does."""

    def __init__(self, case: Case, name: str) -> None:
        self.events: list[WatchEvent] = []
        self._case, self._name = case, name

    def until(self, last: str) -> WatchEvent:
        self._case.eventually(f"the event {last} came", lambda: last in self._look(), True)
        return self.events[self.types.index(last)]

    @property
    def types(self) -> list[str]:
        return [event.type for event in self.events]

    def _look(self) -> list[str]:
        state = self._case.repo.with_name("state")
        with closing(self._case.gjc.watch(state_dir=state, name=self._name, once=True)) as events:
            self.events.extend(events)
        return self.types


@check("watch, and the events that it forwards", series="watch")
def turn_failed(case: Case) -> None:
    """A turn that starts and fails between two looks is reported, with its cause."""
    session, watcher = case.session, _Watcher(case, "failure")
    watcher.until("session_appeared")
    case.play(Refuse(429, "You exceeded your current quota, please check your plan."))
    failed = watcher.until("turn_failed")
    expect("the events", watcher.types, ["session_appeared", "work_started", "turn_failed"])
    cause = failed.session_id, failed.http_status, failed.quota_spent
    expect("session, status, quota_spent", cause, (session, 429, True))


@check("watch, and the events that it forwards", series="watch")
def watch(case: Case) -> None:
    """A watcher reports a session, its question, the end of its work and its close."""
    session, watcher = case.session, _Watcher(case, "question")
    watcher.until("session_appeared")
    asked = case.play(ASK, Say("Thanks."))
    watcher.until("question_opened")
    case.gjc.answer(session, asked.questions[0], Answer.choose(OPTIONS[0]))
    expect("how the work ended", watcher.until("work_finished").status, "succeeded")
    case.gjc.close_session(session)
    # Not every GJC shows that a session was closed, so the cause may be left open.
    expect("it is called a crash", watcher.until("session_ended").reason == "crashed", False)
    work = ["work_started", "question_opened", "question_closed", "work_finished"]
    expect("the events", watcher.types, ["session_appeared", *work, "session_ended"])


@check("the Coordinator client, delegate", transports=(), alone=True)
def coordinator(case: Case) -> None:
    """Through the Coordinator: start in a worktree, prompt once, answer, read the result, stop."""
    approver = AllowList("sessions", "questions", "reports")
    with Coordinator(
        case.repo, gjc=case.program, approver=approver, force_stop=True, timeout=case.timeout
    ) as gjc:
        session = gjc.start_session(worktree="rounding")
        expect("the sessions", [row.id for row in gjc.sessions()], [session.session_id])
        handle = _send_twice(gjc, str(session.session_id), case.prompt(ASK, Say("Thanks, noted.")))
        asked = known("the questions", gjc.wait(handle, timeout=case.timeout).pending)
        expect("the questions", [question.prompt for question in asked], [QUESTION])
        expect("answered", gjc.answer(session, asked[0], Answer.choose(OPTIONS[0])).applied, True)
        # Which refusal it is depends on whether the Coordinator still lists the question.
        with refused("a second answer", "gate_not_pending"):
            gjc.answer(session, asked[0], Answer.choose(OPTIONS[0]))
        turn = gjc.wait(handle, timeout=case.timeout)
        expect("the turn", (str(turn.status), turn.reply.get()), ("succeeded", "Thanks, noted."))
        kinds = {str(event.kind) for event in gjc.events(session=session, follow=False)}
        expect("the missing events", {"question.opened", "turn.completed"} - kinds, set())
        expect("an artifact", gjc.artifact("cart.py"), "total = 1\n")
        gjc.report("reviewed", session=session, evidence=["cart.py"])
        expect("the reports", [report.status for report in gjc.overview().reports], ["reviewed"])
        expect("stopped", gjc.stop_session(session, force=True).applied, True)


def _send_twice(gjc: Coordinator, session_id: str, prompt: str) -> TurnHandle:
    """Send a prompt twice under one key, and see that it opens one turn."""
    handles = []
    for _ in range(2):
        try:
            handles.append(gjc.send(session_id, prompt, op_ref="first"))
        except UncertainError as error:
            # GJC 0.12 can trip over its host's lock once the prompt is delivered. Saying that the
            # outcome is uncertain is then right.
            if "EISDIR" not in error.message:
                raise
    turns = {handle.turn_id for handle in handles} or {
        event.turn_id for event in gjc.events(session=session_id, follow=False) if event.turn_id
    }
    expect("the turns that one key opened", len(turns), 1)
    return handles[0] if handles else TurnHandle(session_id, turns.pop(), "first")


@check("delegate, Coordinator.run", transports=(), alone=True)
def delegate(case: Case) -> None:
    """A delegated task gets its question answered, ends with its reply, and is stopped."""
    approver = AllowList("sessions", "questions")
    with Coordinator(case.repo, gjc=case.program, approver=approver, timeout=case.timeout) as gjc:
        result = gjc.run(
            case.prompt(ASK, Say("Delegated.")),
            on_question=lambda _: Answer.text("To the cent."),
            stop=True,
            save_to=case.repo.with_name("task.json"),
            timeout=3 * case.timeout,
        )
    expect("status, problems", (str(result.status), result.problems), ("succeeded", ()))
    expect("the reply", result.turn and result.turn.reply, "Delegated.")
    expect("stopped", result.stopped, True)


@check("afk --runner gjc")
def afk(case: Case) -> None:
    """An unattended attempt is done only once its work is committed, and closes its session."""
    worktree = case.repo.with_name("attempt") / "worktree"
    commit = bash("if [ -e new ]; then git add new && git commit -qm Work; else touch new; fi")
    # The runner writes its own prompt, which quotes the latest commit.
    script = case.prompt(commit, Say("<promise>DONE</promise>"))
    case.git("commit", "--quiet", "--allow-empty", "--message", script)
    case.git("worktree", "add", "--quiet", "-b", "attempt", worktree)
    worktree.with_name("handoff.md").write_text("Add a file.\n")
    approver = AllowList("session.create", "turn.prompt", "session.close")
    with Runner(
        "gjc",
        gjc=case.program,
        approver=approver,
        transport=case.transport,
        timeout=3 * case.timeout,
    ) as runner:
        careless, attempt = runner.run(worktree), runner.run(worktree)
    expect("without a commit", (careless.status, careless.reason), ("blocked", "not_committed"))
    expect("the verdict", attempt.status, "done")
    expect("the commits", known("the changes", attempt.changes).commits, 1)
    expect("stopped", attempt.stopped, True)
