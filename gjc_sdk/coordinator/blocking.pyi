# Written by `make generate`. Change the async class instead.
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.clients import Blocking
from gjc_sdk.coordinator.client import SessionRef, TurnRef
from gjc_sdk.coordinator.delegating import OnEvent
from gjc_sdk.coordinator.delegation import Delegation
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor
from gjc_sdk.coordinator.reading import CoordinatorOverview
from gjc_sdk.coordinator.sessions import Roster, SessionStatus
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, Workflow
from gjc_sdk.core import (
    Answer,
    Approver,
    Command,
    Field,
    Gate,
    OnQuestion,
    Receipt,
    StrPath,
)
from gjc_sdk.runner.way import Cap

class Coordinator(Blocking):
    """`AsyncCoordinator` without `await`: the same arguments and methods. Use it in `with`.

    It also works inside a running event loop, and from many threads at once.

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
        timeout: float = 60.0,
        roots: StrPath | Iterable[StrPath] | None = None,
        mutations: str | Iterable[str] | None = None,
        profile: str | None = None,
        repo_name: str | None = None,
        state_root: StrPath | None = None,
        session_command: str | None = None,
        require_worktree: bool | None = None,
        force_stop: bool | None = None,
        max_artifact_bytes: int | None = None,
        stall_after: float = 120.0,
        start_broker: bool = False,
        max_reply_bytes: int = 268435456,
    ) -> None: ...
    @property
    def repo(self) -> Path:
        """The directory that this Coordinator was given, with symlinks resolved."""
    def run(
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
        timeout: float = 3600.0,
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
    def resume(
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
        timeout: float = 3600.0,
    ) -> Delegation:
        """Follow a turn that exists, as `run` does. No prompt is sent.

        Args:
            cursor: The cursor of the last event that you handled. A `Delegation` has its own.
            max_cost: As in `run`. For a turn that is given by its id, all that its session has
                cost counts.
            ask_approval: Put the approval question of a finished plan to `on_question`, once.
        """
    def delegate(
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
        timeout: float = 300.0,
    ) -> TurnHandle:
        """Have GJC plan or execute a task, and return when it has accepted it.

        Args:
            worktree: For a new session. By default one is named after the task.
            model: For a new session. A GJC that would ignore it is refused as `unsupported`.
            preset: One of GJC's model profiles. `model` beats it.
            session: Use this session, whose directory `cwd` must be, and not a new one.
                `queue` and `force` are then as in `send`.
        """
    def sessions(self, *, all: bool = False, timeout: float | None = None) -> Roster:
        """List the sessions that can be driven, those in worktrees too.

        With `all`, also list those that the Coordinator can see but not drive.
        """
    def session_status(self, session: SessionRef, *, timeout: float | None = None) -> SessionStatus:
        """Read whether a session is live, and its current turn.

        GJC reads the two separately, so they can disagree.
        """
    def start_session(
        self,
        *,
        worktree: str | None = None,
        model: str | None = None,
        preset: str | None = None,
        cwd: StrPath | None = None,
        op_ref: str | None = None,
        timeout: float = 300.0,
    ) -> Receipt:
        """Start a session.

        Sessions without a `worktree` name share one checkout, so only one of them can run.
        """
    def register_session(
        self,
        session: SessionRef,
        *,
        cwd: StrPath | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Make a running session drivable. A current GJC takes only those that it started."""
    def activate_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Activate a session that GJC prepared for a chat thread, so that it takes prompts."""
    def stop_session(
        self, session: SessionRef, *, force: bool = False, timeout: float | None = None
    ) -> Receipt:
        """Stop a session between turns. GJC deletes its turns and hides its events.

        A goal that runs on after its turn is stopped with it.

        Args:
            force: Also stop one that was registered, or started by `start_session` on GJC 0.12.
        """
    def send(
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
    def steer(
        self, turn: TurnRef, text: str, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Add a message to a running turn. GJC 0.12 cannot."""
    def status(self, turn: TurnRef, *, timeout: float | None = None) -> CoordinatorTurn:
        """Look a turn up, once."""
    def wait(
        self, turn: TurnRef, *, until_rest: bool = False, timeout: float = 600.0
    ) -> CoordinatorTurn:
        """Wait until a turn ends, asks a question or stalls, or the time is up.

        Args:
            until_rest: Wait on while a goal keeps the agent running after the turn, as `run` does.
        """
    def questions(
        self, session: SessionRef, *, timeout: float | None = None
    ) -> Field[tuple[Gate, ...]]:
        """List a session's pending questions. They are `unknown` if GJC could not see them all."""
    def answer(
        self,
        session: SessionRef,
        question: Gate | str,
        answer: Answer,
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Answer a pending question, once. One that has its answer is refused."""
    def report(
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
    def events(
        self,
        cursor: Cursor | None = None,
        *,
        session: SessionRef | None = None,
        kinds: Iterable[str] | None = None,
        follow: bool = True,
        timeout: float = 600.0,
    ) -> Generator[CoordinatorEvent]:
        """Yield events until the time is up, reading open turns so that GJC notices their ends.

        Args:
            cursor: The cursor of the last event that you handled. It brings its own filter.
            follow: With `False`, stop after the newest event.
        """
    def tail(
        self, session: SessionRef, *, lines: int = 80, timeout: float | None = None
    ) -> Field[str]:
        """Read the end of a session's latest message, up to 400 lines."""
    def overview(self, *, timeout: float | None = None) -> CoordinatorOverview:
        """Read the coordination status: every session, turn and report on record."""
    def artifact(self, path: StrPath, *, timeout: float | None = None) -> Field[str]:
        """Read the start of a text file within the roots. It is `partial` if there is more.

        GJC offers this only on Linux.
        """
    def artifact_roots(self, *, timeout: float | None = None) -> tuple[Path, ...]:
        """Ask the server under which directories it reads files."""
    def tools(self, *, timeout: float | None = None) -> Mapping[str, frozenset[str]]:
        """Say what this GJC can do: each tool's name without its prefix, with its inputs."""
    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Mapping[str, Any]:
        """Call any tool, and return its reply without secrets. A write still needs consent."""
