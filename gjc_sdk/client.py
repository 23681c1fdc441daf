"""The face of the library. Each verb sets a deadline and hands over to the layer that does it.

A verb of an add-on imports it when it is called. Hints spell the types that load late as
`gjc_sdk.Diff`, which the package resolves when a hint is read.
"""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import gjc_sdk
from gjc_sdk import operate
from gjc_sdk._base.clients import DEFAULT_TIMEOUT, DEFAULT_WAIT
from gjc_sdk._base.dying import stops_its_agents
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.time import Deadline, positive
from gjc_sdk._base.writes import after_sending
from gjc_sdk.classify.field import Field
from gjc_sdk.classify.judge import Facts
from gjc_sdk.classify.status import Status
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.ignoring import Ignorer
from gjc_sdk.discover.repository import repositories, repository
from gjc_sdk.discover.rows import Scope, Session, Sessions, check_scope, narrow
from gjc_sdk.errors import CommandError, UsageError
from gjc_sdk.inspect import history, raw, replies, transcript
from gjc_sdk.inspect.reader import Reader, SnapshotOptions
from gjc_sdk.inspect.records import Job
from gjc_sdk.inspect.snapshot import Snapshot, Snapshots
from gjc_sdk.inspect.transcript import Transcript
from gjc_sdk.operate.answers import OnQuestion
from gjc_sdk.operate.consent import Approver, checked_approver
from gjc_sdk.operate.handle import Handle
from gjc_sdk.operate.inputs import Images, checked_text, prompt_input
from gjc_sdk.operate.verbs import Verbs
from gjc_sdk.operate.writer import Receipt, Writer
from gjc_sdk.transport.program import MAX_REPLY_BYTES, Command, Program, StrPath
from gjc_sdk.transport.router import Router
from gjc_sdk.transport.router import TransportName as TransportName

T = TypeVar("T")
if TYPE_CHECKING:  # Only a checker needs the default, whose module is slow to load.
    import typing_extensions

    OutputT = typing_extensions.TypeVar("OutputT", default=Any)
else:
    OutputT = TypeVar("OutputT")

NOT_LOOKED_UP = "not_looked_up"


