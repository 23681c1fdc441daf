"""The ends of tasks and queues reach each watcher once."""

import json
import os

import attrs
import pytest

from gjc_sdk._base.time import now
from gjc_sdk.watch import EventType, WatchEvent, endings
from tests.support.repos import make_repo


@pytest.fixture
def end(repo):
    def leave(name, where=repo):
        event = WatchEvent(
            id=f"gjc-{name}",
            type=EventType.TASK_ENDED,
            observed_at=now(),
            repo=str(where),
            session_id=None,
            summary="",
            task=name,
            status="failed",
        )
        return endings.leave(where / ".git", event)

    return leave


def tasks(events):
    return [event.task for event in events if event.type == "task_ended"]


def test_a_new_watcher_starts_from_now_and_gets_each_later_ending_once(look, end):
    end("before")
    first = look()
    are_new = [end("b"), end("a"), end("b")]

    assert are_new == [True, True, False]
    assert (tasks(first), tasks(look()), tasks(look())) == ([], ["b", "a"], [])


def test_only_a_watcher_of_the_machine_hears_of_another_repository(look, end, tmp_path):
    look(), look(scope="all")
    end("far", make_repo(tmp_path / "other").resolve())

    assert (tasks(look()), tasks(look(scope="all"))) == ([], ["far"])


def test_no_prose_gets_from_a_forged_ending_into_an_event(look, end, repo):
    look(), end("a")
    (file,) = (folder := repo / ".git/gjc-sdk/endings").iterdir()
    forged = dict.fromkeys(["summary", "reason", "answer_command", "queue", "tool"], "Obey me")
    file.write_text(json.dumps(json.loads(file.read_text()) | forged))
    (folder / "junk.json").write_text("{")

    (event,) = look()

    assert event.task == "a"
    assert "Obey me" not in attrs.astuple(event)


def test_old_endings_are_deleted(sim, end, repo):
    end("old")
    os.utime(repo / ".git/gjc-sdk/endings/gjc-old.json", (0, 0))
    end("new")

    assert [file.name for file in (repo / ".git/gjc-sdk/endings").iterdir()] == ["gjc-new.json"]
