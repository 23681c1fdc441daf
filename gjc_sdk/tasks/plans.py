"""A task's set-up and check as it began with them, kept where agents do not work.

They can edit both the tasks file and the task's record in the repository, so this copy decides.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import attrs

from gjc_sdk._base.files import make_private, storing
from gjc_sdk._base.records import Document
from gjc_sdk.errors import GjcError
from gjc_sdk.runner.plan import Plan
from gjc_sdk.storage.saved import SavedFile
from gjc_sdk.tasks.spec import TaskSpec, plan_of
from gjc_sdk.watch.memory import default_state_dir

NOT_QUEUED = "not_queued"


@attrs.frozen(kw_only=True)
class KeptPlan(Document):
    """The keys that a task began with, for making its worktree ready and checking its work."""

    schema: ClassVar[str] = "gjc-sdk.task-plan"

    plan: Plan


def commands_of(spec: TaskSpec) -> tuple[object, ...]:
    """What is run for a task, and what that is given to read."""
    return spec.setup, spec.check, spec.copy


def keep_plan(folder: Path, spec: TaskSpec) -> None:
    """Keep the plan of the task in this folder. Without a state directory it runs all the same."""
    drop_plan(folder)
    with suppress(GjcError), storing((file := _file(folder)).path):
        make_private(file.path.parent)
        file.save(KeptPlan(plan=plan_of(spec)))


def drop_plan(folder: Path) -> None:
    with suppress(GjcError, OSError):
        _file(folder).path.unlink()


def kept_plan(folder: Path) -> Plan | None:
    with suppress(GjcError, OSError):
        if (kept := _file(folder).load()) is not None:
            return kept.plan
    return None


def _file(folder: Path) -> SavedFile[KeptPlan]:
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
    return SavedFile(default_state_dir() / "plans" / f"{name}.json", KeptPlan.from_dict)