class AsyncClient(Verbs):
    """Finds, reads and drives the GJC sessions of one repository. Use it in `async with`.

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
        timeout: float = DEFAULT_TIMEOUT,
        concurrency: int = 6,
        start_broker: bool = False,
        idle_timeout: float = 30.0,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        place = repository(repo)
        self._program = Program(
            gjc,
            cwd=place.path,
            agent_dir=agent_dir,
            start_broker=start_broker,
            max_reply_bytes=max_reply_bytes,
        )
        idle_timeout = positive("idle_timeout", idle_timeout)
        self._router = Router.of(
            self._program, transport, idle_timeout, Ignorer(self._program.notes)
        )
        if type(concurrency) is not int or concurrency < 1:
            raise UsageError("invalid_argument", "concurrency must be a whole number, 1 or more.")
        self._reader = Reader(self._router, place, concurrency)
        super().__init__(self._reader.command, timeout)
        self._writer = Writer(self._reader, checked_approver(approver))

    @property
    def repo(self) -> Path:
        """The directory that this client was given, with symlinks resolved."""
        return self._reader.repo.path

    def __repr__(self) -> str:
        return f"AsyncClient({str(self.repo)!r}, transport={self._router.name!r})"

    async def aclose(self) -> None:
        """End every child process that this client started. Sessions run on."""
        await super().aclose()
        await self._router.aclose()

    def _limits(self, *, seen_live: bool = False) -> operate.following.Limits:
        return operate.following.Limits(look=self._timeout, seen_live=seen_live)

    # Finding

    async def sessions(self, scope: Scope = "repo", *, timeout: float | None = None) -> Sessions:
        """List sessions, stopped ones too. No session is contacted.

        Args:
            scope: `repo` is this repository with its worktrees, `worktree` this checkout,
                `cwd` exactly this directory, and `all` every repository.
        """
        check_scope(scope)
        everything = await self._reader.everything(self._deadline(timeout))
        return narrow(everything, self._reader.repo, scope)

    async def select(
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
        check_scope(scope)
        return await self._reader.select(
            session, self._deadline(timeout), allow_stopped=stopped, anywhere=scope == "all"
        )

    async def overview(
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
        from gjc_sdk.overview import read_overview

        check_scope(scope)
        self._deadline(timeout)
        reader = self._reader if previous is not None else self._reader_of_many()
        return await read_overview(
            reader, scope, previous, timeout, self._timeout, *repositories(repos)
        )

    def _reader_of_many(self) -> Reader:
        return self._reader.over(self._router.for_many())

    async def doctor(self, *, timeout: float | None = None) -> gjc_sdk.Diagnosis:
        """Say which GJC this is and which transports work with it."""
        from gjc_sdk import doctor

        return await doctor.diagnose(self._router, self._reader.repo, self._deadline(timeout))

    # Reading

    async def snapshot(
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
        options = SnapshotOptions(previous, max_age, system_prompt, activity)
        return await self._reader.snapshot(session, self._deadline(timeout), options)

    async def snapshots(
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
        seconds = self._deadline(timeout).remaining
        return await self._reader_of_many().snapshots(
            seconds, SnapshotOptions(None, max_age, system_prompt, activity), *repositories(repos)
        )

    async def wait_until(
        self, session: SessionRef, condition: gjc_sdk.Condition, *, timeout: float = DEFAULT_WAIT
    ) -> gjc_sdk.Waited:
        """Take snapshots until `condition` holds for one, or the time is up.

        A condition that raises `FieldError`, as `require` does, counts as not holding.
        """
        deadline, limits = self._deadline(timeout), self._limits()
        return await operate.waiting.wait_until(self._reader, session, condition, deadline, limits)

    async def watch(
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
    ) -> AsyncGenerator[gjc_sdk.watch.WatchEvent, None]:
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
        from gjc_sdk.watch import changes, watcher

        limits = changes.Thresholds(
            interval=interval,
            idle_interval=idle_interval,
            settle=settle,
            no_progress_after=no_progress_after,
            context_percent=context_percent,
        )
        events = watcher.watch(
            self._reader,
            lambda: self._deadline(None),
            limits,
            state_dir=None if state_dir is None else user_path(state_dir),
            name=name,
            once=once,
            scope=scope,
            repos=repos,
        )
        async with aclosing(events):
            async for event in events:
                yield event

    async def transcript(
        self, session: SessionRef = None, *, after: str | None = None, timeout: float | None = None
    ) -> Transcript:
        """Read a session's messages; from GJC 0.13, also the last ones of a stopped session.

        If the message at `after` is no longer there, `gap` is true and you get all that remain.

        Args:
            after: The `position` of an earlier transcript, to get only what came since.
        """
        deadline = self._deadline(timeout)
        row = await self._reader.select(session, deadline, allow_stopped=True)
        return await self._reader.transcript_of(row, after, deadline)

    async def entry_text(
        self, session: SessionRef, entry_id: str, *, timeout: float | None = None
    ) -> Field[str]:
        """Read the text of one transcript entry, however long it is."""
        return await self._reader.field_of(
            session,
            transcript.BODY,
            lambda pager: transcript.read_entry_text(pager, entry_id),
            self._deadline(timeout),
        )

    async def last_reply(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[str | None]:
        """Read what the agent last said. The value is `None` if it has said nothing yet."""
        return await self._reader.field_of(
            session, replies.LAST_REPLY, replies.read_last_reply, self._deadline(timeout)
        )

    async def diff(
        self, session: SessionRef = None, *, path: str | None = None, timeout: float | None = None
    ) -> gjc_sdk.Diff:
        """Read what has changed in a session's checkout. `path` narrows `files` to one."""
        from gjc_sdk.git import diff

        return await diff.read_diff(self._reader, session, path, self._deadline(timeout))

    async def models(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.Model, ...]]:
        """List the models that GJC knows. The session's own is marked `current`."""
        from gjc_sdk.inspect import lists

        return await self._list(session, lists.MODELS, lists.Model, timeout)

    async def skills(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.Skill, ...]]:
        """List the skills that `invoke_skill` can start."""
        from gjc_sdk.inspect import lists

        return await self._list(session, lists.SKILLS, lists.Skill, timeout)

    async def queue(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[gjc_sdk.QueuedMessage, ...]]:
        """List the steering and follow-up messages that wait for the agent."""
        from gjc_sdk.inspect import lists

        return await self._list(session, lists.QUEUE, lists.QueuedMessage, timeout)

    async def jobs(
        self, session: SessionRef = None, *, timeout: float | None = None
    ) -> Field[tuple[Job, ...]]:
        """List the commands and subagents that are running for the agent."""
        deadline = self._deadline(timeout)
        return await self._reader.field_of(session, history.JOBS, history.read_jobs, deadline)

    async def _list(
        self, session: SessionRef, query: str, kind: type[T], timeout: float | None
    ) -> Field[tuple[T, ...]]:
        from gjc_sdk.inspect import lists

        return await self._reader.field_of(
            session,
            query,
            lambda pager: lists.read_list(pager, query, kind),
            self._deadline(timeout),
        )

    async def query(
        self,
        session: SessionRef,
        name: str,
        input: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
    ) -> Field[Any]:
        """Run any read query. The value is its raw items, or a keyed query's one result."""
        return await raw.read_raw(self._reader, session, name, input, self._deadline(timeout))

    async def help(
        self,
        command: str = "sdk session",
        *,
        section: str | None = None,
        timeout: float | None = None,
    ) -> tuple[gjc_sdk.HelpEntry, ...]:
        """Read GJC's help for a command, whole or one section. Each entry costs a process."""
        from gjc_sdk import help

        return await help.read_help(self._program, command, section, self._deadline(timeout))

    async def has_flag(self, command: str, flag: str, *, timeout: float | None = None) -> bool:
        """Say whether this GJC's `command`, such as `sdk session list`, takes `flag`."""
        from gjc_sdk import help

        return await help.has_flag(self._program, command, flag, self._deadline(timeout))

    async def evidence(
        self, error: CommandError, *, timeout: float | None = None
    ) -> gjc_sdk.Evidence:
        """Get all of a failure's references, fetching those that GJC retained for it."""
        from gjc_sdk import help

        return await help.read_evidence(self._program, error, self._deadline(timeout))

    # Following. The writes themselves are in the table of verbs.

    async def status(self, handle: Handle, *, timeout: float | None = None) -> gjc_sdk.Outcome:
        """Look a prompt up, once."""
        return await operate.turns.TurnFollower(self._reader, handle).status(
            self._deadline(timeout)
        )

    async def wait(
        self, handle: Handle, *, until_rest: bool = False, timeout: float = DEFAULT_WAIT
    ) -> gjc_sdk.Outcome:
        """Wait until a prompt's turn ends or asks a question, or the time is up.

        Args:
            until_rest: Wait on while a goal or a queued message keeps the agent running after
                the turn. Until it has come to rest, the status is `running`.
        """
        follower = operate.turns.TurnFollower(self._reader, handle, to_rest=until_rest)
        return await follower.wait(self._deadline(timeout), self._limits())

    async def send_and_wait(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        retries: int = 0,
        until_rest: bool = False,
        timeout: float = DEFAULT_WAIT,
    ) -> gjc_sdk.Outcome:
        """Do `send` and then `wait`, within one time.

        If the time ends before the turn could be looked at, the status is `running` with the
        reason `not_looked_up`: that GJC accepted the prompt is certain.
        """
        deadline = self._deadline(timeout)
        handle = await self.send(
            session, prompt, images=images, op_ref=op_ref, retries=retries, timeout=timeout
        )
        if not deadline.expired:
            follower = operate.turns.TurnFollower(self._reader, handle, to_rest=until_rest)
            with after_sending(handle.session_id, handle.op_ref, "applied"):
                outcome = await follower.wait(deadline, self._limits(seen_live=True))
            if (outcome.status, outcome.reason) != (Status.UNKNOWN, "timeout"):
                return outcome
        message = "GJC accepted the prompt. No time was left to see how its turn stands."
        return operate.outcome.first_seen(handle, Facts(delay=NOT_LOOKED_UP, note=message)).result

    async def stream(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        until_rest: bool = False,
        timeout: float = DEFAULT_WAIT,
    ) -> AsyncGenerator[gjc_sdk.AnyUpdate, None]:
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
        from gjc_sdk.live.streaming import LiveTurn

        input, deadline = prompt_input(prompt, images), self._deadline(timeout)
        async with LiveTurn(self._writer) as turn:
            handle = await turn.send(session, input, op_ref, deadline)
            steps = turn.follow(handle, deadline, self._limits(), to_rest=until_rest)
            with after_sending(handle.session_id, handle.op_ref, "applied"):
                async with aclosing(steps):
                    async for update in steps:
                        yield update

    async def tail(
        self, session: SessionRef = None, *, until_rest: bool = False, timeout: float | None = None
    ) -> AsyncGenerator[gjc_sdk.AnyUpdate, None]:
        """Yield what happens in a session, from the start of its running turn. It only looks.

        GJC shows an observer no text as it streams, so each message comes when it is whole. Every
        turn ends with an `ended`. The tail ends when the session is closed, and it keeps an idle
        session's host alive meanwhile.

        Args:
            until_rest: End as soon as the session is idle.
            timeout: End after this many seconds. By default there is no limit.
        """
        from gjc_sdk.live.streaming import Tail

        self._deadline(timeout)
        tail = Tail(self._writer, session, until_rest)
        steps = tail.follow(Deadline(timeout or math.inf), self._limits())
        async with aclosing(steps):
            async for update in steps:
                yield update

    @stops_its_agents
    async def run(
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
        from gjc_sdk.runner import session as runner
        from gjc_sdk.runner.output import OutputShape
        from gjc_sdk.runner.plan import Plan
        from gjc_sdk.runner.request import Request
        from gjc_sdk.runner.way import Terms

        wanted = None if output is None else OutputShape(output)
        text = checked_text(prompt, "prompt")
        request = Request(
            input=prompt_input(wanted.ask(text) if wanted else text, images),
            session=session,
            worktree=worktree if branch is None else branch,
            branch_may_exist=branch is not None,
            model=model,
            thinking=thinking,
            plan=Plan(
                base=base,
                copy=copy,
                setup=setup,
                check=check,
                check_timeout=check_timeout,
                attempts=attempts,
                protect=protect,
            ),
            output=wanted,
            on_update=on_update,
            stall_after=positive("stall_after", stall_after),
        )
        terms = Terms(
            deadline=self._deadline(timeout),
            step_seconds=self._timeout,
            max_cost=max_cost,
            subagents=subagents,
            on_question=on_question,
            retries=retries,
        )
        path = None if save_to is None else user_path(save_to)
        return await runner.run(self._writer, request, terms, path)

    def _check_resume(self, session_id: str) -> None:
        from gjc_sdk.storage.task_folders import resting_task

        if (name := resting_task(self._writer.reader.repo.common_dir, session_id)) is not None:
            raise UsageError(
                "task_session",
                f"This session is that of the unfinished task '{name}', whose limits nothing would "
                "keep. Have it go on with `gjc-sdk answer`, `run` or `revise`, or give it up with "
                "`gjc-sdk clean --forget`.",
            )

    async def _check_worktree(self, name: str | None, deadline: Deadline) -> None:
        from gjc_sdk.git.branches import check_worktree

        await check_worktree(self._reader.repo, name, deadline)

    async def lookup_session(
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
        deadline = self._deadline(timeout)
        return await operate.lifecycle.look_up_create(
            self._writer, op_ref, worktree, model, deadline
        )
