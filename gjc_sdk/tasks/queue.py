"""The face of the add-on: a list of tasks that can be run, reviewed, merged and cleared up."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import timedelta
from pathlib import Path

import attrs

from gjc_sdk._base.clients import DEFAULT_TIMEOUT, ClientBase
from gjc_sdk._base.dying import stops_its_agents
from gjc_sdk._base.names import folded
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import now, positive
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import (
    MAX_REPLY_BYTES,
    Approver,
    Command,
    Status,
    StrPath,
    TransportName,
    checked_approver,
    command_line,
    git_root,
    locate,
    lower_bound,
    need_approver,
    repository,
)
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.git.changes import check_version
from gjc_sdk.runner.leftovers import Leftovers
from gjc_sdk.tasks.bases import fix_bases
from gjc_sdk.tasks.checkout import check_unshared, refusals
from gjc_sdk.tasks.cleaning import Cleaner, awaited_in
from gjc_sdk.tasks.events import Announcer
from gjc_sdk.tasks.file import read_tasks
from gjc_sdk.tasks.merging import Merger, MergeReport, TaskMerge
from gjc_sdk.tasks.news import OnChange
from gjc_sdk.tasks.ownership import Ownership, not_followed, unfollowed_for
from gjc_sdk.tasks.plans import commands_of, kept_plan
from gjc_sdk.tasks.rehearsal import obstacles
from gjc_sdk.tasks.report import Report, StoppedBy, TaskReport, report_on
from gjc_sdk.tasks.review import Review, review_of
from gjc_sdk.tasks.revising import reopen, with_limits
from gjc_sdk.tasks.scheduler import DEFAULT_PARALLEL, OnTaskQuestion, Scheduler
from gjc_sdk.tasks.spec import (
    NEEDED,
    TaskSpec,
    check_amount,
    first_bad_order,
    first_clash,
    git_directory,
)
from gjc_sdk.tasks.store import TaskFolder, saved_specs
from gjc_sdk.tasks.survey import surveyed, with_work
from gjc_sdk.tasks.wording import STARTING, STOPPED_BY

"""The consent that a queue needs."""


class AsyncTaskQueue(ClientBase):
    """Runs a list of tasks, a few at a time and each in its own worktree. Use it in `async with`.

    Progress is saved in each repository's Git directory, under the task's name. A queue of the same
    tasks goes on from there after any crash, and sends no prompt twice.

    Args:
        tasks: The path of a tasks file, or the tasks. With `None`, every task that has been
            started in `repo`.
        repo: The repository of the tasks that name none. By default the one that holds the working
            directory, or else the file.
        approver: Decides on each write, as for a `Client`.
        gjc: GJC's program, as for a `Client`.
        agent_dir: GJC's agent directory, if it is not the usual one.
        transport: How GJC is reached, as for a `Client`.
        timeout: The time for one call to GJC. `run` has its own for the whole work.
        start_broker: Let reads start GJC's broker if none runs.
        max_reply_bytes: The most output that one call may give.
    """

    def __init__(
        self,
        tasks: StrPath | Iterable[TaskSpec] | None = None,
        *,
        repo: StrPath | None = None,
        approver: Approver | None = None,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        transport: TransportName = "auto",
        timeout: float = DEFAULT_TIMEOUT,
        start_broker: bool = False,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        super().__init__(None, timeout)
        self._approver = checked_approver(approver)
        self._connect = functools.partial(
            AsyncClient,
            gjc=gjc,
            agent_dir=agent_dir,
            transport=transport,
            approver=approver,
            timeout=timeout,
            start_broker=start_broker,
            max_reply_bytes=max_reply_bytes,
        )
        self._clients: dict[str | None, AsyncClient] = {}
        specs = resolve(tasks, repo)
        self._file = str(user_path(tasks)) if isinstance(tasks, str | os.PathLike) else None
        common = {spec.repo: repository(str(spec.repo)).common_dir for spec in specs}
        self._folders = [TaskFolder(spec, common[spec.repo]) for spec in specs]
        # The tasks whose commands come from a file that agents can write, and from nowhere else.
        self._doubted = {spec.name for spec in specs if tasks is None and any(commands_of(spec))}
        for path in common:
            self._client(path)  # A mistake in the arguments is refused now.

    def __repr__(self) -> str:
        return f"AsyncTaskQueue(<{len(self._folders)} tasks>)"

    async def aclose(self) -> None:
        """End every child process that this queue started. Sessions run on."""
        await super().aclose()
        for client in self._clients.values():
            await client.aclose()

    @stops_its_agents
    async def run(
        self,
        *,
        parallel: int = DEFAULT_PARALLEL,
        max_total_cost: float | None = None,
        wait_for_answers: bool = False,
        wait_for_quota: bool = False,
        on_question: OnTaskQuestion | None = None,
        on_change: OnChange | None = None,
        timeout: float | None = None,
    ) -> Report:
        """Run the tasks that have not run yet, go on with those that have begun, and report.

        It needs consent for `session.create`, `turn.prompt` and `session.close`. A task that fails
        or cannot start does not stop the others. If the call is interrupted, the agents are
        stopped, and the next call goes on in the same sessions.

        Args:
            parallel: How many tasks work at once. One that waits for an answer does not count.
            max_total_cost: Stop all work once the tasks together, in all runs, have cost this much.
            wait_for_answers: When only unanswered questions are left, wait for their answers.
            wait_for_quota: On a spent quota, wait until it returns, and then go on.
            on_question: Gets a task's name and its question, and gives an `Answer`, or `None` to
                leave it to a person. It needs `workflow.gate_answer`.
            on_change: Gets a task's report whenever its status, cost or questions change.
            timeout: Stop all work after this many seconds. By default there is no limit.

        Example:
            ```python
            report = queue.run(parallel=3, max_total_cost=20.0)
            print(report.to_markdown())
            ```
        """
        self._deadline(None)
        if type(parallel) is not int or parallel < 1:
            raise UsageError("invalid_argument", "parallel must be a whole number, 1 or more.")
        if max_total_cost is not None:
            check_amount("max_total_cost", max_total_cost)
        if not all(f is None or callable(f) for f in (on_question, on_change)):
            raise UsageError("invalid_argument", "on_question and on_change must be callable.")
        announcer = Announcer(self._file)
        scheduler = Scheduler(
            clients=self._client,
            parallel=parallel,
            max_total_cost=max_total_cost,
            until=None
            if timeout is None
            else now() + timedelta(seconds=positive("timeout", timeout)),
            wait_for_answers=wait_for_answers,
            wait_for_quota=wait_for_quota,
            on_question=on_question,
            on_change=on_change,
            on_end=announcer.task_ended,
        )
        answers = ["workflow.gate_answer"] * (on_question is not None)
        need_approver(self._approver, *NEEDED, *answers)
        if not self._folders:
            return Report(tasks=())
        await check_version(Path(str(self._folders[0].spec.repo)), self._deadline(None))
        with Ownership() as ownership:
            ownership.take(self._folders)
            fix_bases(self._folders)
            stopped_by = await scheduler.run(self._folders)
        report = self._report(self._folders, scheduler.errors, stopped_by)
        await announcer.queue_ended(report)
        return await surveyed(report)

    async def dry_run(self) -> Report:
        """Find what would keep tasks from starting, and send no prompt.

        It starts and closes one session for each model and thinking level, so it needs the same
        consent as `run`. A task that could not start is `refused`, and its `reason` says why.
        """
        self._deadline(None)
        states = [folder.load() for folder in self._folders]
        found = await obstacles(states, self._client, self._approver, NEEDED)
        tasks = (self._task_report(f, found.get(f.spec.name)) for f in self._folders)
        return Report(tasks=tuple(attrs.evolve(t, refused=t.name in found) for t in tasks))

    async def report(self) -> Report:
        """Report on the tasks from what is saved, also during a run. GJC is not contacted.

        A task that has yet to start, and would be refused its branch, has that as its `reason`.
        """
        refused = await refusals(folder.load() for folder in self._folders)
        errors = {f: refused[f.spec.name] for f in self._folders if f.spec.name in refused}
        return await surveyed(self._report(self._folders, errors, None))

    async def review(self, name: str) -> Review:
        """Give one task's replies, commits, diff and check output. GJC is not contacted."""
        self._deadline(None)
        folder = self._folder(name)
        others = [f for f in self._folders if f is folder or folder.spec.after]
        report = await surveyed(self._report(others, {}, None))
        return await review_of(report.tasks[others.index(folder)], folder.load())

    @stops_its_agents
    async def revise(
        self,
        name: str,
        comment: str | None = None,
        *,
        afresh: bool = False,
        max_cost: float | None = None,
        deadline: float | None = None,
        max_total_cost: float | None = None,
        on_question: OnTaskQuestion | None = None,
        on_change: OnChange | None = None,
    ) -> TaskReport:
        """Send a comment to a task's agent, follow it under its caps and its check, and report.

        It needs the same consent as `run`, and the task gets all of its `attempts` again.

        Args:
            name: The task.
            comment: Without one, a task that has not succeeded tries again on its old work.
            afresh: Start a new agent from the current commit. The old work stays, on a branch
                such as `NAME.try-1`.
            max_cost: A new cap on all that the task costs.
            deadline: A new limit on all of its time.
            max_total_cost: As for `run`.
            on_question: As for `run`.
            on_change: As for `run`.
        """
        self._deadline(None)
        folder = self._folder(name)
        if max_total_cost is not None:
            check_amount("max_total_cost", max_total_cost)
        need_approver(self._approver, *NEEDED, *["workflow.gate_answer"] * bool(on_question))
        folder.spec = with_limits(folder.spec, max_cost, deadline)
        scheduler = Scheduler(
            clients=self._client,
            max_total_cost=max_total_cost,
            on_question=on_question,
            on_change=on_change,
            on_end=Announcer(self._file).task_ended,
        )
        with Ownership() as ownership:
            ownership.take([folder])
            client, is_doubted = self._client(folder.spec.repo), folder.spec.name in self._doubted
            await reopen(folder, client, comment, afresh=afresh, is_doubted=is_doubted)
            scheduler.count(self._folders)
            stopped_by = await scheduler.run([folder])
        return (await surveyed(self._report([folder], scheduler.errors, stopped_by))).tasks[0]

    async def merge(
        self,
        names: Collection[str] | None = None,
        *,
        dry_run: bool = False,
        on_change: Callable[[TaskMerge], object] | None = None,
    ) -> MergeReport:
        """Bring the verified tasks into the branch that their `repo` has checked out.

        Each is merged away from that checkout, and the branch moves only once its check and those
        of the tasks before it have passed there. A task that is refused changes nothing.

        Args:
            names: Merge these, also if they are unchecked or have changed since their check.
            dry_run: Only say which would be tried.
            on_change: Gets each task's outcome as soon as that is known.
        """
        self._deadline(None)
        chosen = None if names is None else [f.spec.name for f in self._named(names)]
        tasks, specs, doubted = {}, {}, set()
        for folder in self._folders:
            state, name = folder.load(), folder.spec.name
            tasks[name] = await with_work(self._task_report(folder))
            is_kept = state.spec.check is not None and kept_plan(folder.path) is not None
            specs[name] = state.spec if is_kept else folder.spec
            # If the two differ, one has been edited, and an agent could do either.
            differs = self._file and commands_of(state.spec) != commands_of(folder.spec)
            if not is_kept and (differs or name in self._doubted):
                doubted.add(name)
        merger = Merger(
            tasks=tasks,
            specs=specs,
            doubted=doubted,
            names=chosen,
            dry_run=dry_run,
            on_change=on_change,
        )
        return await merger.merge()

    async def clean(
        self,
        names: Collection[str] | None = None,
        *,
        dry_run: bool = False,
        ignored: bool = False,
        forget: bool = False,
    ) -> Report:
        """Remove the worktrees of finished tasks, and close their sessions if any is still open.

        Only what a task made is removed. A worktree stays if it holds anything that exists nowhere
        else, and a branch if it holds commits of its own. Each task's `cleanup` says what was
        removed or saved, or why not.

        Args:
            names: Clear up only after these tasks.
            dry_run: Only say what would be removed.
            ignored: Also remove worktrees that hold files which Git ignores. Caches, such
                as `__pycache__`, do not count.
            forget: Also delete what is saved of each cleared task, so that it can run again. That
                gives up a task that waits for its quota.
        """
        self._deadline(None)
        wanted = self._folders if names is None else self._named(names)
        tasks, awaited = [], {repo: awaited_in(Path(str(repo))) for repo in self._clients}
        for folder in (folder for folder in self._folders if folder in wanted):
            task, client = self._task_report(folder), self._client(folder.spec.repo)
            cleaner = Cleaner(
                folder=folder,
                awaited=awaited[folder.spec.repo],
                client=client,
                dry_run=dry_run,
                ignored=ignored,
                forget=forget,
            )
            tasks.append(attrs.evolve(task, cleanup=await cleaner.clean()))
        return Report(tasks=tuple(tasks))

    def _folder(self, name: str) -> TaskFolder:
        for folder in self._folders:
            if folded(folder.spec.name) == folded(name):
                return folder
        raise UsageError("invalid_argument", f"No task is named '{excerpt(name)}'.")

    def _named(self, names: Collection[str]) -> list[TaskFolder]:
        return list(dict.fromkeys(map(self._folder, [names] if isinstance(names, str) else names)))

    def _client(self, repo: str | None) -> AsyncClient:
        if repo not in self._clients:
            self._clients[repo] = self._connect(str(repo))
        return self._clients[repo]

    def _report(
        self,
        folders: Iterable[TaskFolder],
        errors: Mapping[TaskFolder, GjcError],
        hold: StoppedBy | None,
    ) -> Report:
        tasks = [self._task_report(folder, errors.get(folder), hold) for folder in folders]
        leftovers = Leftovers()
        tasks = [_with_processes(task, leftovers) for task in tasks]
        return Report(tasks=tuple(tasks), stopped_by=None if all(tasks) else hold)

    def _task_report(
        self, folder: TaskFolder, error: GjcError | None = None, hold: StoppedBy | None = None
    ) -> TaskReport:
        state, spell = folder.load(), command_line(self._client(folder.spec.repo))
        error = error or not_followed(folder, state)
        if error is None and state.status is Status.NOT_STARTED and hold is not None:
            error = GjcError(hold, STOPPED_BY[hold])
        task = report_on(state, spell, error)
        if error is None and task.status is Status.NOT_STARTED and folder.is_followed():
            return attrs.evolve(task, reason=STARTING, message=None)
        if not state.may_be_at_work or folder.is_followed():
            return task
        uncapped = round(
            task.uncapped_seconds + unfollowed_for(state) * (not state.has_lost_its_host), 3
        )
        return attrs.evolve(task, cost=lower_bound(task.cost), uncapped_seconds=uncapped)


