"""What a check is, and what it has to work with."""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import attrs
import psutil
from ruamel.yaml import YAML

from gjc_sdk import (
    AllowList,
    Approver,
    Client,
    Field,
    GjcError,
    Handle,
    Outcome,
    Snapshot,
    TransportName,
)
from gjc_sdk._base.time import Deadline, pauses
from gjc_sdk.core import OPERATIONS, Dialect
from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import ModelRequest, Refuse, Say, UseTool

Step = Say | UseTool | Refuse | Callable[[ModelRequest], Say | UseTool | Refuse]

TRANSPORTS: tuple[TransportName, ...] = ("cli", "resident")

REPLY_COST = 0.00106
"""What GJC should charge for one reply of the scripted model."""

AFTERTHOUGHT = "Nothing more to do."
"""The model's answer to whatever no check scripted, such as GJC's own reminders."""

QUESTION = "How should totals be rounded?"
OPTIONS = ["Half up", "Half even"]
ASK = UseTool(
    "ask",
    {"questions": [{"id": "q", "question": QUESTION, "options": [{"label": o} for o in OPTIONS]}]},
)
ENDLESS = Say("word " * 3000, seconds=3000)


def bash(command: str) -> UseTool:
    return UseTool("bash", {"command": command})


def repeat_answer(request: ModelRequest) -> Say:
    """A step after `ASK`: name each option that was in the answer."""
    heard = "".join(request.results)
    return Say(", ".join(option for option in OPTIONS if option in heard) or "None")


@attrs.frozen
class Check:
    """One behaviour of GJC. See `check`."""

    run: Callable[[Case], None]
    unsafe: str
    series: str | None
    needs: str | None
    transports: tuple[TransportName, ...]
    alone: bool

    @property
    def name(self) -> str:
        return self.run.__name__.replace("_", "-")

    @property
    def claim(self) -> str:
        return self.run.__doc__ or self.name


CHECKS: dict[str, Check] = {}


def check(
    unsafe: str,
    *,
    series: str | None = None,
    needs: str | None = None,
    transports: tuple[TransportName, ...] = TRANSPORTS,
    alone: bool = False,
) -> Callable[[Callable[[Case], None]], Check]:
    """Make a function a check. Its name is the check's, and its docstring the check's claim.

    Args:
        unsafe: The features that cannot be trusted if it fails.
        series: Starting a session is slow, so the checks of one series share a `Case`, and run in
            the order in which they are defined. Any of them may be left out. Only the first may
            count on a new session, and only the last may leave it busy or closed.
        needs: The flag of `Dialect` without which it is unsupported.
        transports: Those that can do it. With none, it does not depend on one, and runs once.
        alone: Run nothing beside it, since it changes GJC's settings, or since GJC gives it a
            time that a busy machine would miss.
    """

    def register(function: Callable[[Case], None]) -> Check:
        made = Check(function, unsafe, series, needs, transports, alone)
        CHECKS[made.name] = made
        return made

    return register


class MismatchError(Exception):
    """GJC, as this package reads it, differs from what the check knows to be true."""

    def __init__(self, subject: str, expected: str, got: str) -> None:
        super().__init__(subject)
        self.subject, self.expected, self.got = subject, expected, got


def expect(subject: str, got: object, expected: object) -> None:
    """Fail unless the two are equal. A field counts as its value, if `require` gives one."""
    if isinstance(got, Field):
        got = known(subject, got)
    if got != expected:
        raise MismatchError(subject, _shown(expected), _shown(got))


def known(subject: str, field: Field[Any]) -> Any:
    """Return a field's value, or fail."""
    try:
        return field.require()
    except GjcError:
        raise MismatchError(subject, "a whole value", f"{field.label} ({field.reason})") from None


@contextmanager
def refused(subject: str, code: str, *others: str) -> Iterator[None]:
    """Fail unless the block raises an error with one of these codes."""
    try:
        yield
    except GjcError as error:
        expect(subject, code if error.code in others else error.code, code)
    else:
        raise MismatchError(subject, f"the error {code}", "no error")


def expect_cost(subject: str, cost: Field[float] | None, replies: int, before: float = 0) -> None:
    """Fail unless a cost has risen by that of so many replies."""
    spent = None if cost is None else round(known(subject, cost) - before, 8)
    expect(subject, spent, round(replies * REPLY_COST, 8))


def _shown(value: object) -> str:
    text = re.sub(r"<\w+\.\w+: ('\w+')>", r"\1", repr(value))  # An enum shows as its value.
    return text if len(text) <= 300 else f"{text[:200]}... ({len(text):,} characters)"


