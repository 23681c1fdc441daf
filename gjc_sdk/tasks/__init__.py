"""Run a list of tasks, each in its own worktree, and then review, revise and merge them."""

from gjc_sdk.git.work import ChangedFile, Mergeability, Work
from gjc_sdk.tasks.blocking import TaskQueue
from gjc_sdk.tasks.merging import MergeReport, TaskMerge
from gjc_sdk.tasks.queue import AsyncTaskQueue
from gjc_sdk.tasks.report import Cleanup, EarlierTry, Report, TaskReport
from gjc_sdk.tasks.review import Review
from gjc_sdk.tasks.spec import TaskSpec

__all__ = [
    "AsyncTaskQueue",
    "ChangedFile",
    "Cleanup",
    "EarlierTry",
    "MergeReport",
    "Mergeability",
    "Report",
    "Review",
    "TaskMerge",
    "TaskQueue",
    "TaskReport",
    "TaskSpec",
    "Work",
]
