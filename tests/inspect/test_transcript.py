import pytest

from gjc_sdk import Transcript
from tests.support.checks import refused, told

HUGE = '가재 "🦞"\\\r\n' * 20_000 + "end"
PAGES = [f"{n} " + "é" * 30_000 for n in range(12)]


def texts(transcript):
    return [entry.text for entry in transcript.entries.value]


def test_a_recorded_transcript_is_typed(gjc, sim, repo):
    session = sim.add_session(repo, "after-turn")

    transcript = gjc.transcript()

    entries = transcript.entries.require()
    assert [e.id for e in entries] == [item["id"] for item in session.items("transcript.list")]
    assert {"user", "assistant", "toolResult"} <= {entry.role for entry in entries}
    assert all(entry.at and entry.extra == {} for entry in entries)
    assert Transcript.from_json(transcript.to_json()) == transcript


@pytest.mark.slow
def test_several_pages_and_a_huge_entry_come_back_byte_for_byte(gjc, session):
    said = [*PAGES[:6], HUGE, *PAGES[6:], HUGE + "!"]
    ids = [session.say(text) for text in said]

    transcript = gjc.transcript()

    assert len(HUGE.encode()) > 319_000
    assert (transcript.entries.label, texts(transcript)) == ("confirmed", said)
    assert gjc.entry_text(None, ids[6]).require() == HUGE
    assert gjc.last_reply().require() == HUGE + "!"
    assert session.open_cursors == 0


def test_without_the_stream_a_long_transcript_is_called_partial(old_sim, repo, connect):
    session = old_sim.add_session(repo)
    ids = [session.say(text) for text in [*PAGES, HUGE]]
    old_sim.crash("attach", times=None)
    gjc = connect()

    transcript = gjc.transcript()

    assert (told(transcript.entries)[:2], transcript.entries.get()) == (
        ("inferred", "partial"),
        None,
    )
    assert texts(transcript) == PAGES[: len(texts(transcript))]
    assert told(gjc.transcript(after=ids[-2]).entries) == ("unknown", "partial")
    assert gjc.entry_text(None, ids[-1]).require() == HUGE
    assert told(gjc.last_reply())[:2] == ("inferred", "partial")


def test_a_cursor_that_repeats_ends_the_list_as_partial(sim, session, connect):
    page = {"items": [{"id": "a"}], "complete": False, "continuationCursor": "c", "revision": "1"}
    sim.reply("transcript.list", {"ok": True, "page": page}, times=None)

    entries = connect(transport="resident").transcript().entries

    assert (entries.reason, len(entries.value)) == ("partial", 1)
    ways = [call.transport for call in sim.calls("transcript.list")]
    assert ways == ["resident", "resident", "stream", "stream"]


def test_an_entry_that_cannot_be_fetched_is_never_passed_off_as_whole(gjc, sim, session):
    session.say("short")
    entry = session.say(HUGE)
    sim.fail("resource.body", "resource_gone", times=None)
    sim.fail("transcript.body", "cursor_expired", skip=1, times=None)

    assert told(gjc.transcript().entries)[:2] == ("inferred", "partial")
    assert told(gjc.entry_text(None, entry))[:2] == ("inferred", "partial")


@pytest.mark.slow
def test_following_drops_what_was_seen_and_reports_a_gap(gjc, session):
    session.say("one")
    first = gjc.transcript()
    session.say("two")
    session.restart()
    second = gjc.transcript(after=first.position)
    third = gjc.transcript(after=second.position)

    assert (texts(second), second.gap) == (["two"], False)
    assert (texts(third), third.position) == ([], second.position)

    session.set("transcript.list", [{"id": "new", "body": "summary"}] * 2)
    compacted = gjc.transcript(after=third.position)

    assert (texts(compacted), compacted.gap, compacted.position) == (["summary"], True, "new")


def test_a_failed_read_keeps_the_position(gjc, sim, session):
    sim.fail("transcript.list", "timeout")

    transcript = gjc.transcript(after="abc")

    assert (told(transcript.entries), transcript.position) == (("unavailable", "timeout"), "abc")


@pytest.mark.parametrize(("count", "reason"), [(2, "saved_file"), (205, "partial")])
def test_a_stopped_session_gives_the_end_of_its_saved_file(gjc, session, count, reason):
    for n in range(count):
        session.say(f"line {n}")
    session.kill()

    transcript = gjc.transcript(session.id)

    assert (transcript.entries.reason, texts(transcript)[-1]) == (reason, f"line {count - 1}")


def test_an_old_gjc_cannot_read_a_stopped_session(old_sim, repo, connect):
    (session := old_sim.add_session(repo)).kill()

    with refused("unsupported"):
        connect().transcript(session.id)


def test_an_empty_last_reply_is_not_confirmed_silence(gjc, session):
    assert told(gjc.last_reply()) == ("inferred", "from_transcript", None)
    session.say("Let me ask.")
    assert told(gjc.last_reply()) == ("confirmed", None, "Let me ask.")

    session.ask("Which?")
    reply = gjc.last_reply()

    assert told(reply) == ("inferred", "from_transcript", "Let me ask.")
    assert reply.source == "transcript.list"


def test_a_transcript_from_a_host_that_died_is_stale(gjc, sim, session):
    sim.kill_host("transcript.list", when="after")

    assert told(gjc.transcript().entries) == ("stale", "host_gone", ())
