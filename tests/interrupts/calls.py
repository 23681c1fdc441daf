"""Every call that writes. Each row prepares the simulator, and says how the call is made."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gjc_sdk import Answer, AsyncClient, Client, Phase
from gjc_sdk.afk import AsyncRunner, Runner
from gjc_sdk.coordinator import AsyncCoordinator, Coordinator
from gjc_sdk.operate.consent import MUTATION_CLASSES
from gjc_sdk.operate.verbs import VERBS
from gjc_sdk.tasks import AsyncTaskQueue, TaskQueue, TaskSpec
from gjc_sdk.testing import Turn
from tests.afk.attempts import make_worktree
from tests.support.verbs import ARGUMENTS

YES = Answer.choose("Yes")


def resident(*twins):
    """This transport starts fewer processes, and the command tries the other."""
    return tuple(partial(twin, transport="resident") for twin in twins)


_COORDINATORS = [partial(c, mutations=MUTATION_CLASSES) for c in (Coordinator, AsyncCoordinator)]


class Call(NamedTuple):
    """One call, ready to be made.

    Attributes:
        twins: The blocking class and the async one, which take `first` and an approver.
        make: Makes the call, given the client and the `Callbacks`.
        words: The command that does the same, with `stdin`.
        tool: The name and the arguments of the tool that does the same.
    """

    make: Callable
    twins: tuple = resident(Client, AsyncClient)
    first: object = "."
    words: list | None = None
    stdin: str = ""
    tool: tuple | None = None


def _verb(name):
    def prepare(_sim, session):
        verb, arguments = VERBS[name], ARGUMENTS[name](session)
        names = list(inspect.signature(verb.method).parameters)[1:]
        given = json.loads(json.dumps(dict(zip(names, arguments, strict=False)), default=_plain))
        stdin = given.get(verb.stdin, "")
        words = [verb.command, *(value for key, value in given.items() if key != verb.stdin)]
        if name == "answer":
            words[-1:], given["choose"] = ["--choose", "No"], [given.pop("answer")]
        return Call(
            lambda gjc, _: getattr(gjc, name)(*arguments),
            words=[*words, *["--file", "-"] * bool(stdin)],
            stdin=stdin if isinstance(stdin, str) else json.dumps(stdin),
            tool=(name, given),
        )

    return prepare


def _plain(value):
    if isinstance(value, Phase):
        tasks = [{"content": task.content, "status": task.status} for task in value.tasks]
        return {"name": value.name, "tasks": tasks}
    return "No"


def send_and_wait(_sim, session):
    words = ["send", session.id, "--wait"]
    return Call(lambda gjc, _: gjc.send_and_wait(session.id, "Go"), words=words, stdin="Go")


def stream(_sim, session):
    words = ["send", session.id, "--follow"]
    return Call(lambda gjc, _: gjc.stream(session.id, "Go"), words=words, stdin="Go")


def run(sim, _session):
    sim.script(Turn(question="Sure?"))
    return Call(
        lambda gjc, back: gjc.run(
            "Go", on_question=back.plain("on_question", YES), on_update=back.told("on_update")
        )
    )


def queue(_sim, _session):
    return Call(
        lambda tasks, back: tasks.run(on_change=back.told("on_change")),
        resident(TaskQueue, AsyncTaskQueue),
        [TaskSpec("taxes", "Go")],
        words=["run", "--name", "taxes"],
        stdin="Go",
    )


def afk(sim, session):
    sim.script(Turn("<promise>DONE</promise>"))
    worktree = make_worktree(session.cwd)
    words = ["afk", "--worktree", str(worktree), "--runner", "gjc"]
    return Call(lambda runner, _: runner.run(worktree), resident(Runner, AsyncRunner), "gjc", words)


def _coordinator(make, **more):
    return Call(make, _COORDINATORS, **more)


def coordinator_run(sim, _session):
    sim.script(Turn(question="Sure?"))
    return _coordinator(
        lambda gjc, back: gjc.run(
            "Go",
            on_question=back.plain("on_question", YES),
            on_event=back.told("on_event"),
            save_to="../saved.json",
            stop=True,
        )
    )


def _after_a_turn(turn, make):
    def prepare(sim, session):
        sim.script(turn)
        with _COORDINATORS[0](session.cwd, approver=lambda _: True, gjc=sim.program) as gjc:
            handle = gjc.delegate("Begin")
            questions = gjc.wait(handle).pending.require() if turn.question else ()
        return _coordinator(lambda gjc, _: make(gjc, handle, *questions))

    return prepare


CALLS = {name: _verb(name) for name in VERBS}
CALLS |= {row.__name__: row for row in (send_and_wait, stream, run, queue, afk, coordinator_run)}
CALLS |= {
    "coordinator_delegate": lambda *_: _coordinator(
        lambda gjc, _: gjc.delegate("Go"), words=["delegate", "execute"], stdin="Go"
    ),
    "coordinator_start_session": lambda *_: _coordinator(lambda gjc, _: gjc.start_session()),
    # Registering and activating a session go out by the same code as a report.
    "coordinator_report": lambda *_: _coordinator(lambda gjc, _: gjc.report("note")),
    "coordinator_send": _after_a_turn(Turn(), lambda gjc, turn: gjc.send(turn, "More")),
    "coordinator_stop_session": _after_a_turn(Turn(), lambda gjc, turn: gjc.stop_session(turn)),
    "coordinator_steer": _after_a_turn(Turn(seconds=3600), lambda gjc, turn: gjc.steer(turn, "No")),
    "coordinator_answer": _after_a_turn(
        Turn(question="Sure?"), lambda gjc, turn, question: gjc.answer(turn, question, YES)
    ),
}
