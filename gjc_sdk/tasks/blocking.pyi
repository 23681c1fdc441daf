# Written by `make generate`. Change the async class instead.
from collections.abc import Callable, Collection, Iterable

from gjc_sdk._base.clients import Blocking
from gjc_sdk.core import Approver, Command, StrPath, TransportName
from gjc_sdk.tasks.merging import MergeReport, TaskMerge
from gjc_sdk.tasks.news import OnChange
from gjc_sdk.tasks.report import Report, TaskReport
from gjc_sdk.tasks.review import Review
from gjc_sdk.tasks.scheduler import OnTaskQuestion
from gjc_sdk.tasks.spec import TaskSpec

class TaskQueue(Blocking):
    """`AsyncTaskQueue` without `await`, with the same arguments. Use it in `with`.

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
        timeout: float = 60.0,
        start_broker: bool = False,
        max_reply_bytes: int = 268435456,
    ) -> None: ...
    def run(
        self,
        *,
        parallel: int = 3,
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
    def dry_run(self) -> Report:
        """Find what would keep tasks from starting, and send no prompt.

        It starts and closes one session for each model and thinking level, so it needs the same
        consent as `run`. A task that could not start is `refused`, and its `reason` says why.
        """
    def report(self) -> Report:
        """Report on the tasks from what is saved, also during a run. GJC is not contacted.

        A task that has yet to start, and would be refused its branch, has that as its `reason`.
        """
    def review(self, name: str) -> Review:
        """Give one task's replies, commits, diff and check output. GJC is not contacted."""
    def revise(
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
    def merge(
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
    def clean(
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
