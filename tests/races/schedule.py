"""A schedule: who writes what to one session at the same time, and what goes wrong meanwhile.

Everything in it follows from its seed. The order in which the processes then run does not.
"""

import random
from dataclasses import dataclass

from tests.support.versions import CURRENT, DIALECTS, OLDEST

# The client's method, with GJC's name for its write.
OPERATIONS = {
    "send": "turn.prompt",
    "send_and_wait": "turn.prompt",
    "stream": "turn.prompt",
    "run": "turn.prompt",
    "answer": "workflow.gate_answer",
    "steer": "turn.steer",
    "follow_up": "turn.follow_up",
    "abort": "turn.abort",
    "rename": "session.rename",
    "replace_todos": "todo.replace",
    "create_session": "session.create",
    "resume_session": "session.resume",
    "close_session": "session.close",
    "abort_and_prompt": "turn.abort_and_prompt",
    "create_goal": "mode.goal.operate",
    "invoke_skill": "skill.invoke",
}
# For each state of the session: the verbs that collide in it, and then any others.
_VERBS = {
    "idle": [
        "send",
        "send_and_wait",
        "stream",
        "run",
        "create_goal",
        "invoke_skill",
        "create_session",
    ],
    "asking": ["answer", "answer", "answer", "abort", "close_session"],
    "running": ["steer", "follow_up", "abort", "abort_and_prompt", "close_session"],
    "closed": ["resume_session"],
}
_INTERRUPTIONS = {
    "command": ["SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "closed pipe", "full disk"],
    "library": ["SIGKILL", "SIGINT", "closed client"],
}
# A refusal comes only before the write, or GJC itself would be lying.
_REFUSALS = ["busy", "unavailable", "forbidden"]
_MISHAPS = [
    ("crash",),
    ("fail", "internal"),
    ("fail", "timeout"),
    ("fail", "uncertain_after_send"),
    ("garble", "empty"),
    ("garble", "truncated"),
    ("garble", "not-json"),
    ("garble", "twice"),
    ("kill_host",),
    ("restart_host",),
]


@dataclass(frozen=True)
class Actor:
    """One process, which makes one write.

    Its `interruption` comes once the simulator has had `after_calls` of its calls, or else its
    write. A `cold` command starts as a user's does; the others are forked, which is far cheaper.
    """

    kind: str
    verb: str
    transport: str
    text: str
    op_ref: str | None
    choice: str
    timeout: float
    interruption: str | None
    after_calls: int | None
    lag: float
    cold: bool

    @property
    def operation(self):
        return OPERATIONS[self.verb]


@dataclass(frozen=True)
class Fault:
    """A call of one of the `Simulator`'s methods."""

    method: str
    call: str
    arguments: tuple
    when: str
    skip: int


@dataclass(frozen=True)
class Schedule:
    seed: int
    version: str
    state: str
    turn_seconds: float
    actors: tuple[Actor, ...]
    faults: tuple[Fault, ...]


def make(seed):
    chance = random.Random(seed)
    version = chance.choice([*DIALECTS, CURRENT])
    state = chance.choice(
        ["idle", "idle", "idle", "asking", "asking", "running", "running", "closed"]
    )
    hangs = chance.random() < 0.03
    common = chance.choice([*_VERBS[state] * 3, "rename", "replace_todos"])
    actors = tuple(
        _actor(chance, number, version, state, common, hangs)
        for number in range(chance.choice([2, 2, 3]))
    )
    write = actors[0].operation
    # A slow write lets the others get as far as their own.
    faults = [Fault("delay", write, (chance.uniform(0.01, 0.1),), _when(chance), 0)]
    faults += [Fault("hang", write, (), _when(chance), 0)] * hangs
    faults += [_fault(chance, actors) for _ in range(chance.choice([0, 1, 1, 2]))]
    seconds = chance.choice([0, 0, 0.05, 0.2])
    return Schedule(seed, version, state, seconds, actors, tuple(faults))


def _actor(chance, number, version, state, common, hangs):
    kind = chance.choice(["command", "library"])
    verb = common if chance.random() < 0.75 else chance.choice([*_VERBS[state], *OPERATIONS])
    kind = "library" if verb == "run" else kind
    return Actor(
        kind=kind,
        verb=verb,
        transport=chance.choice(["auto", "resident"] + ["cli"] * (version != OLDEST)),
        text=f"Words of actor {number}",
        op_ref=chance.choice(["shared", f"own-{number}", None]),
        choice=chance.choice(["Yes", "No"]),
        timeout=2 if hangs else 20,
        interruption=chance.choice(_INTERRUPTIONS[kind]) if chance.random() < 0.4 else None,
        after_calls=chance.choice([None, None, None, 1, 2, 3, 4]),
        lag=chance.choice([0, 0, 0.002, 0.01, 0.05]),
        cold=kind == "command" and chance.random() < 0.01,
    )


def _fault(chance, actors):
    on_write = chance.random() < 0.7
    call = chance.choice(actors).operation if on_write else "*"
    skip = chance.choice([0, 0, 1]) if on_write else chance.randrange(10)
    if chance.random() < 0.15:
        return Fault("fail", call, (chance.choice(_REFUSALS),), "before", skip)
    method, *arguments = chance.choice(_MISHAPS)
    return Fault(method, call, tuple(arguments), _when(chance), skip)


def _when(chance):
    return chance.choice(["before", "after"])
