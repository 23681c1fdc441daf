# Written by `make generate`. Change the async class instead.
from collections.abc import (
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from pathlib import Path
from typing import Any, Literal

import gjc_sdk
from gjc_sdk._base.clients import Blocking
from gjc_sdk.classify.field import Field
from gjc_sdk.client import OutputT
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Scope, Session, Sessions
from gjc_sdk.errors import CommandError
from gjc_sdk.inspect.records import Gate, Job, Phase
from gjc_sdk.inspect.snapshot import Snapshot, Snapshots
from gjc_sdk.inspect.transcript import Transcript
from gjc_sdk.operate.answers import Answer, OnQuestion
from gjc_sdk.operate.consent import Approver
from gjc_sdk.operate.handle import Handle
from gjc_sdk.operate.inputs import Images
from gjc_sdk.operate.writer import Receipt
from gjc_sdk.transport.program import Command, StrPath
from gjc_sdk.transport.router import TransportName

class Client(Blocking):
    """`AsyncClient` without `await`: the same arguments and the same verbs. Use it in `with`.

    It also works inside a running event loop, and from many threads at once.

    Wherever a method takes a `session`, it is an exact id, an `@name` (a title, or the start of an
    id), a `Session`, a result that names one (such as the `Receipt` of `create_session`), or
    `None` for the repository's only live one. A method's `timeout` covers the whole of it, in
    seconds.

    Args:
        repo: The repository's root. It is the working directory of every call.
        gjc: GJC's program, as a path or an argv prefix. Else `GJC_BIN`, else `gjc` on `PATH`.
        agent_dir: GJC's agent directory, if it is not the usual one.
        transport: How GJC is reached. `cli` starts a process for each call, and needs GJC 0.13.
            `resident` keeps GJC running between calls, and is far faster. `auto` takes `cli` where
            GJC has it, and `resident` otherwise and for reading many sessions at once.
        approver: Decides on each write. Without one, every write is refused.
        timeout: The time for a call that is given none.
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
    def select(
        self,
        session: SessionRef = None,
        *,
        scope: Literal["repo", "all"] = "repo",
        stopped: bool = False,
        timeout: float | None = None,
    ) -> Session:
        """Return a session that may be read and driven, or raise a `SelectionError`.

        Args:
            scope: With `all`, look for an id or an `@name` in every repository. To use the
                session, make a client of its `cwd`.
            stopped: Also take a session that is no longer live.
        """
    def overview(
        self,
        scope: Scope = "repo",
        *,
        repos: Iterable[StrPath] = (),
        previous: gjc_sdk.Overview | None = None,
        timeout: float | None = None,
    ) -> gjc_sdk.Overview:
        """Give one row for each live session, those that need a person first.

        A session that cannot be read is a row that says so. Here `timeout` is for each session.

        Args:
            scope: Whose sessions, as for `sessions`.
            repos: Further repositories to take in.
            previous: The last overview, if you look again and again. Sessions that are still
                listed as idle are then not queried, so that their hosts can exit.

        Example:
            ```python
            for row in gjc.overview("all"):
                print(row.name, row.group, row.fields["cost"].get())
            ```
        """
    def doctor(self, *, timeout: float | None = None) -> gjc_sdk.Diagnosis:
        """Say which GJC this is and which transports work with it."""
    def snapshot(
        self,
        session: SessionRef = None,
        *,
        previous: Snapshot | None = None,
        max_age: float | None = None,
        system_prompt: bool = False,
        activity: bool = False,
        timeout: float | None = None,
    ) -> Snapshot:
        """Read what a session is doing. A failed query costs only its own fields.

        Args:
            previous: An earlier snapshot of it. Where a read fails, its value stays as `stale`.
            max_age: Label values `stale` that are older than this many seconds on return.
            system_prompt: Keep the system prompt, which is large and may be private.
            activity: Also read the running tool, the jobs and how the last turn ended.
        """
    def snapshots(
        self,
        *,
        repos: Iterable[StrPath] = (),
        max_age: float | None = None,
        system_prompt: bool = False,
        activity: bool = False,
        timeout: float | None = None,
    ) -> Snapshots:
        """Snapshot every live session from one listing. Here `timeout` is for each session.

        Args:
            repos: Further repositories to take in.
        """
    def wait_until(
        self, session: SessionRef, condition: gjc_sdk.Condition, *, timeout: float = 600.0
    ) -> gjc_sdk.Waited:
        """Take snapshots until `condition` holds for one, or the time is up.

        A condition that raises `FieldError`, as `require` does, counts as not holding.
        """
    def watch(
        self,
        *,
        scope: Scope = "repo",
        repos: Iterable[StrPath] = (),
        state_dir: StrPath | None = None,
        name: str = "default",
        once: bool = False,
        interval: float = 5.0,
        idle_interval: float = 3600.0,
        settle: float = 30.0,
        no_progress_after: float = 900.0,
        context_percent: float = 90.0,
    ) -> Generator[gjc_sdk.watch.WatchEvent]:
        """Yield what changes in the repository's sessions, starting with what is there.

        Each turn ends in one `work_finished` or `turn_failed`, however short it was.

        An event counts as handled when you ask for the next. After a crash or a `break`, a
        watcher with the same `state_dir` and `name` yields the unhandled one first, unchanged.

        Args:
            scope: Which sessions to cover, as in `sessions`. `all` is the whole machine.
            repos: Further repositories to cover, beside the client's own.
            state_dir: Where to keep what was reported, and the snapshots behind the events.
                Without it nothing is written, and no event has a `context_id`.
            name: Watchers of different names do not take each other's events.
            once: Look once and end. A list that fails is then raised.
            interval: The pause between looks, in seconds as the next three are.
            idle_interval: How often to snapshot a session that has settled as idle. Meanwhile
                it is read only when the broker's row shows that it has had a turn.
            settle: How long a session must be idle to count as settled, and how long reads
                must fail or work before sight is reported as lost or regained.
            no_progress_after: How long a working session may show no change.
            context_percent: From how full the context window is reported as nearly full.
        """
    def transcript(
        self, session: SessionRef = None, *, after: str | None = None, timeout: float | None = None
    ) -> Transcript:
        """Read a session's messages; from GJC 0.13, also the last ones of a stopped session.

        If the message at `after` is no longer there, `gap` is true and you get all that remain.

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
    ) -> gjc_sdk.Diff:
        """Read what has changed in a session's checkout. `path` narrows `files` to one."""
    def models(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.Model, ...]]:
        """List the models that GJC knows. The session's own is marked `current`."""
    def skills(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.Skill, ...]]:
        """List the skills that `invoke_skill` can start."""
    def queue(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.QueuedMessage, ...]]:
        """List the steering and follow-up messages that wait for the agent."""
    def jobs(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[Job, ...]]:
        """List the commands and subagents that are running for the agent."""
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
    ) -> tuple[gjc_sdk.HelpEntry, ...]:
        """Read GJC's help for a command, whole or one section. Each entry costs a process."""
    def has_flag(self, command: str, flag: str, *, timeout: float | None = None) -> bool:
        """Say whether this GJC's `command`, such as `sdk session list`, takes `flag`."""
    def evidence(self, error: CommandError, *, timeout: float | None = None) -> gjc_sdk.Evidence:
        """Get all of a failure's references, fetching those that GJC retained for it."""
    def status(self, handle: Handle, *, timeout: float | None = None) -> gjc_sdk.Outcome:
        """Look a prompt up, once."""
    def wait(
        self, handle: Handle, *, until_rest: bool = False, timeout: float = 600.0
    ) -> gjc_sdk.Outcome:
        """Wait until a prompt's turn ends or asks a question, or the time is up.

        Args:
            until_rest: Wait on while a goal or a queued message keeps the agent running after
                the turn. Until it has come to rest, the status is `running`.
        """
    def send_and_wait(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        retries: int = 0,
        until_rest: bool = False,
        timeout: float = 600.0,
    ) -> gjc_sdk.Outcome:
        """Do `send` and then `wait`, within one time.

        If the time ends before the turn could be looked at, the status is `running` with the
        reason `not_looked_up`: that GJC accepted the prompt is certain.
        """
    def stream(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        until_rest: bool = False,
        timeout: float = 600.0,
    ) -> Generator[gjc_sdk.AnyUpdate]:
        """Send a prompt once, as `send` does, and yield what happens as it happens.

        Nothing is sent until you start to iterate. The last update is `ended`, with the outcome,
        whose status is `running` if the time ran out. A question does not end the stream: answer
        it in the loop. Leaving the loop does not stop the turn; `abort` does.

        Args:
            until_rest: Go on after the turn's end until the agent is at rest, as `wait` can.

        Example:
            ```python
            for update in gjc.stream(None, "Round the totals to cents."):
                if update.kind == "text":
                    print(update.text, end="")
            ```
        """
    def tail(
        self, session: SessionRef = None, *, until_rest: bool = False, timeout: float | None = None
    ) -> Generator[gjc_sdk.AnyUpdate]:
        """Yield what happens in a session, from the start of its running turn. It only looks.

        GJC shows an observer no text as it streams, so each message comes when it is whole. Every
        turn ends with an `ended`. The tail ends when the session is closed, and it keeps an idle
        session's host alive meanwhile.

        Args:
            until_rest: End as soon as the session is idle.
            timeout: End after this many seconds. By default there is no limit.
        """
    def run(
        self,
        prompt: str,
        *,
        session: SessionRef = None,
        worktree: str | None = None,
        branch: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        base: str | None = None,
        copy: Sequence[str] = (),
        setup: str | None = None,
        check: str | None = None,
        check_timeout: float | None = None,
        protect: Sequence[str] = (),
        attempts: int | None = None,
        images: Images = (),
        output: type[OutputT] | Mapping[str, Any] | None = None,
        max_cost: float | Callable[[], float] | None = None,
        subagents: bool | None = None,
        on_question: OnQuestion | None = None,
        on_update: Callable[[gjc_sdk.AnyUpdate], object] | None = None,
        save_to: StrPath | None = None,
        retries: int = 0,
        stall_after: float = 120.0,
        timeout: float = 3600.0,
    ) -> gjc_sdk.RunResult[OutputT]:
        """Run one task: send its prompt once, and follow it until the agent is at rest.

        Without `session` it makes one, and closes it afterwards. That needs consent for
        `session.create`, `turn.prompt` and `session.close`. A task that could not be started
        raises. If its set-up failed, or its prompt may have been sent, the result says so.

        A result's `changes` leave out commits that the task only merged in. Its `text` includes
        what the agent says after its background work, and its `message` names a server or a
        schedule that it left. After a cap or the time limit, `stopped` says whether the work was
        seen to stop. Without GJC's live events, the cost is read every two seconds, and five
        seconds without it stop a capped task.

        In a given `session`, a turn that somebody else has started since is left alone. An
        interrupt waits at most 15 seconds to stop the agent, and asks the approver for that as for
        any write.

        Args:
            session: A session to use, which stays open. Stopping its work needs `turn.abort`.
            worktree: The name of a new Git worktree and branch to make the session in.
            branch: The branch to work on in place of that, in a worktree. Only this may name one
                that exists.
            model: The model, as for `create_session`, or as for `set_model` with `session`.
            thinking: Its thinking level.
            base: The commit that the new branch starts from. By default the caller's.
            copy: Patterns of ignored files to bring into the worktree.
            setup: A shell command that makes the checkout ready, before the prompt is sent.
            check: A shell command that must exit with 0 on the committed work.
            check_timeout: The seconds that one run of it may take. By default half an hour.
            protect: Patterns of files that fail the check if they are changed or deleted.
            attempts: How many tries the agent has to pass `check` and to fit `output`. By
                default three. All of them share `max_cost` and `timeout`.
            images: The paths of images to show with the prompt.
            output: An attrs class, a dataclass or a JSON Schema that the reply must fit.
            max_cost: Stop the work once it has cost this much, or a function that gives the
                cap as it is now. GJC counts a model call when it ends, so the cap can be passed
                by one call, and by whatever is billed of the next before it is stopped.
            subagents: Whether the agent may start subagents, whose cost no cap can count. By
                default only without a cap. In a given session, barring them needs
                `tools.active.set`.
            on_question: Answers the agent's questions, which needs `workflow.gate_answer`. If
                there is none, or it gives `None`, the result is `waiting_for_answer` and the
                session stays open.
            on_update: Gets every update, as `stream` yields them.
            save_to: A file for the progress and the result. The same call goes on from it after
                any crash, and sends nothing twice. An interrupted call stops the agent, and the
                next one has it go on in the same session.
            retries: How often to have the agent go on, after a pause, when the provider has an
                outage or a rate limit, or the session's process dies.
            stall_after: Give up once the task has been open this long with nothing at work.
            timeout: Stop the work after this many seconds.

        Example:
            ```python
            result = gjc.run("List the tax rules.", worktree="taxes", max_cost=2.0)
            print(result.status, result.text, result.cost.get())
            ```
        """
    def lookup_session(
        self,
        op_ref: str,
        *,
        worktree: str | None = None,
        model: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Look a create up by its key, with the worktree and the model that it named.

        If GJC finds nothing, `applied` is `unknown`: that does not prove that nothing was made.
        """
    def send(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        retries: int = 0,
        timeout: float | None = None,
    ) -> Handle:
        """Send a prompt once, and return when GJC has accepted it.

        Args:
            images: The path of each image to show with it. Together they may have about 190 KB.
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
        """Queue a message for after the running turn.

        Where GJC keeps a record of that message's turn, the receipt's `handle` names it.
        """
    def abort_and_prompt(
        self, session: SessionRef, text: str, *, timeout: float | None = None
    ) -> Receipt:
        """Stop the running turn, and start a new one with this prompt.

        Where GJC keeps a record of the new turn, the receipt's `handle` names it.
        """
    def invoke_skill(
        self,
        session: SessionRef,
        name: str,
        text: str = "",
        *,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Handle:
        """Start a turn with one of GJC's skills, once.

        Args:
            name: The skill, such as `ralplan`.
            text: The request that the skill works on.
            op_ref: The turn's reference. It gets the prefix `skill:` if it lacks that.
        """
    def approve_plan(
        self,
        session: SessionRef,
        gate: Gate | str,
        *,
        choice: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Decide on a plan that waits for approval. Approving it lets the agent carry it out.

        Args:
            gate: The pending approval, or its id.
            choice: One of its options. By default it is the one that approves.
        """
    def set_model(
        self, session: SessionRef, model: str, *, timeout: float | None = None
    ) -> Receipt:
        """Switch a running session to one of GJC's model profiles.

        Your saved default stays as it is. GJC would save a single model as that default, so one is
        refused here. Name it when you create, fork or resume the session.

        Args:
            model: The profile, as `gajae-code/PROFILE`.
        """
    def set_thinking(
        self, session: SessionRef, level: str, *, timeout: float | None = None
    ) -> Receipt:
        """Change how much a session's model thinks. Your saved default stays as it is.

        Args:
            level: One of the model's levels, such as `low` or `high`.
        """
    def compact(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Have GJC summarise a session's history, to make room in the context window."""
    def create_goal(
        self, session: SessionRef, objective: str, *, timeout: float | None = None
    ) -> Receipt:
        """Give a session a goal. From its next prompt on, the agent works until that is met."""
    def pause_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Pause a session's goal, so that the agent stops when its run ends."""
    def resume_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Make a session's paused goal active again."""
    def drop_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Give a session's goal up."""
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
            phases: A list of phases with their tasks, such as
                `[{"name": "Fix", "tasks": [{"content": "Round totals", "status": "pending"}]}]`.
        """
    def rename(self, session: SessionRef, name: str, *, timeout: float | None = None) -> Receipt:
        """Give a session a title."""
    def create_session(
        self,
        *,
        worktree: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a session, and GJC's broker if none runs.

        Args:
            worktree: The name of a Git worktree for GJC to make and start it in. The name of a
                branch that has no worktree is refused, and so is a worktree with uncommitted work.
            model: Its model as `provider/model`, or a model profile as `gajae-code/PROFILE`. Your
                saved default stays as it is. It must be a profile before GJC 0.16, and before
                0.19 if you have a default profile.
            thinking: Its thinking level.
            op_ref: The idempotency key. Make and store it first, to survive a crash.
        """
    def fork_session(
        self,
        session: SessionRef,
        *,
        model: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a new session from the history of a live, stopped or closed one.

        Args:
            model: Its model from now on, named as when a session is created.
            op_ref: The idempotency key.
        """
    def resume_session(
        self,
        session: SessionRef,
        *,
        model: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a stopped or closed session again.

        Args:
            model: Its model from now on, named as when a session is created.
            op_ref: The idempotency key.
        """
    def close_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Stop a session, even in mid-turn. Its history is kept.

        Args:
            op_ref: The idempotency key.
        """
