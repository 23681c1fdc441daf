"""Following work as it happens: stream, tail, overview and run."""

import shlex
from collections.abc import Sequence

import attrs

from gjc_sdk import Answer, OverviewRow, RunResult, Update
from gjc_sdk.selftest.case import (
    ASK,
    ENDLESS,
    OPTIONS,
    QUESTION,
    REPLY_COST,
    Case,
    bash,
    check,
    expect,
    expect_cost,
    known,
    refused,
    repeat_answer,
)
from gjc_sdk.testing import Refuse, Say


@attrs.frozen
class Rules:
    rate: int


def _story(updates: Sequence[Update]) -> list[str]:
    """Describe each update in a few words. Text may come in any pieces, so these are joined."""
    story: list[str] = []
    for update in updates:
        if update.kind == "text" and story and story[-1].startswith("text "):
            story[-1] += update.text or ""
        else:
            story.append(f"{update.kind} {update.text or update.tool or ''}".strip())
    return story


@check("stream, send --follow, run", series="following")
def stream(case: Case) -> None:
    """A stream gives each tool call, the question, the text and the end, once and in order."""
    text = "Totals are rounded to the cent."
    prompt, updates = case.prompt(bash("echo rounded"), ASK, Say(text, seconds=0.5)), []
    for update in case.gjc.stream(case.session, prompt, timeout=case.timeout):
        updates.append(update)
        if update.question is not None:
            case.gjc.answer(case.session, update.question, Answer.choose(OPTIONS[0]))
    tool = ["tool_started bash", "tool_finished bash"]
    question = ["tool_started ask", "question", "tool_finished ask"]
    expect("the updates", _story(updates), [*tool, *question, f"text {text}", "ended"])
    expect("the command", updates[0].call and updates[0].call.summary, "echo rounded")
    end = updates[-1]
    assert end.outcome is not None
    expect("the outcome", (end.outcome.status, end.outcome.text), ("succeeded", text))
    expect_cost("the turn's cost", end.cost, replies=3)


@check("live text in a stream, and abort of its turn", series="following")
def stream_abort(case: Case) -> None:
    """Text arrives while the model still writes, and the same client can then stop the turn."""
    aborts: list[bool] = []
    ends = []
    for update in case.gjc.stream(case.session, case.prompt(ENDLESS), timeout=case.timeout):
        if update.kind == "text" and not aborts:
            aborts.append(case.gjc.abort(case.session).ok)
        elif update.outcome is not None:
            ends.append(update.outcome.status)
    expect("text came during the reply", bool(aborts), True)
    expect("aborted", aborts, [True])
    expect("the turn's status", ends, ["cancelled"])


@check("tail", series="following")
def tail(case: Case) -> None:
    """An observer sees a running turn's tool, its reply and its end, and no earlier turn."""
    case.play(Say("An earlier reply."))
    case.start(case.long_tool(), Say("Observed."))
    case.await_tool()
    updates = []
    for update in case.gjc.tail(case.session, until_rest=True, timeout=case.timeout):
        updates.append(update)
        case.finish_tool()
    story = ["tool_started bash", "tool_finished bash", "text Observed.", "ended"]
    expect("the updates", _story(updates), story)
    expect("the turn's status", updates[-1].turn and updates[-1].turn.status, "succeeded")


@check("overview, ps, top", series="following")
def overview(case: Case) -> None:
    """From another directory, an overview shows a session as asking, then failed, then idle."""
    case.git("worktree", "add", "--quiet", "--detach", elsewhere := case.repo.with_name("other"))
    handle = case.start(ASK, Refuse(400))
    (gate,) = case.wait(handle).questions
    with case.client(elsewhere) as gjc:

        def row() -> OverviewRow:
            rows = gjc.overview(timeout=case.timeout).sessions
            expect("the rows", [(r.session_id, r.problem) for r in rows], [(case.session, None)])
            return rows[0]

        asking = row()
        expect("its group", asking.group, "needs_you")
        expect("its question", known("its question", asking.fields["question"]).prompt, QUESTION)
        expect("its repository", asking.repo, str(case.repo))
        expect("its branch", asking.fields["branch"], "main")
        expect("its cost", asking.fields["cost"], known("stats.cost", case.snapshot().stats.cost))
        case.gjc.answer(asking.name, gate, Answer.choose(OPTIONS[0]))
        case.wait(handle)
        case.eventually("its group after a failure", lambda: row().group, "failed")
        case.play(Say("Recovered."))
        case.eventually("its group after a success", lambda: row().group, "idle")


