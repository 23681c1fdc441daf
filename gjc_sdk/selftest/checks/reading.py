"""What a session is doing, and what it has done."""

from gjc_sdk import Answer
from gjc_sdk.selftest.case import REPLY_COST, Case, check, expect, known, refused
from gjc_sdk.testing import Say, UseTool

QUESTION = "How should totals be rounded?"
OPTIONS = ["Half up", "Half even"]
ASK = UseTool(
    "ask",
    {"questions": [{"id": "q", "question": QUESTION, "options": [{"label": o} for o in OPTIONS]}]},
)
ENDLESS = Say("word " * 3000, seconds=3000)


@check("list, select, snapshot")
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


@check("a snapshot's state, wait, watch, and the refusal to prompt a busy session")
def streaming(case: Case) -> None:
    """While the model streams, the session is working and refuses another prompt."""
    handle = case.start(ENDLESS)
    snap = case.snapshot()
    expect("context.streaming", snap.context.streaming, True)
    expect("state", snap.state, "working")
    expect("the turn's status", case.gjc.status(handle).status, "running")
    with refused("a second prompt", "busy"):
        case.gjc.send(case.session, case.prompt())


@check("a snapshot's state, wait, watch")
def long_tool(case: Case) -> None:
    """While a tool runs, the session is working, and the turn ends only after it."""
    handle = case.start(case.long_tool(), Say("It finished."))
    case.await_tool()
    expect("state", case.snapshot().state, "working")
    expect("the turn's status", case.gjc.status(handle).status, "running")
    case.finish_tool()
    expect("the reply", case.wait(handle).text, "It finished.")
    case.eventually("state afterwards", lambda: case.snapshot().state, "idle")


@check("questions in a snapshot, wait, answer, watch")
def question(case: Case) -> None:
    """A question shows with its options, and the chosen one reaches the model."""
    handle = case.start(ASK, lambda request: Say(f"Heard: {request.results[-1]}"))
    case.eventually("pending questions", lambda: len(case.snapshot().gates.pending.get(())), 1)
    expect("state", case.snapshot().state, "waiting_for_answer")
    asked = case.wait(handle)
    expect("the turn's status", asked.status, "waiting_for_answer")
    gate = asked.questions[0]
    expect("the question", (gate.prompt, [o.label for o in gate.options]), (QUESTION, OPTIONS))
    expect("answered", case.gjc.answer(case.session, gate, Answer.choose(OPTIONS[1])).applied, True)
    heard = case.wait(handle).text or ""
    expect("what the model heard", [option for option in OPTIONS if option in heard], OPTIONS[1:])
    expect("gates.pending afterwards", case.snapshot().gates.pending, ())


@check("todos in a snapshot, replace_todos")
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


@check("the goal in a snapshot, wait(until_rest=True)")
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


@check("cost and tokens in a snapshot, and every budget")
def cost(case: Case) -> None:
    """Tokens and cost add up to what the model charged."""
    case.play(UseTool("bash", {"command": "true"}), Say("Two replies."))
    stats = case.snapshot().stats
    expect("stats.cost", round(known("stats.cost", stats.cost), 8), 2 * REPLY_COST)
    expect("stats.input", stats.input, 2000)
    expect("stats.output", stats.output, 40)


@check("transcript, last_reply, and the reply of a turn")
def transcript(case: Case) -> None:
    """A transcript of several pages comes whole and in order, as does an entry over a page."""
    replies = [letter * size for letter, size in zip("abc", (90_000, 90_000, 300_000), strict=True)]
    said: list[tuple[str, str]] = []
    for reply in replies:
        prompt = case.prompt(Say(reply))
        case.gjc.send_and_wait(case.session, prompt, timeout=case.timeout)
        said += [("user", prompt), ("assistant", reply)]
    entries = known("the entries", case.gjc.transcript(case.session).entries)
    sizes = [(entry.role, len(entry.text or "")) for entry in entries]
    expect("the entries' roles and sizes", sizes, [(role, len(text)) for role, text in said])
    expect("the entries", [(entry.role, entry.text) for entry in entries], said)
    expect("the last reply", case.gjc.last_reply(case.session), replies[-1])


@check("diff")
def diff(case: Case) -> None:
    """A file that the agent changed is in the diff."""
    case.play(UseTool("bash", {"command": "echo 'total = 2' > cart.py"}), Say("Changed."))
    files = known("the files", case.gjc.diff(case.session).files)
    expect("the files", [(f.path, f.added, f.removed) for f in files], [("cart.py", 1, 1)])
    expect("the change", files[0].text.splitlines()[-2:], ["-total = 1", "+total = 2"])
