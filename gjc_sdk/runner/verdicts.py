"""Whether a verdict on a task's work still holds."""

from __future__ import annotations

from typing import Any

from gjc_sdk.core import Field, Reason, StrPath
from gjc_sdk.git.commits import commit_of
from gjc_sdk.runner.results import RunResult


def verified_now(result: RunResult[Any], repo: StrPath) -> Field[bool]:
    """Give a result's `verified`, which is stale unless its branch is still at that commit."""
    if not result.verified.has_value:
        return result.verified
    if result.branch is None:
        tip = commit_of(str(result.cwd), "HEAD")
    else:
        tip = commit_of(repo, f"refs/heads/{result.branch}")
    is_there = tip == result.checks[-1].commit
    return result.verified if is_there else result.verified.as_stale(Reason.BRANCH_MOVED)
