"""GJC calls its stream's frames internal. When they change, only live text may be lost."""

import math
import sys

import pytest

from gjc_sdk import AllowList
from gjc_sdk.live.updates import Updates
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.testing import Turn
from gjc_sdk.transport import stream
from tests.support.checks import refused
from tests.support.versions import CURRENT, NEWEST, versions

# Stands before GJC, and rewrites a word in what its relay hears (`<`) or says (`>`).
LAUNCHER = """\
#!{python} -IS
import os, subprocess, sys, threading
argv, (side, old, new) = [{gjc!r}, *sys.argv[1:]], {change!r}
if argv[1:3] != ["sdk", "serve"]:
    os.execv(argv[0], argv)
relay = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def copy(source, sink, is_changed):
    for line in source:
        sink.write(line.replace(old.encode(), new.encode()) if is_changed else line)
        sink.flush()
    sink.close()
heard = open(0, "rb"), relay.stdin, side == "<"
threading.Thread(target=copy, args=heard, daemon=True).start()
copy(relay.stdout, sys.stdout.buffer, side == ">")
os._exit(relay.wait())
"""

IGNORES_QUERIES = ("<", "query_request", "nonsense")
CHANGES = {
    "greeting": (">", '"hello"', '"welcome"'),
    "requests": IGNORES_QUERIES,
    "replies": (">", '"page"', '"data"'),
    "events": (">", '"payload"', '"body"'),
    "ends": (">", "agent_end", "run_over"),
    "prompts": ("<", 'turn.prompt"', 'turn.gone"'),
}


@pytest.fixture
def behind(sim, connect, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PROBE_SECONDS", 1.0)

    def behind(change):
        launcher = tmp_path / "launcher"
        script = LAUNCHER.format(python=sys.executable, gjc=str(sim.program), change=change)
        launcher.write_text(script, encoding="utf-8")
        launcher.chmod(0o755)
        return connect(gjc=launcher, transport="resident", approver=AllowList(*OPERATIONS))

    return behind


@pytest.mark.slow
@versions(NEWEST)
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_turn_is_followed_and_a_cap_is_kept(behind, sim, session, change):
    gjc = behind(change)
    sim.script(Turn("Ported.", run=["true"]), Turn(seconds=math.inf, run=["true"], cost=5.0))

    updates = list(gjc.stream(session.id, "Go"))
    capped = gjc.run("Go on", session=session.id, max_cost=1e-6)

    assert "".join(update.text or "" for update in updates) == "Ported."
    assert [update.tool for update in updates if update.tool] == ["bash", "bash"]
    assert (updates[-1].outcome.status, updates[-1].outcome.text) == ("succeeded", "Ported.")
    assert (capped.status, capped.stopped.require()) == ("over_budget", True)
    assert len(session.applied("turn.prompt")) == 2


@versions(CURRENT)
def test_a_cap_that_needs_the_stream_is_refused(behind, session):
    with refused("unsupported"):
        behind(CHANGES["replies"]).run("Go", session=session.id, max_cost=1.0)

    assert session.applied("turn.prompt") == []


def test_a_message_whose_end_was_dropped_is_a_gap():
    def event(kind, role, text):
        message = {"role": role, "content": [{"type": "text", "text": text}]}
        return {"type": kind, "message": message, "assistantMessageEvent": {"type": "text_delta"}}

    updates = Updates()
    updates.hear(event("message_update", "assistant", "A very long"), with_text=True)
    updates.hear(event("message_end", "user", "A reminder."), with_text=True)
    updates.hear(event("message_end", "assistant", "Noted."), with_text=True)

    told = [(update.kind, update.text) for update in iter(updates.take, None)]
    assert told == [("text", "A very long"), ("gap", None), ("text", "\n\nNoted.")]
    assert updates.lacks_message
