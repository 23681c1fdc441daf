"""A task can be named in any script."""

import pytest

from gjc_sdk import UsageError
from gjc_sdk.tasks import TaskSpec


@pytest.mark.parametrize("name", ["हिंदी", "cafe\u0301", "แก้/ภาษี", "می\u200cخرم", "税" * 60])
def test_marks_and_joiners_are_part_of_a_word(name):
    assert TaskSpec(name, "Work.").name == name


@pytest.mark.parametrize("name", ["\u0301a", "a/\u200cb", "a\u202eb", "a\u200bb", "税" * 67])
def test_what_belongs_to_no_word_is_refused(name):
    with pytest.raises(UsageError, match="cannot be a task's name"):
        TaskSpec(name, "Work.")


def test_two_forms_of_one_name_clash(queue_of):
    with pytest.raises(UsageError, match="already that of task 1"):
        queue_of("Caf\xe9", "cafe\u0301")


@pytest.mark.slow
def test_such_a_task_runs_and_is_cleared_up(queue_of):
    queue = queue_of("हिंदी", "cafe\u0301")
    assert [task.changes.value.branch for task in queue.run().tasks] == ["हिंदी", "cafe\u0301"]
    cleaned = queue.clean(["हिंदी", "caf\xe9"])
    assert [task.cleanup.removes for task in cleaned.tasks] == [("worktree", "branch")] * 2