@check("run with max_cost, and every budget", series="following")
def max_cost(case: Case) -> None:
    """A task that reaches its cap is stopped, and its cost is what it spent."""
    prompt = case.prompt(bash("true"), bash("true"), ENDLESS)
    result = case.gjc.run(
        prompt, session=case.session, max_cost=1.5 * REPLY_COST, timeout=case.timeout
    )
    expect("status, reason", (result.status, result.reason), ("over_budget", "max_cost"))
    expect("stopped", result.stopped, True)
    expect_cost("its cost", result.cost, replies=2)
    case.await_idle()


@check("run with output", series="following")
def output(case: Case) -> None:
    """The value that ends a reply is parsed if it fits the requested type, and else fails."""

    def run_with(*replies: str) -> RunResult:
        prompt = case.prompt(*map(Say, replies))
        return case.gjc.run(prompt, session=case.session, output=Rules, timeout=case.timeout)

    fits = run_with('It was:\n```json\n{"rate": 16}\n```', '{"rate": 19}')
    misfits = run_with('{"rate": "high"}')
    expect("status, output", (fits.status, fits.output), ("succeeded", Rules(19)))
    expect("status, reason", (misfits.status, misfits.reason), ("failed", "invalid_output"))


@check("stream, run and every cap, if GJC changes its stream")
def polling(case: Case) -> None:
    """With a stream that cannot be understood, a task is followed, and a cap is kept or refused."""
    launcher = case.repo / ".git" / "gjc"
    babble = """echo '{"type":"hi"}'; while read -r _; do echo '{"type":"no","id":"r1"}'; done"""
    launcher.write_text(
        f'#!/bin/sh\ncase " $* " in *" sdk serve "*) {babble}; exit;; esac\n'
        f'exec {shlex.quote(str(case.program))} "$@"\n'
    )
    launcher.chmod(0o700)
    gjc = attrs.evolve(case, program=launcher).gjc
    session, cap = gjc.create_session(), 1.5 * REPLY_COST

    updates = list(gjc.stream(session, case.prompt(bash("true"), Say("Hi.")), timeout=case.timeout))
    story = ["gap", "tool_started bash", "tool_finished bash", "text Hi.", "ended"]
    expect("the updates", _story(updates), story)
    costly = case.prompt(bash("true"), bash("true"), ENDLESS)
    if not case.dialect.stops_any_turn:
        with refused("a cap that only the stream could keep", "unsupported"):
            gjc.run(costly, session=session, max_cost=cap, timeout=case.timeout)
    given = session if case.dialect.stops_any_turn else None
    result = gjc.run(costly, session=given, max_cost=cap, timeout=3 * case.timeout)
    expect("status, stopped", (result.status, result.stopped.get()), ("over_budget", True))


@check("run, and the queue of tasks")
def run(case: Case) -> None:
    """A task runs in a new worktree with its model, and gives its reply, cost and changes."""
    commit = bash("touch done new && git add done && git commit -qm Work")
    prompt = case.prompt(
        commit, ASK, lambda request: Say(f"{request.body['model']}: {repeat_answer(request).text}")
    )
    result = case.gjc.run(
        prompt,
        worktree="taxes",
        model="gajae-code/other",
        on_question=lambda _: Answer.choose(OPTIONS[1]),
        timeout=3 * case.timeout,
    )
    expect("status, reply", (result.status, result.text), ("succeeded", f"other: {OPTIONS[1]}"))
    expect_cost("its cost", result.cost, replies=3)
    git = known("its changes", result.changes)
    expect("its branch", git.branch, "taxes")
    expect("its commits", [commit.subject for commit in git.commits], ["Work"])
    expect("its uncommitted files", git.uncommitted, ("new",))
    expect("closed", result.closed, True)
    case.eventually("it is listed as live", lambda: case.is_live(str(result.session_id)), False)
