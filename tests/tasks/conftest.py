import json
from contextlib import ExitStack

import pytest

from gjc_sdk import AllowList
from gjc_sdk.tasks import TaskQueue, TaskSpec


@pytest.fixture
def queue_of(sim, repo):
    """Make a queue of tasks, each given whole or by its name."""
    allowed = "session.create,turn.prompt,session.close"
    with ExitStack() as stack:

        def make(*tasks, allow=allowed):
            specs = [TaskSpec(t, f"Do {t}.") if isinstance(t, str) else t for t in tasks]
            queue = TaskQueue(specs, repo=repo, approver=AllowList(allow), transport="resident")
            return stack.enter_context(queue)

        yield make


@pytest.fixture
def tasks_file(repo, monkeypatch):
    """Write a file of tasks, by their names, and give the command its consent."""
    monkeypatch.setenv("GJC_SDK_ALLOW", "session.create,turn.prompt,session.close")
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")

    def write(*names, **prompts):
        prompts = {name: f"Do {name}." for name in names} | prompts
        tables = [f'[[task]]\nname = "{n}"\nprompt = {json.dumps(p)}\n' for n, p in prompts.items()]
        (path := repo.parent / "tasks.toml").write_text("\n".join(tables))
        return path

    return write
