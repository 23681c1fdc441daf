"""Run a list of tasks, a few at a time and each in its own worktree, and report on them."""

from gjc_sdk.tasks.blocking import TaskQueue
from gjc_sdk.tasks.queue import AsyncTaskQueue
from gjc_sdk.tasks.report import Cleanup, Report, TaskReport
from gjc_sdk.tasks.spec import TaskSpec

__all__ = ["AsyncTaskQueue", "Cleanup", "Report", "TaskQueue", "TaskReport", "TaskSpec"]
