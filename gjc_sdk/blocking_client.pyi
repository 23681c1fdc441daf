# Written by `make generate`. Change the async class instead.
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import Any

from gjc_sdk._base.clients import Blocking
from gjc_sdk.classify.field import Field
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.doctor import Diagnosis
from gjc_sdk.discover.rows import Scope, Session, Sessions
from gjc_sdk.errors import CommandError
from gjc_sdk.inspect.diff import Diff
from gjc_sdk.inspect.records import Gate, Phase
from gjc_sdk.inspect.snapshot import Snapshot, Snapshots
from gjc_sdk.inspect.transcript import Transcript
from gjc_sdk.operate.answers import Answer
from gjc_sdk.operate.consent import Approver
from gjc_sdk.operate.outcome import Handle, Outcome
from gjc_sdk.operate.waiting import Condition, Waited
from gjc_sdk.operate.writer import Receipt
from gjc_sdk.transport.help import Evidence, HelpEntry
from gjc_sdk.transport.program import Command, StrPath
from gjc_sdk.transport.router import TransportName
from gjc_sdk.watch.events import Event

class Client(Blocking):
    """`AsyncClient` without `await`: the same arguments and the same verbs. Use it in `with`.

    It also works inside a running event loop, and from many threads at once.

    Wherever a verb takes a `session`, it is an exact id, a `Session`, a result that names one
    (such as the `Receipt` of `create_session`), or `None` for the repository's only live one.
    A verb's `timeout` covers the whole of it, in seconds.

    Args:
        repo: The repository's root. It is the working directory of every call.
        gjc: GJC's program, as a path or an argv prefix. Else `GJC_BIN`, else `gjc` on `PATH`.
        agent_dir: GJC's agent directory, if it is not the usual one.
        transport: How GJC is reached. `cli` starts a process for each call, and needs GJC 0.13.
            `resident` keeps one running, and is far faster. `auto` takes `cli` where GJC has it,
            and `resident` otherwise and for reading many sessions at once.
        approver: Decides on each write. Without one, every write is refused.
        timeout: The time for a verb that is given none.
        concurrency: How many calls may overlap. With 1, queries run strictly in order.
        start_broker: Let reads start GJC's broker if none runs.
        idle_timeout: How long an unused resident process stays. It keeps idle hosts alive.
        max_reply_bytes: The most output that one call may give.
    """
    def __init__(
        self,
        repo: StrPath,
        *,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        transport: TransportName = "auto",
        approver: Approver | None = None,
        timeout: float = 60.0,
        concurrency: int = 6,
        start_broker: bool = False,
        idle_timeout: float = 30.0,
        max_reply_bytes: int = 268435456,
    ) -> None: ...
    @property
    def repo(self) -> Path:
        """The directory that this client was given, with symlinks resolved."""
    def sessions(self, scope: Scope = "repo", *, timeout: float | None = None) -> Sessions:
        """List sessions, stopped ones too. No session is contacted.

        Args:
            scope: `repo` is this repository with its worktrees, `worktree` this checkout,
                `cwd` exactly this directory, and `all` every repository.
        """
    def select(self, session: SessionRef = None, *, timeout: float | None = None) -> Session:
        """Return a session that may be read and driven, or raise a `SelectionError`."""
    def doctor(self, *, timeout: float | None = None) -> Diagnosis:
        """Say which GJC this is and which transports work with it."""
    def snapshot(
        self,
        session: SessionRef = None,
        *,
        previous: Snapshot | None = None,
        max_age: float | None = None,
        system_prompt: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read what a session is doing. A failed query costs only its own fields.

        Args:
            previous: An earlier snapshot of it. Where a read fails, its value stays as `stale`.
            max_age: Label values `stale` that are older than this many seconds on return.
            system_prompt: Keep the system prompt, which is large and may be private.
        """
    def snapshots(
        self,
        *,
        max_age: float | None = None,
        system_prompt: bool = False,
        timeout: float | None = None,
    ) -> Snapshots:
        """Snapshot every live session from one listing. Here `timeout` is for each session."""
    def wait_until(
        self, session: SessionRef, condition: Condition, *, timeout: float = 600.0
    ) -> Waited:
        """Take snapshots until `condition` holds for one, or the time is up.

        A condition that raises `FieldError`, as `require` does, counts as not holding.
        """
    def watch(
        self,
        *,
        state_dir: StrPath | None = None,
        name: str = "default",
        once: bool = False,
        interval: float = 5.0,
        idle_interval: float = 3600.0,
        settle: float = 30.0,
        no_progress_after: float = 900.0,
        context_percent: float = 90.0,
    ) -> Generator[Event]:
        """Yield what changes in the repository's sessions, starting with what is there.

        An event counts as handled when you ask for the next. After a crash or a `break`, a
        watcher with the same `state_dir` and `name` yields the unhandled one first, unchanged.

        Args:
            state_dir: Where to keep what was reported, and the snapshots behind the events.
                Without it nothing is written, and no event has a `context_id`.
            name: Watchers of different names do not take each other's events.
            once: Look once and end. A list that fails is then raised.
            interval: The pause between looks, in seconds as the next three are.
            idle_interval: How often to snapshot a session that has settled as idle. Meanwhile
                only its row is read, which can be a minute late.
            settle: How long a session must be idle to count as settled, and how long reads
                must fail or work before sight is reported as lost or regained.
            no_progress_after: How long a working session may show no change.
            context_percent: From how full the context window is reported as nearly full.
        """
    def transcript(
        self, session: SessionRef = None, *, after: str | None = None, timeout: float | None = None
    ) -> Transcript:
        """Read a session's messages; from GJC 0.13, also the last ones of a stopped session.

        Args:
            after: The `position` of an earlier transcript, to get only what came since.
        """
    def entry_text(
        self, session: SessionRef, entry_id: str, *, timeout: float | None = None
    ) -> Field[str]:
        """Read the text of one transcript entry, however long it is."""
    def last_reply(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[str | None]:
        """Read what the agent last said. The value is `None` if it has said nothing yet."""
    def diff(
        self, session: SessionRef = None, *, path: str | None = None, timeout: float | None = None
    ) -> Diff:
        """Read the unstaged changes to tracked files, or to the one at `path`."""
    def query(
        self,
        session: SessionRef,
        name: str,
        input: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
    ) -> Field[Any]:
        """Run any read query. The value is its raw items, or a keyed query's one result."""
    def help(
        self,
        command: str = "sdk session",
        *,
        section: str | None = None,
        timeout: float | None = None,
    ) -> tuple[HelpEntry, ...]:
        """Read GJC's help for a command, whole or one section. Each entry costs a process."""
    def has_flag(self, command: str, flag: str, *, timeout: float | None = None) -> bool:
        """Say whether this GJC's `command`, such as `sdk session list`, takes `flag`."""
    def evidence(self, error: CommandError, *, timeout: float | None = None) -> Evidence:
        """Get all of a failure's references, fetching those that GJC retained for it."""
    def status(self, handle: Handle, *, timeout: float | None = None) -> Outcome:
        """Look a prompt up, once."""
    def wait(self, handle: Handle, *, until_rest: bool = False, timeout: float = 600.0) -> Outcome:
        """Wait until a prompt's turn ends or asks a question, or the time is up.

        Args:
            until_rest: Wait on while a goal or a queued message keeps the agent running after
                the turn. The outcome's `working` then says whether it has come to rest.
        """
    def send_and_wait(
        self,
        session: SessionRef,
        prompt: str,
        *,
        op_ref: str | None = None,
        retries: int = 0,
        timeout: float = 600.0,
    ) -> Outcome:
        """Do `send` and then `wait`, within one time.

        If the time ends before the turn could be looked at, the status is `running` with the
        reason `not_looked_up`: that GJC accepted the prompt is certain.
        """
    def lookup_session(
        self, op_ref: str, *, worktree: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Look a create up by its key and worktree. Not found is `unknown`, never "no"."""
    def send(
        self,
        session: SessionRef,
        prompt: str,
        *,
        op_ref: str | None = None,
        retries: int = 0,
        timeout: float | None = None,
    ) -> Handle:
        """Send a prompt once, and return when GJC has accepted it.

        Args:
            op_ref: The prompt's reference. Make and store it first, to survive a crash.
            retries: How often to try again after a refusal that GJC marks both retryable
                and not applied, as for a busy session. Nothing else is ever tried again.

        Raises:
            UncertainError: It may have been sent, and looking it up did not tell.
        """
    def answer(
        self,
        session: SessionRef,
        gate: Gate | str,
        answer: Answer | Mapping[str, Any],
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Answer a pending question, if the question takes that answer.

        Args:
            gate: The question, or its id.
            answer: An `Answer`, or the response exactly as the gate's schema describes it.
        """
    def answer_ask(
        self, session: SessionRef, ask_id: str, answer: Any, *, timeout: float | None = None
    ) -> Receipt:
        """Answer an ask request with JSON data.

        The questions in a snapshot are gates, and not ask requests: use `answer` for those.
        """
    def steer(self, session: SessionRef, text: str, *, timeout: float | None = None) -> Receipt:
        """Add a message to the running turn."""
    def follow_up(self, session: SessionRef, text: str, *, timeout: float | None = None) -> Receipt:
        """Queue a message for after the running turn."""
    def abort(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Stop the running turn.

        The receipt's `applied` is true only if this call stopped a turn, and the session was
        then seen to be still.
        """
    def replace_todos(
        self,
        session: SessionRef,
        phases: Iterable[Phase | Mapping[str, Any]],
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Replace all of a session's todos.

        Args:
            phases: Such as
                `[{"name": "Fix", "tasks": [{"content": "Round totals", "status": "pending"}]}]`.
        """
    def rename(self, session: SessionRef, name: str, *, timeout: float | None = None) -> Receipt:
        """Give a session a title."""
    def create_session(
        self,
        *,
        worktree: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a session, and GJC's broker if none runs.

        Args:
            worktree: The name of a Git worktree for GJC to make and start it in.
            op_ref: The idempotency key. Make and store it first, to survive a crash.
        """
    def fork_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Start a new session from the history of a live, stopped or closed one.

        Args:
            op_ref: The idempotency key.
        """
    def resume_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Start a stopped or closed session again.

        Args:
            op_ref: The idempotency key.
        """
    def close_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Stop a session, even in mid-turn. Its history is kept.

        Args:
            op_ref: The idempotency key.
        """