class Scripts:
    """The model's script. Checks share one model, so each prompt names its own steps."""

    def __init__(self) -> None:
        self.heard: dict[str, threading.Event] = {}
        self._steps: dict[str, Sequence[Step]] = {}
        self._numbers = count(1)

    def add(self, steps: Sequence[Step]) -> str:
        prompt = f"Play script {next(self._numbers)}."
        self._steps[prompt], self.heard[prompt] = steps, threading.Event()
        return prompt

    def __call__(self, request: ModelRequest) -> Say | UseTool | Refuse:
        # GJC puts messages of its own after a prompt, so each reply since then counts as a step.
        done = 0
        for message in reversed(request.body["messages"]):
            done += message["role"] == "assistant"
            named = re.findall(r"Play script \d+\.", str(message.get("content")))
            if message["role"] == "user" and named and named[-1] in self._steps:
                steps = self._steps[named[-1]]
                self.heard[named[-1]].set()
                step = steps[done] if done < len(steps) else Say(AFTERTHOUGHT)
                return step(request) if callable(step) else step
        return Say(AFTERTHOUGHT)


@attrs.define(kw_only=True, slots=False)
class Case:
    """What one series of checks works with. After a failure, the next check gets a new one.

    Attributes:
        repo: A new repository, whose one commit has `cart.py`.
        program: The executable that runs the GJC under test.
        timeout: The time for any one step.
        cleanup: Closed when the series ends.
    """

    repo: Path
    program: Path
    transport: TransportName
    dialect: Dialect
    timeout: float
    scratch: Scratch
    scripts: Scripts
    cleanup: ExitStack

    @cached_property
    def gjc(self) -> Client:
        """A client that may do anything. Its sessions are closed when the series ends."""
        client = self.cleanup.enter_context(self.client(self.repo, AllowList(*OPERATIONS)))
        self.cleanup.callback(_close_sessions, client)
        return client

    def client(self, directory: Path, approver: Approver | None = None) -> Client:
        """Make another client, with connections of its own. The caller closes it."""
        return Client(
            directory,
            gjc=self.program,
            transport=self.transport,
            approver=approver,
            timeout=self.timeout,
            start_broker=True,
        )

    @cached_property
    def session(self) -> str:
        """The id of a session that is made on first use."""
        return self.gjc.select(self.gjc.create_session()).id

    def prompt(self, *steps: Step) -> str:
        """Return a prompt to which the model replies with these steps."""
        return self.scripts.add(steps)

    def start(self, *steps: Step) -> Handle:
        """Send the session such a prompt, and return once the model has received it."""
        prompt = self.prompt(*steps)
        handle = self.gjc.send(self.session, prompt)
        expect("the model got the prompt", self.scripts.heard[prompt].wait(self.timeout), True)
        return handle

    def wait(self, handle: Handle) -> Outcome:
        """Wait until a turn ends or asks a question."""
        return self.gjc.wait(handle, timeout=self.timeout)

    def play(self, *steps: Step) -> Outcome:
        """Do `start` and `wait`."""
        return self.wait(self.start(*steps))

    def snapshot(self, *, activity: bool = False) -> Snapshot:
        return self.gjc.snapshot(self.session, activity=activity)

    def await_idle(self) -> None:
        self.eventually("the state afterwards", lambda: self.snapshot().state, "idle")

    def long_tool(self) -> UseTool:
        """Return a step that runs a command until `finish_tool` is called."""
        for mark in ("started", "finish"):
            (self.repo / ".git" / mark).unlink(missing_ok=True)
        return bash("touch .git/started; until [ -e .git/finish ]; do sleep 0.2; done; echo done")

    def await_tool(self) -> None:
        """Return once that command runs."""
        self.eventually("the tool started", (self.repo / ".git/started").exists, True)

    def finish_tool(self) -> None:
        (self.repo / ".git/finish").touch()

    def eventually(self, subject: str, read: Callable[[], object], expected: object) -> None:
        """Like `expect`, for what takes a moment to become true."""
        deadline = Deadline(self.timeout)
        pause = pauses()
        while True:
            try:
                return expect(subject, read(), expected)
            except MismatchError:
                if deadline.expired:
                    raise
            time.sleep(next(pause))

    @contextmanager
    def settings(self, keys: dict[str, Any], name: str = "config.yml") -> Iterator[None]:
        """Change a file of GJC's for the sessions that start meanwhile. It needs `alone`."""
        path = self.scratch.agent_dir / name
        original = path.read_bytes()
        path.write_text(json.dumps(self.saved(name) | keys))
        try:
            yield
        finally:
            path.write_bytes(original)

    def saved(self, name: str = "config.yml") -> Any:
        return YAML(typ="safe").load(self.scratch.agent_dir / name)

    def is_live(self, session: str) -> bool:
        return any(row.live for row in self.gjc.sessions() if row.id == session)

    def host(self) -> psutil.Process:
        """Return the process that GJC names as the session's host, if this run started it."""
        pid = self.gjc.select(self.session).pid
        for process in self.scratch.processes():
            if process.pid == pid:
                return process
        raise MismatchError("the session's pid", "a process of this run", str(pid))

    def git(self, *arguments: str | os.PathLike[str]) -> str:
        argv = ["git", *arguments]
        return subprocess.check_output(argv, cwd=self.repo, text=True, timeout=self.timeout)


def _close_sessions(client: Client) -> None:
    """Free memory for the next series. What this misses is ended with the run."""
    try:
        for row in client.sessions(timeout=15):
            if row.live:
                client.close_session(row, timeout=15)
    except GjcError:
        return
