"""Every recorded reply to a snapshot's queries, through the real decoding and labelling."""

import asyncio
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from gjc_sdk import Phase, Task
from gjc_sdk._base.records import from_wire
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.rows import Session
from gjc_sdk.inspect.reader import Reader
from gjc_sdk.inspect.recipe import QUERIES
from gjc_sdk.transport.dialect import dialect_of
from tests.support.checks import told
from tests.support.recordings import ROOT, decoded

FILE_NAMES = {query.replace("/", "-"): query for query in QUERIES}


def sure(**values):
    return {name: ("confirmed", None, value) for name, value in values.items()}


def metadata(session_id, **more):
    return {"name": ("unknown", "absent")} | sure(
        session_id=session_id, cwd="/home/dev/shop", kind="main", **more
    )


def context(tokens, percent, source, streaming):
    exact = {"streaming": streaming, "steering_queue": 0, "followup_queue": 0}
    return sure(window=1_000_000, usage_source=source, **exact) | {
        "tokens": ("inferred", "estimate", tokens),
        "percent": ("inferred", "estimate", percent),
    }


def goal(status, tokens_used, seconds, **more):
    return sure(
        objective="Support percentage discounts in the cart",
        id="160228c1d38805e2",
        status=status,
        tokens_used=tokens_used,
        time_used_seconds=seconds,
        created_at=datetime(2026, 12, 25, 4, 20, 24, 14000, tzinfo=UTC),
        provenance={"source": "user"},
        **more,
    )


def stats(input=0, output=0, cache_read=0, cost=0):
    return sure(
        input=input,
        output=output,
        cache_read=cache_read,
        cache_write=0,
        premium_requests=0,
        cost=cost,
    )


FIRST = "e137f245-ca9c-420d-95e4-eb6319819d67"
SECOND = "7d1475bc-b279-480c-9f3f-605ce37d364d"
TERMINAL = "01a2ab6f-c713-77af-9cee-fd40e09e6f54"
NO_GOAL = dict.fromkeys(["objective", "status", "id"], ("inferred", "resource_gone", None))
NO_TODOS = sure(phases=())
NO_GATES = sure(pending=(), orphaned=(), other=())
PHASES = (
    Phase(
        "Implement",
        (Task("Read cart.py", "completed"), Task("Add the discount argument", "completed")),
    ),
    Phase(
        "Verify",
        (
            Task("Write tests", "in_progress", ("Cover 0% and 100%.",)),
            Task("Update the changelog", "abandoned"),
        ),
    ),
)
EXPECTED = {
    "fresh/session.metadata": metadata(FIRST),
    "fresh/context.get": context(25634, 2.5634, "heuristic", False),
    "fresh/goal.list-get": NO_GOAL,
    "fresh/todo.list": NO_TODOS,
    "fresh/workflow.gates.list": NO_GATES,
    "fresh/session.stats": stats(),
    "after-turn/session.metadata": metadata(FIRST),
    "after-turn/context.get": context(6367, 0.6367, "provider_anchor", False),
    "after-turn/goal.list-get": goal("paused", 20344, 12, enabled=False, mode="active"),
    "after-turn/todo.list": sure(phases=PHASES),
    "after-turn/workflow.gates.list": NO_GATES,
    "after-turn/session.stats": stats(27447, 462, 27442, 0.09750360000000001),
    "goal-complete/goal.list-get": goal("complete", 20344, 12, mode="exiting", reason="completed"),
    "goal-continuing/goal.list-get": goal("active", 14354, 0, enabled=True),
    "goal-continuing/context.get": context(5048, 0.5048, "provider_anchor", True),
    "goal-continuing/context.get-after-abort": context(5048, 0.5048, "provider_anchor", True),
    "streaming/session.metadata": metadata(SECOND),
    "streaming/context.get": context(25723, 2.5723, "heuristic", True),
    "streaming/goal.list-get": NO_GOAL,
    "streaming/todo.list": NO_TODOS,
    "streaming/workflow.gates.list": NO_GATES,
    "streaming/session.stats": stats(),
    "pending-gate/session.metadata": metadata(SECOND),
    "pending-gate/context.get": context(4252, 0.42519999999999997, "provider_anchor", True),
    "pending-gate/goal.list-get": NO_GOAL,
    "pending-gate/todo.list": NO_TODOS,
    "pending-gate/workflow.gates.list": sure(orphaned=(), other=()),
    "pending-gate/workflow.gates.list-after-answer": NO_GATES,
    "pending-gate/session.stats": stats(4198, 84, 4197, 0.0151131),
    "resident/05-session.metadata": metadata("74d8ea86-60d8-47f0-94e9-dbcd2f3394b5"),
    "resident/06-context.get": context(4229, 0.4229, "provider_anchor", False),
    "resident/07-goal.list-get": NO_GOAL,
    "resident/08-todo.list": NO_TODOS,
    "resident/09-workflow.gates.list": NO_GATES,
    "resident/10-session.stats": stats(2094, 42, 2093, 0.0075399),
    "terminal-session/fresh/session.metadata": metadata(TERMINAL),
    "terminal-session/fresh/context.get": context(25634, 2.5634, "heuristic", False),
    "terminal-session/fresh/goal.list-get": NO_GOAL,
    "terminal-session/fresh/todo.list": NO_TODOS,
    "terminal-session/fresh/workflow.gates.list": NO_GATES,
    "terminal-session/fresh/session.stats": stats(),
    "terminal-session/question-on-screen/context.get": context(
        4201, 0.4201, "provider_anchor", True
    ),
    "terminal-session/question-on-screen/workflow.gates.list": NO_GATES,
    "after-turn/runtime.jobs.list": sure(running=(), recent=(), undelivered=0),
    "terminal-session/session.metadata-after-turn": metadata(TERMINAL, name="Cart work"),
}