def _with_processes(task: TaskReport, leftovers: Leftovers) -> TaskReport:
    if not (task.branch and task.cwd and task.started_at and task.ended_at):
        return task
    return attrs.evolve(task, processes=leftovers.inside(Path(task.cwd), task.started_at))


class Known(list[TaskSpec]):
    """Tasks that were resolved when they were queued. One may be `after` another that is gone."""


def resolve(
    tasks: StrPath | Iterable[TaskSpec] | None,
    repo: StrPath | None,
    defaults: Mapping[str, object] | None = None,
) -> list[TaskSpec]:
    """Return the tasks that a caller means, each with the whole path of its repository."""
    near = [user_path(tasks).parent] if isinstance(tasks, str | os.PathLike) else []

    @functools.cache
    def directory(named: str | None) -> Path:
        if named is not None:
            return git_directory(named)
        places = map(locate, (Path(), *near))
        return next((place.root for place in places if place and place.in_git), None) or git_root()

    default = None if repo is None else os.fspath(repo)
    if isinstance(tasks, Known):
        return tasks
    if tasks is None:
        return saved_specs(directory(default))
    if isinstance(tasks, str | os.PathLike):
        tasks = read_tasks(user_path(tasks), defaults)
    specs = list(tasks)
    if not all(isinstance(spec, TaskSpec) for spec in specs):
        raise UsageError("invalid_argument", "tasks must be a file's path, or a list of TaskSpec.")
    if clash := first_clash(spec.name for spec in specs):
        raise UsageError("invalid_argument", clash[1])
    specs = [attrs.evolve(spec, repo=directory(spec.repo or default)) for spec in specs]
    check_unshared(specs)
    if mistake := first_bad_order(specs):
        raise UsageError("invalid_argument", mistake[1])
    return specs
