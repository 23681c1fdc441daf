"""What a session is doing, and what it has done."""

from gjc_sdk import Answer
from gjc_sdk.selftest.case import (
    ASK,
    ENDLESS,
    OPTIONS,
    QUESTION,
    Case,
    bash,
    check,
    expect,
    expect_cost,
    known,
    refused,
    repeat_answer,
)
from gjc_sdk.testing import Refuse, Say, UseTool


@check("list, select, snapshot", series="reading")
def idle(case: Case) -> None:
    """A new session is listed, and its snapshot is idle and empty."""
    session = case.session
    expect("the listed sessions", [(r.id, r.live) for r in case.gjc.sessions()], [(session, True)])
    (snap,) = case.gjc.snapshots()
    expect("the queries that failed", list(snap.errors), [])
    expect("state", snap.state, "idle")
    expect("metadata.cwd", snap.metadata.cwd, str(case.repo))
    expect("gates.pending", snap.gates.pending, ())
    expect("todos.phases", snap.todos.phases, ())
    expect("goal.objective", snap.goal.objective, None)
    expect("stats.cost", snap.stats.cost, 0)
    expect("the last reply", case.gjc.last_reply(session), None)


@check("cost and tokens in a snapshot, and every budget", series="reading")
def cost(case: Case) -> None:
    """Tokens and cost add up to what the model charged."""
    # No check before this one sends a prompt.
    case.play(bash("true"), Say("Two replies."))
    stats = case.snapshot().stats
    expect_cost("stats.cost", stats.cost, replies=2)
    expect("stats.input", stats.input, 2000)
    expect("stats.output", stats.output, 40)


@check("a snapshot's state, wait, watch", series="reading")
def long_tool(case: Case) -> None:
    """While a tool runs, the session is working, and the turn ends only after it."""
    handle = case.start(case.long_tool(), Say("It finished."))
    case.await_tool()
    expect("state", case.snapshot().state, "working")
    expect("the turn's status", case.gjc.status(handle).status, "running")
    case.finish_tool()
    expect("the reply", case.wait(handle).text, "It finished.")
    case.await_idle()


@check("a snapshot's activity fields, ps, top", series="reading")
def activity(case: Case) -> None:
    """A snapshot names the running tool, and then why the last turn failed."""
    tool = case.long_tool()
    handle = case.start(tool, Refuse(400))
    case.await_tool()
    during = case.snapshot(activity=True).activity
    call = known("activity.tool", during.tool)
    expect("activity.tool", call and (call.name, call.summary), ("bash", tool.arguments["command"]))
    expect(
        "activity.tool_since is set", bool(known("activity.tool_since", during.tool_since)), True
    )
    case.finish_tool()
    case.wait(handle)
    case.await_idle()
    after = case.snapshot(activity=True).activity
    expect("activity.tool afterwards", after.tool, None)
    expect("activity.jobs afterwards", after.jobs, ())
    turn = known("activity.last_turn", after.last_turn)
    expect("the last turn's status", turn and turn.status, "failed")
    expect("the provider's status", turn.failure and turn.failure.status, 400)


@check("questions in a snapshot, wait, answer, watch", series="reading")
def question(case: Case) -> None:
    """A question shows with its options, and the chosen one reaches the model."""
    handle = case.start(ASK, repeat_answer)
    case.eventually("pending questions", lambda: len(case.snapshot().gates.pending.get(())), 1)
    expect("state", case.snapshot().state, "waiting_for_answer")
    asked = case.wait(handle)
    expect("the turn's status", asked.status, "waiting_for_answer")
    gate = asked.questions[0]
    expect("the question", (gate.prompt, [o.label for o in gate.options]), (QUESTION, OPTIONS))
    expect("answered", case.gjc.answer(case.session, gate, Answer.choose(OPTIONS[1])).applied, True)
    expect("what the model heard", case.wait(handle).text, OPTIONS[1])
    expect("gates.pending afterwards", case.snapshot().gates.pending, ())


@check("todos in a snapshot, replace_todos", series="reading")
def todos(case: Case) -> None:
    """The agent's todos show, and can be replaced."""

    def listed() -> list[tuple[str, str]]:
        phases = known("todos.phases", case.snapshot().todos.phases)
        return [(task.content, task.status) for phase in phases for task in phase.tasks]

    plan = {"op": "init", "list": [{"phase": "Fix", "items": ["Read", "Test"]}]}
    outcome = case.play(UseTool("todo_write", {"ops": [plan]}), Say("Planned."))
    expect("the reply, without answers to GJC's reminders", outcome.text, "Planned.")
    expect("the todos", listed(), [("Read", "in_progress"), ("Test", "pending")])
    tasks = [{"content": "Ship", "status": "completed"}]
    case.gjc.replace_todos(case.session, [{"name": "End", "tasks": tasks}])
    expect("the new todos", listed(), [("Ship", "completed")])


@check("the goal in a snapshot", series="reading")
def goal(case: Case) -> None:
    """A goal that the agent sets shows as active until the agent drops it."""
    create = UseTool("goal", {"op": "create", "objective": "Round the totals"})
    handle = case.start(create, case.long_tool(), UseTool("goal", {"op": "drop"}), Say("Dropped."))
    case.await_tool()
    snap = case.snapshot()
    expect("goal.objective", snap.goal.objective, "Round the totals")
    expect("goal.status", snap.goal.status, "active")
    case.finish_tool()
    outcome = case.gjc.wait(handle, until_rest=True, timeout=case.timeout)
    expect("the turn's status", outcome.status, "succeeded")
    expect("the goal keeps the agent running", outcome.goal_continues, False)


@check("diff", series="reading")
def diff(case: Case) -> None:
    """The diff has the agent's changed lines, its commit, and its staged and new files."""
    commit = "touch done && git add done && git commit -qm Work"
    rest = "touch staged new && git add staged && echo 'total = 2' > cart.py"
    case.play(bash(f"{commit} && {rest}"), Say("Changed."))
    found = case.gjc.diff(case.session)
    files = known("the files", found.files)
    expect("the files", [(f.path, f.added, f.removed) for f in files], [("cart.py", 1, 1)])
    expect("the lines", files[0].text.splitlines()[-2:], ["-total = 1", "+total = 2"])
    git = known("the changes", found.changes)
    expect("the commits", [commit.subject for commit in git.commits], ["Work"])
    names = git.staged, git.unstaged, git.new
    expect("staged, unstaged, new", names, (("staged",), ("cart.py",), ("new",)))


@check(
    "a snapshot's state, wait, watch, and the refusal to prompt a busy session", series="reading"
)
def streaming(case: Case) -> None:
    """While the model streams, the session is working and refuses another prompt."""
    handle = case.start(ENDLESS)
    snap = case.snapshot()
    expect("context.streaming", snap.context.streaming, True)
    expect("state", snap.state, "working")
    expect("the turn's status", case.gjc.status(handle).status, "running")
    with refused("a second prompt", "busy"):
        case.gjc.send(case.session, case.prompt())