class Replay:
    """The way to a GJC 0.12 that answers with one recording."""

    def __init__(self, name):
        self.name = name
        self.way = SimpleNamespace(redacts=False)
        self.program = SimpleNamespace(dialect=self.dialect, dialect_so_far=dialect_of("0.12.16"))

    async def dialect(self, _):
        return self.program.dialect_so_far

    async def query(self, *_):
        return decoded(f"gjc-0.12/{self.name}.json")


def read(name, query=None):
    query = query or next(query for word, query in FILE_NAMES.items() if word in name)
    row = from_wire(decoded("gjc-0.12/list/one.json")["result"]["sessions"][0], Session)
    readings = asyncio.run(Reader(Replay(name), None, 1).readings(row, [query], Deadline(60)))
    assert readings[query].extra == {}, "every recorded key should have a field"
    return {name.partition(".")[2]: field for name, field in readings[query].fields.items()}


def test_no_recorded_reply_is_left_out():
    old = ROOT / "gjc-0.12"
    found = [path for word in FILE_NAMES for path in old.rglob(f"*{word}*.json")]

    assert {str(path.relative_to(old).with_suffix("")) for path in found} == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recorded_reply(name):
    fields = read(name)

    assert {key: told(fields[key]) for key in EXPECTED[name]} == EXPECTED[name]


def test_the_recorded_question():
    (gate,) = read("pending-gate/workflow.gates.list")["pending"].require()

    assert (gate.id, gate.kind) == ("wg_e37d364d_deep-interview_000001", "question")
    assert gate.prompt == "How should totals be rounded?"
    assert [option.value for option in gate.options] == ["Half up", "Banker's rounding"]
    assert gate.created_at == datetime(2026, 12, 25, 4, 21, 29, 660000, tzinfo=UTC)
    assert len(gate.schema["anyOf"]) == 3


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("errors/dead-session", "reconnect_exhausted"),
        ("errors/closed-session", "session_unavailable"),
        ("errors/live-session-from-other-cwd", "session_unavailable"),
        ("errors/query-goal.list", "unknown_operation"),
        ("resident/11-unknown-session", "not_found"),
    ],
)
def test_a_recorded_failure_is_never_no_goal(name, code):
    assert {told(field) for field in read(name, "goal.list/get").values()} == {
        ("unavailable", code)
    }
