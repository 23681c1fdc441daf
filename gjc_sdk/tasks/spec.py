"""What a task is, and the checks on it. They hold for a file, a flag and Python alike."""

from __future__ import annotations

import graphlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import attrs

from gjc_sdk._base.names import folded, marks_as_letters
from gjc_sdk._base.text import excerpt
from gjc_sdk.core import check_size, prompt_input, repository
from gjc_sdk.errors import UsageError
from gjc_sdk.git.branches import is_branch_name
from gjc_sdk.runner import plan

DEFAULT_DEADLINE = 3600.0
NEEDED = ("session.create", "turn.prompt", "session.close")
"""The operations for which a task needs consent."""

# It names files too. A letter of most Asian scripts takes three bytes.
_MAX_NAME_BYTES = 200
_NAME = re.compile(r"(?!HEAD$|.*\.\.|.*\.lock(/|$)|.*\.(/|$))\w[\w.+-]*(/\w[\w.+-]*)*")


def _path_text(path: str | os.PathLike[str] | None) -> str | None:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


@attrs.frozen
class TaskSpec:
    """One task to run.

    Attributes:
        name: Identifies the task in its repository. It also names its worktree and its new branch.
        prompt: What the agent is to do.
        repo: The repository. By default the queue's.
        model: The model, as `provider/model`. By default GJC's own.
        thinking: The model's thinking level.
        max_cost: Stop the task once it has cost this much.
        subagents: Whether the agent may start subagents, whose cost no cap can count. By default
            only without a cap, on the task or on the whole run.
        deadline: Stop the task after this many seconds of work. By default an hour.
        worktree: With `False`, the task works in the repository's own checkout.
        branch: The branch to work on in place of that. Only this may name one that exists.
        base: The commit that its new branch starts from. By default the one that `repo` is at.
            It is fixed when the task is first queued.
        after: The names of tasks that must succeed first. It starts from their work.
        copy: Patterns of ignored files to bring from `repo` into the worktree.
        setup: A shell command that makes the worktree ready, before the agent gets its prompt.
        check: A shell command that must exit with 0 on the committed work.
        check_timeout: The seconds that one run of it may take. By default half an hour.
        attempts: How many tries the agent has to pass the check. By default three.
        protect: Patterns of files that fail the check if they are changed or deleted.
    """

    name: str
    prompt: str = attrs.field(repr=False)
    repo: str | None = attrs.field(default=None, kw_only=True, converter=_path_text)
    model: str | None = attrs.field(default=None, kw_only=True)
    thinking: str | None = attrs.field(default=None, kw_only=True)
    max_cost: float | None = attrs.field(default=None, kw_only=True)
    subagents: bool | None = attrs.field(default=None, kw_only=True)
    deadline: float | None = attrs.field(default=None, kw_only=True)
    worktree: bool = attrs.field(default=True, kw_only=True)
    branch: str | None = attrs.field(default=None, kw_only=True)
    base: str | None = attrs.field(default=None, kw_only=True)
    after: Sequence[str] = attrs.field(default=(), kw_only=True, converter=plan.as_tuple)
    copy: Sequence[str] = attrs.field(default=(), kw_only=True, converter=plan.as_tuple)
    setup: str | None = attrs.field(default=None, kw_only=True)
    check: str | None = attrs.field(default=None, kw_only=True)
    check_timeout: float | None = attrs.field(default=None, kw_only=True)
    attempts: int | None = attrs.field(default=None, kw_only=True)
    protect: Sequence[str] = attrs.field(default=(), kw_only=True, converter=plan.as_tuple)

    def __attrs_post_init__(self) -> None:
        for key, value in attrs.asdict(self).items():
            if value is not None or key in ("name", "prompt", "worktree"):
                check(key, value)
        for key in ("branch", "base", "after"):
            if getattr(self, key) and not self.worktree:
                raise _bad(f"{key} needs a worktree, so it cannot go with worktree = false.")
        if self.attempts is not None and self.check is None:
            raise _bad("attempts needs a check.")
        plan_of(self)


