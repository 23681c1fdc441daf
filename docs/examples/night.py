from pathlib import Path

from gjc_sdk import AllowList
from gjc_sdk.tasks import TaskQueue, TaskSpec

modules = ["cart", "prices", "shipping", "tax"]
tasks = [TaskSpec(f"test-{m}", f"Write tests for {m}.py and commit.", max_cost=2) for m in modules]
consent = AllowList("session.create", "turn.prompt", "session.close")

with TaskQueue(tasks, repo=".", approver=consent) as queue:
    report = queue.run(parallel=3, max_total_cost=6, timeout=8 * 3600)
    Path("report.md").write_text(report.to_markdown(), encoding="utf-8")
    queue.clean()  # It keeps branches with commits, and worktrees with uncommitted work.
