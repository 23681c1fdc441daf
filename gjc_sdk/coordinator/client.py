"""The face of the Coordinator. Each method checks its arguments and sets a deadline."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from gjc_sdk._base.clients import (
    DEFAULT_TIMEOUT,
    DEFAULT_WAIT,
    ClientBase,
)
from gjc_sdk._base.json import copy_of
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import positive
from gjc_sdk.coordinator import answering, prompts, reading, sessions, settings
from gjc_sdk.coordinator.delegating import Delegator, OnEvent
from gjc_sdk.coordinator.delegation import Delegation
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor, cursor_for, stream
from gjc_sdk.coordinator.following import Follower
from gjc_sdk.coordinator.hosts import Hosts
from gjc_sdk.coordinator.prompts import WORKFLOWS, Prompt, busy_flags
from gjc_sdk.coordinator.questions import read_pending
from gjc_sdk.coordinator.reading import CoordinatorOverview
from gjc_sdk.coordinator.server import Server, checked_id, short_name
from gjc_sdk.coordinator.sessions import Roster, SessionStatus
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, Workflow
from gjc_sdk.coordinator.writes import Mutator
from gjc_sdk.core import (
    MAX_REPLY_BYTES,
    Answer,
    Approver,
    Command,
    CommandLine,
    Field,
    Gate,
    OnQuestion,
    Program,
    Receipt,
    StrPath,
    checked_approver,
    checked_text,
    reference,
    repository,
)
from gjc_sdk.core.driving import Limits
from gjc_sdk.errors import UsageError
from gjc_sdk.runner.way import Cap, Terms

SessionRef = str | SessionStatus | Receipt | TurnHandle | CoordinatorTurn
TurnRef = str | TurnHandle | CoordinatorTurn

DEFAULT_START = 300.0
DEFAULT_RUN = 3600.0
DEFAULT_STALL = 120.0


class AsyncCoordinator(ClientBase):
    """Delegates work to GJC through its Coordinator server. Use it in `async with`.

    A `session` is an id, or any record that names one; a `turn` is an id, a `TurnHandle` or a
    `CoordinatorTurn`. A method's `timeout` covers the whole of it, in seconds. An `op_ref` is a
    write's idempotency key: make and store it first, and the same call after a crash acts once.
    A setting left at `None` comes from its `GJC_COORDINATOR_MCP_*` variable, if that is set.

    The Coordinator keeps only the first 8,192 bytes of a reply, and not why a turn failed, so both
    are read from the session while it is live. Afterwards a cut reply is in `reply`, and `text` is
    `None`. An answer in free text can have 4,096 bytes. To find turns again later, keep
    `state_root`, `profile` and `repo_name` the same.

    Args:
        repo: The repository's root. Sessions start there, and relative paths are read from it.
        gjc: GJC's program, as a path or an argv prefix. Else `GJC_BIN`, else `gjc` on `PATH`.
        agent_dir: GJC's agent directory, if it is not the usual one.
        approver: Decides on each write. Without one, every write is refused.
        timeout: The time for a method that is given none, and for each read within a wait.
        roots: Where sessions may start and files may be read. By default `repo`.
        mutations: The classes of write that the server starts with. By default those that an
            `AllowList` names, all for a `TypedChallenge`, and none for any other approver.
        profile: With `repo_name`, the namespace of sessions, turns and events.
        state_root: Where GJC keeps them. By default `.gjc/state/coordinator-mcp` in `repo`.
        session_command: `gjc --worktree` (the default), `gjc --worktree NAME`, or `gjc` to work
            in the checkout itself.
        require_worktree: Refuse to start a session without a named worktree.
        force_stop: Permit `stop_session(force=True)`.
        max_artifact_bytes: The most that `artifact` reads. GJC's default is 65,536.
        stall_after: How long unfinished work may stand still before it counts as stalled.
        start_broker: Let reads start GJC's broker. With the class `sessions` on, they always may.
        max_reply_bytes: The most output that one call may give.
    """

    def __init__(
        self,
        repo: StrPath,
        *,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        approver: Approver | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        roots: StrPath | Iterable[StrPath] | None = None,
        mutations: str | Iterable[str] | None = None,
        profile: str | None = None,
        repo_name: str | None = None,
        state_root: StrPath | None = None,
        session_command: str | None = None,
        require_worktree: bool | None = None,
        force_stop: bool | None = None,
        max_artifact_bytes: int | None = None,
        stall_after: float = DEFAULT_STALL,
        start_broker: bool = False,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        place = repository(repo)
        path = place.path
        self._settings = settings.ServerSettings(
            repo=path,
            roots=settings.roots_of(roots, path),
            mutations=settings.classes_of(mutations, approver),
            profile=profile,
            repo_name=repo_name,
            state_root=settings.state_root_of(state_root, path),
            session_command=settings.selector_of(session_command),
            require_worktree=settings.switch(require_worktree, "REQUIRE_WORKTREE"),
            force_stop=settings.switch(force_stop, "FORCE_STOP"),
            max_artifact_bytes=settings.artifact_cap_of(max_artifact_bytes),
        )
        program = Program(
            gjc,
            cwd=path,
            agent_dir=agent_dir,
            start_broker=start_broker,
            max_reply_bytes=max_reply_bytes,
        )
        super().__init__(CommandLine(program), timeout)
        self._server = Server(program, self._settings)
        self._hosts = Hosts(program, place)
        self._mutator = Mutator(self._server, self._hosts, checked_approver(approver))
        self._limits = Limits(look=timeout, stall=positive("stall_after", stall_after))

    @property
    def repo(self) -> Path:
        """The directory that this Coordinator was given, with symlinks resolved."""
        return self._settings.repo

    def __repr__(self) -> str:
        return f"AsyncCoordinator({str(self.repo)!r}, mutations={sorted(self._settings.mutations)})"

    async def aclose(self) -> None:
        """End the server. Sessions run on, and their turns can be read again later."""
        await super().aclose()
        await self._server.aclose()
        await self._hosts.aclose()

    # Delegating

    async def run(
        self,
        task: str,
        *,
        workflow: Workflow = "execute",
        on_question: OnQuestion | None = None,
        on_event: OnEvent | None = None,
        worktree: str | None = None,
        model: str | None = None,
        preset: str | None = None,
        max_cost: Cap | None = None,
        subagents: bool | None = None,
        save_to: StrPath | None = None,
        stop: bool = False,
        op_ref: str | None = None,
        timeout: float = DEFAULT_RUN,
    ) -> Delegation:
        """Give a task a session of its own, and follow it until the agent rests, asks or stalls.

        Args:
            workflow: The task is not sent as a plain prompt. GJC runs its planning skill on it
                (`plan`), or its goal-driven skill (`execute`). A plan succeeds with the reason
                `planned`, at the question whether to carry it out, which `on_question` never gets.
            on_question: Gets each question, and returns an `Answer`. Without it, or if it returns
                `None`, the run returns as `waiting_for_answer`. Its time is not counted. If the
                question is answered elsewhere, an async function is cancelled, and the result of a
                plain one is dropped.
            on_event: Gets each event of the task, in order.
            worktree: By default one is named after the task.
            max_cost: Close the session once it has cost this much, as in `Client.run`. A task
                with a cap is also stopped when `timeout` runs out, and one without works on.
            subagents: A cap needs `True`: workflows use subagents, whose cost it cannot count.
            save_to: A file for the `Delegation`, kept current at each step. After a crash, the
                same call goes on from it. Only one call at a time can use it.
            stop: Stop the session once the agent is at rest and its result is in `save_to`.
        """
        run = Delegator(
            mutator=self._mutator,
            limits=self._limits,
            terms=self._terms(timeout, max_cost, subagents, on_question),
            on_event=on_event,
            path=None if save_to is None else user_path(save_to),
            stop=stop,
        )
        return await run.start(
            lambda ref: self._task(workflow, task, ref, worktree, model, preset), op_ref
        )

    async def resume(
        self,
        turn: TurnRef | Delegation,
        *,
        cursor: Cursor | None = None,
        on_question: OnQuestion | None = None,
        on_event: OnEvent | None = None,
        max_cost: Cap | None = None,
        subagents: bool | None = None,
        save_to: StrPath | None = None,
        stop: bool = False,
        ask_approval: bool = False,
        timeout: float = DEFAULT_RUN,
    ) -> Delegation:
        """Follow a turn that exists, as `run` does. No prompt is sent.

        Args:
            cursor: The cursor of the last event that you handled. A `Delegation` has its own.
            max_cost: As in `run`. For a turn that is given by its id, all that its session has
                cost counts.
            ask_approval: Put the approval question of a finished plan to `on_question`, once.
        """
        run = Delegator(
            mutator=self._mutator,
            limits=self._limits,
            terms=self._terms(timeout, max_cost, subagents, on_question),
            on_event=on_event,
            path=None if save_to is None else user_path(save_to),
            stop=stop,
            ask_approval=ask_approval,
        )
        return await run.resume(turn if isinstance(turn, Delegation) else _turn_id(turn), cursor)

    async def delegate(
        self,
        task: str,
        *,
        workflow: Workflow = "execute",
        worktree: str | None = None,
        model: str | None = None,
        preset: str | None = None,
        cwd: StrPath | None = None,
        session: SessionRef | None = None,
        queue: bool = False,
        force: bool = False,
        op_ref: str | None = None,
        timeout: float = DEFAULT_START,
    ) -> TurnHandle:
        """Have GJC plan or execute a task, and return when it has accepted it.

        Args:
            worktree: For a new session. By default one is named after the task.
            model: For a new session. A GJC that would ignore it is refused as `unsupported`.
            preset: One of GJC's model profiles. `model` beats it.
            session: Use this session, whose directory `cwd` must be, and not a new one.
                `queue` and `force` are then as in `send`.
        """
        if session is None and (queue or force):
            raise UsageError("invalid_argument", "queue and force need a session.")
        if session is not None and (worktree or model):
            raise UsageError("invalid_argument", "worktree and model are for a new session.")
        prompt = self._task(workflow, task, reference(op_ref), worktree, model, preset, cwd)
        if session is not None:
            reuse = {"session_id": _session_id(session), **busy_flags(queue, force)}
            prompt = prompt._replace(arguments={**prompt.arguments, **reuse}, queue=queue)
        return await prompts.admit(self._mutator, prompt, self._deadline(timeout))

    def _task(
        self,
        workflow: str,
        task: str,
        op_ref: str,
        worktree: str | None,
        model: str | None,
        preset: str | None,
        cwd: StrPath | None = None,
    ) -> Prompt:
        if workflow not in WORKFLOWS:
            raise UsageError("invalid_argument", "workflow must be plan or execute.")
        arguments = {"task": checked_text(task, "task"), **self._place(cwd, model, preset)}
        name = sessions.worktree_for(self._settings, worktree, task, op_ref)
        return Prompt(f"delegate_{workflow}", task, arguments, op_ref, worktree=name)

    def _place(self, cwd: StrPath | None, model: str | None, preset: str | None) -> dict[str, Any]:
        return {"cwd": self._settings.workdir(cwd), "model": model, "mpreset": preset}

    def _terms(
        self, timeout: float, cap: Cap | None, subagents: bool | None, ask: OnQuestion | None
    ) -> Terms:
        return Terms(
            deadline=self._deadline(timeout),
            step_seconds=self._timeout,
            max_cost=cap,
            subagents=subagents,
            on_question=ask,
            stops_at_deadline=cap is not None,
            questions_take_time=False,
        )

    # Sessions

    async def sessions(self, *, all: bool = False, timeout: float | None = None) -> Roster:
        """List the sessions that can be driven, those in worktrees too.

        With `all`, also list those that the Coordinator can see but not drive.
        """
        return await sessions.read_roster(self._server, all, self._deadline(timeout))

    async def session_status(
        self, session: SessionRef, *, timeout: float | None = None
    ) -> SessionStatus:
        """Read whether a session is live, and its current turn.

        GJC reads the two separately, so they can disagree.
        """
        deadline = self._deadline(timeout)
        return await sessions.read_status(self._server, _session_id(session), deadline)

    async def start_session(
        self,
        *,
        worktree: str | None = None,
        model: str | None = None,
        preset: str | None = None,
        cwd: StrPath | None = None,
        op_ref: str | None = None,
        timeout: float = DEFAULT_START,
    ) -> Receipt:
        """Start a session.

        Sessions without a `worktree` name share one checkout, so only one of them can run.
        """
        arguments, deadline = self._place(cwd, model, preset), self._deadline(timeout)
        return await sessions.start(self._mutator, arguments, worktree, reference(op_ref), deadline)

    async def register_session(
        self,
        session: SessionRef,
        *,
        cwd: StrPath | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Make a running session drivable. A current GJC takes only those that it started."""
        arguments = {"session_id": _session_id(session), "cwd": self._settings.workdir(cwd)}
        return await self._write("register_session", arguments, op_ref, timeout)

    async def activate_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Activate a session that GJC prepared for a chat thread, so that it takes prompts."""
        arguments = {"session_id": _session_id(session)}
        return await self._write("activate_session", arguments, op_ref, timeout)

    async def stop_session(
        self, session: SessionRef, *, force: bool = False, timeout: float | None = None
    ) -> Receipt:
        """Stop a session between turns. GJC deletes its turns and hides its events.

        A goal that runs on after its turn is stopped with it.

        Args:
            force: Also stop one that was registered, or started by `start_session` on GJC 0.12.
        """
        deadline = self._deadline(timeout)
        return await sessions.stop(self._mutator, _session_id(session), force, deadline)

    # Turns

    async def send(
        self,
        session: SessionRef,
        prompt: str,
        *,
        queue: bool = False,
        force: bool = False,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> TurnHandle:
        """Send a prompt once, and return when GJC has made a turn of it.

        Args:
            queue: If a turn runs, go after it. An idle session starts at once.
            force: If a turn runs, abort it. It is `cancelled`, with the reason `superseded`.

        Raises:
            UncertainError: It may have been sent, and looking it up did not tell.
        """
        arguments = {"session_id": _session_id(session), "prompt": checked_text(prompt, "prompt")}
        arguments |= busy_flags(queue, force)
        request = Prompt("send_prompt", prompt, arguments, reference(op_ref), queue)
        return await prompts.admit(self._mutator, request, self._deadline(timeout))

    async def steer(
        self, turn: TurnRef, text: str, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Add a message to a running turn. GJC 0.12 cannot."""
        text, deadline = checked_text(text, "message"), self._deadline(timeout)
        return await prompts.steer(self._mutator, _turn_id(turn), text, reference(op_ref), deadline)

    async def status(self, turn: TurnRef, *, timeout: float | None = None) -> CoordinatorTurn:
        """Look a turn up, once."""
        follower = Follower(self._server, self._hosts, self._limits, _turn_id(turn))
        return (await follower.look(self._deadline(timeout))).value.result

    async def wait(
        self, turn: TurnRef, *, until_rest: bool = False, timeout: float = DEFAULT_WAIT
    ) -> CoordinatorTurn:
        """Wait until a turn ends, asks a question or stalls, or the time is up.

        Args:
            until_rest: Wait on while a goal keeps the agent running after the turn, as `run` does.
        """
        follower = Follower(self._server, self._hosts, self._limits, _turn_id(turn), until_rest)
        return await follower.wait(self._deadline(timeout))

    async def questions(
        self, session: SessionRef, *, timeout: float | None = None
    ) -> Field[tuple[Gate, ...]]:
        """List a session's pending questions. They are `unknown` if GJC could not see them all."""
        return await read_pending(self._server, _session_id(session), None, self._deadline(timeout))

    async def answer(
        self,
        session: SessionRef,
        question: Gate | str,
        answer: Answer,
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Answer a pending question, once. One that has its answer is refused."""
        question_id = question.id if isinstance(question, Gate) else str(question)
        return await answering.submit(
            self._mutator, _session_id(session), question_id, answer, self._deadline(timeout)
        )

    async def report(
        self,
        status: str,
        *,
        session: SessionRef | None = None,
        turn: TurnRef | None = None,
        summary: str | None = None,
        blocker: str | None = None,
        pr_url: str | None = None,
        evidence: Iterable[StrPath] = (),
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Record a status report.

        With a `turn`, the statuses `completed`, `failed`, `blocked`, `cancelled` and `superseded`
        end that turn's record and discard its real reply. The agent itself is not stopped.

        Args:
            evidence: Files within the roots.
        """
        paths = [evidence] if isinstance(evidence, str | Path) else evidence
        arguments = {
            "status": checked_text(status, "status"),
            "session_id": None if session is None else _session_id(session),
            "turn_id": None if turn is None else _turn_id(turn),
            "summary": summary,
            "blocker": blocker,
            "pr_url": pr_url,
            "evidence_paths": [self._settings.artifact(path) for path in paths] or None,
        }
        return await self._write("report_status", arguments, op_ref, timeout)

    # Reading

    async def events(
        self,
        cursor: Cursor | None = None,
        *,
        session: SessionRef | None = None,
        kinds: Iterable[str] | None = None,
        follow: bool = True,
        timeout: float = DEFAULT_WAIT,
    ) -> AsyncGenerator[CoordinatorEvent, None]:
        """Yield events until the time is up, reading open turns so that GJC notices their ends.

        Args:
            cursor: The cursor of the last event that you handled. It brings its own filter.
            follow: With `False`, stop after the newest event.
        """
        start = cursor_for(cursor, None if session is None else _session_id(session), kinds)
        found = stream(self._server, start, follow, self._deadline(timeout), self._timeout)
        async with aclosing(found):
            async for event in found:
                yield event

    async def tail(
        self, session: SessionRef, *, lines: int = 80, timeout: float | None = None
    ) -> Field[str]:
        """Read the end of a session's latest message, up to 400 lines."""
        deadline = self._deadline(timeout)
        return await reading.read_tail(self._server, _session_id(session), lines, deadline)

    async def overview(self, *, timeout: float | None = None) -> CoordinatorOverview:
        """Read the coordination status: every session, turn and report on record."""
        return await reading.read_overview(self._server, self._deadline(timeout))

    async def artifact(self, path: StrPath, *, timeout: float | None = None) -> Field[str]:
        """Read the start of a text file within the roots. It is `partial` if there is more.

        GJC offers this only on Linux.
        """
        deadline = self._deadline(timeout)
        return await reading.read_artifact(self._server, self._settings.artifact(path), deadline)

    async def artifact_roots(self, *, timeout: float | None = None) -> tuple[Path, ...]:
        """Ask the server under which directories it reads files."""
        return await reading.read_roots(self._server, self._deadline(timeout))

    async def tools(self, *, timeout: float | None = None) -> Mapping[str, frozenset[str]]:
        """Say what this GJC can do: each tool's name without its prefix, with its inputs."""
        return await self._server.tools(self._deadline(timeout))

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Mapping[str, Any]:
        """Call any tool, and return its reply without secrets. A write still needs consent."""
        name, deadline = short_name(tool), self._deadline(timeout)
        given = copy_of(dict(arguments or {}))
        if given.keys() & {"allow_mutation", "idempotency_key"}:
            raise UsageError(
                "invalid_argument", "Consent sets allow_mutation, and op_ref the idempotency key."
            )
        await self._server.require(name, {}, deadline)
        if "allow_mutation" in (await self._server.tools(deadline))[name]:
            if "cwd" in given:
                given["cwd"] = self._settings.workdir(given["cwd"])
            return (await self._mutator.simple(name, given, reference(op_ref), deadline)).result
        return scrub(await self._server.call(name, given, deadline), keep_text=True)

    async def _write(
        self, tool: str, arguments: Mapping[str, Any], op_ref: str | None, timeout: float | None
    ) -> Receipt:
        deadline = self._deadline(timeout)
        return await self._mutator.simple(tool, arguments, reference(op_ref), deadline)


def _session_id(session: SessionRef) -> str:
    named = session.id if isinstance(session, SessionStatus) else session
    return checked_id("session", getattr(named, "session_id", named))


def _turn_id(turn: TurnRef) -> str:
    named = turn.id if isinstance(turn, CoordinatorTurn) else turn
    return checked_id("turn", getattr(named, "turn_id", named))
