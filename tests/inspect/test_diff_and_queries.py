import pytest

from gjc_sdk import Diff
from tests.support.checks import refused, told

TWO_HUNKS = """\
diff --git a/a.sql b/a.sql
--- a/a.sql
+++ b/a.sql
@@ -1,2 +1 @@ heading
--- a comment
 kept
@@ -9 +8,3 @@
 @@ -1 +1 @@
+++ added
+more
"""


def test_the_recorded_diff_is_split_into_files(gjc, sim, repo):
    recorded = sim.add_session(repo, "after-turn").items("diff.list_files")

    diff = gjc.diff()

    assert [(f.path, f.text) for f in diff.files.require()] == [
        (i["path"], i["body"]) for i in recorded
    ]
    assert [len(file.hunks) for file in diff.files.value] == [1, 1]
    assert Diff.from_json(diff.to_json()) == diff


@pytest.mark.slow
def test_hunks_are_real_and_a_path_really_filters(gjc, session):
    files = {"a.sql": TWO_HUNKS, "logo.png": "Binary files differ\n", "big": "x" * 300_000}
    session.set("diff.list_files", [{"id": p, "path": p, "body": b} for p, b in files.items()])

    (file,) = gjc.diff(path="a.sql").files.require()

    spans = [(h.old_start, h.old_lines, h.new_start, h.new_lines) for h in file.hunks]
    assert (spans, file.added, file.removed) == ([(1, 2, 1, 1), (9, 1, 8, 3)], 2, 1)
    assert gjc.diff(path="logo.png").files.require()[0].hunks == ()


@pytest.mark.slow
def test_a_diff_of_several_pages_is_whole_or_its_last_file_is_unknown(sim, session, connect):
    session.set("diff.list_files", [{"id": p, "path": p, "body": "x" * 200_000} for p in "ab"])

    for transport in ("cli", "resident"):
        assert len(connect(transport=transport).diff().files.require()) == 2

    sim.crash("attach")
    assert told(connect().diff(path="b").files) == ("unknown", "partial")


@pytest.mark.slow
def test_an_object_that_arrives_in_slices_is_joined_or_called_partial(sim, session, connect):
    session.update("context.get", systemPrompt=["가" * 200_000])

    for transport in ("cli", "resident"):
        whole = connect(transport=transport).snapshot(system_prompt=True).context
        assert whole.system_prompt.require() == ("가" * 200_000,)

    sim.crash("attach")
    part = connect().snapshot().context

    assert told(part.window) == ("inferred", "partial", 1_000_000)
    assert told(part.streaming) == ("unknown", "partial")


def test_any_query_gives_a_labelled_raw_value_without_secrets(gjc, session):
    session.set("runtime.jobs.list", [{"id": 1, "apiKey": "hunter2"}])

    jobs = gjc.query(None, "runtime.jobs.list")

    assert (jobs.require()[0]["id"], jobs.source) == (1, "runtime.jobs.list")
    assert "hunter2" not in str(jobs.value)
    assert (
        gjc.query(None, "turn.result", {"kind": "prompt", "clientRef": "x"}).require()["status"]
        == "unknown"
    )
    assert gjc.query(None, "no.such").label == "unavailable"
    with refused("invalid_argument"):
        gjc.query(None, "--help")


def test_counts_and_cursors_are_not_secrets(sim, session, connect):
    result = {"usage": {"tokens": 5}, "checkpointToken": "cursor", "token": "hunter2"}
    sim.reply("session.checkpoint", {"ok": True, "result": result})

    value = connect(transport="resident").query(None, "session.checkpoint").require()

    assert value == result | {"token": "[redacted]"}