def plan_of(spec: TaskSpec) -> plan.Plan:
    return plan.Plan(**{key: getattr(spec, key) for key in plan.KEYS})


def branch_name(spec: TaskSpec) -> str | None:
    """Return the name of a task's branch and worktree, or `None` if it gets none."""
    return (spec.branch or spec.name) if spec.worktree else None


def check(key: str, value: object) -> None:
    """Refuse a value that this key of a task cannot have."""
    if key in ("max_cost", "deadline", "check_timeout"):
        check_amount(key, value)
    elif key == "subagents":
        if not isinstance(value, bool):
            raise _bad("subagents must be true or false, without quotes.")
    elif key in plan.KEYS:
        plan.check_key(key, value)
    elif key == "after":
        plan.check_list(key, value)
    elif key == "worktree":
        if not isinstance(value, bool):
            raise _bad("worktree must be true or false. The task's name names its worktree.")
    elif not isinstance(value, str) or not value.strip():
        raise _bad(f"{key} must be text in quotes, and not empty.")
    elif key == "prompt":
        check_size("turn.prompt", prompt_input(value, ()))
    elif key == "branch" and not is_branch_name(value):
        raise _bad(f"'{excerpt(value, 40)}' cannot name a Git branch.")
    elif key == "name" and not _is_name(value):
        raise _bad(
            f"'{excerpt(value, 40)}' cannot be a task's name, which is also a Git branch. Use "
            f"letters, digits, - and _, with no spaces, in at most {_MAX_NAME_BYTES} bytes."
        )


def _is_name(text: str) -> bool:
    is_short = len(text.encode(errors="replace")) <= _MAX_NAME_BYTES
    return is_short and _NAME.fullmatch(marks_as_letters(text)) is not None


def check_amount(name: str, value: object) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and 0 < value < 2**53):  # type: ignore[operator]
        hint = " without quotes" * isinstance(value, str)
        raise _bad(f"{name} must be a positive number{hint}, and is {excerpt(repr(value), 40)}.")


def git_directory(path: str | os.PathLike[str]) -> Path:
    """Resolve a directory that a task may have as its repository."""
    place = repository(path)
    if not place.in_git:
        raise UsageError("invalid_repo", f"{excerpt(str(place.path))} is in no Git repository.")
    return place.path


def first_clash(names: Iterable[str]) -> tuple[int, str] | None:
    """Find the first name that an earlier one rules out. Returns its index, and why."""
    # Where file names ignore case and Unicode form, as on macOS, so do those of branches.
    whole: dict[str, int] = {}
    folders: dict[str, tuple[int]] = {}
    for index, name in enumerate(names):
        parts = folded(name).split("/")
        *above, key = ("/".join(parts[: n + 1]) for n in range(len(parts)))
        if key in whole:
            return index, f"The name '{name}' is already that of task {whole[key] + 1}."
        if others := [*(whole[p] for p in above if p in whole), *folders.get(key, ())]:
            return index, f"Git cannot have a branch '{name}' beside that of task {others[0] + 1}."
        whole[key] = index
        folders |= dict.fromkeys(above, (index,))
    return None


def first_bad_order(specs: Sequence[TaskSpec]) -> tuple[int, str] | None:
    """Find a task whose `after` cannot be met. Returns its index, and why."""
    graph = {spec.name: spec.after for spec in specs}
    repos = {spec.name: spec.repo for spec in specs}
    for index, spec in enumerate(specs):
        if unknown := [name for name in spec.after if name not in graph]:
            return index, f"'{spec.name}' is after '{excerpt(unknown[0], 40)}', which is no task."
        if apart := [name for name in spec.after if not _share(spec.repo, repos[name])]:
            return index, f"'{spec.name}' is after '{apart[0]}', which is in another repository."
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        circle = excerpt(" after ".join(cycle))
        return list(graph).index(cycle[0]), f"These tasks wait for each other: {circle}."
    return None


def _share(repo: str | None, other: str | None) -> bool:
    if repo is None or other is None or repo == other:
        return True
    return repository(repo).common_dir == repository(other).common_dir


def _bad(message: str) -> UsageError:
    return UsageError("invalid_argument", message)
