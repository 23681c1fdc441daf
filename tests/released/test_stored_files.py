"""What users stored with a release opens whole.

The folder beside this file holds what that release wrote, for a user at /home/dev. Only the
generated secret was replaced, and most of the installed skills were left out. Never regenerate it.
"""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import gjc_sdk
from gjc_sdk import afk, coordinator, hermes, watch
from gjc_sdk.doctor import Diagnosis
from gjc_sdk.operate.waiting import Waited
from gjc_sdk.testing import Simulator
from gjc_sdk.webhook import Outbox, Verifier, load_settings
from tests.released.comparing import assert_whole, cut_to
from tests.support.schemas import conforming
from tests.webhook.receiver import SECRET, Receiver, as_toolkit, chat, send

STORED = Path(__file__).with_name("135c6ec")
SESSION = "5b0e7c1a-3d2f-4a68-9c41-7e8f2a6d1b03"
EVENT = json.loads((STORED / "documents/event.json").read_text())
DOCUMENTS = {
    "attempt": afk.Attempt,
    "cursor": coordinator.Cursor,
    "delegation": coordinator.Delegation,
    "diff": gjc_sdk.Diff,
    "doctor": Diagnosis,
    "event": watch.WatchEvent,
    "handle": gjc_sdk.Handle,
    "outcome": gjc_sdk.Outcome,
    "receipt": gjc_sdk.Receipt,
    "sessions": gjc_sdk.Sessions,
    "snapshot": gjc_sdk.Snapshot,
    "snapshots": gjc_sdk.Snapshots,
    "transcript": gjc_sdk.Transcript,
    "turn": coordinator.CoordinatorTurn,
    "turn-handle": coordinator.TurnHandle,
    "wait": Waited,
}
NAMED_FILES = [
    *STORED.rglob("ctx-*"),
    *STORED.glob("state/**/*.json"),
    *STORED.glob("hermes/gjc-sdk/**/*.json"),
    STORED / "replies.jsonl",
]


def watcher_file(repo):
    key = hashlib.sha256(f"{repo}/.git\0default".encode()).hexdigest()[:16]
    return f"watchers/{key}.json"


@pytest.fixture
def state(tmp_path):
    copy = shutil.copytree(STORED / "state", tmp_path / "state")
    (copy / "webhook.json").chmod(0o600)  # Git does not keep this mode.
    return copy


@pytest.fixture
def world(tmp_path, repo):
    """The stored simulator, with its session moved into the test's repository."""
    simulator = Simulator(tmp_path / "gjc")
    shutil.copytree(STORED / "simulator", tmp_path / "gjc", dirs_exist_ok=True)
    file = tmp_path / f"gjc/sessions/{SESSION}.json"
    file.write_text(file.read_text().replace("/home/dev/shop", str(repo)))
    return simulator


@pytest.mark.parametrize("path", sorted(NAMED_FILES), ids=lambda p: str(p.relative_to(STORED)))
def test_a_stored_document_fits_todays_schema(path):
    assert conforming(json.loads(path.read_text()))["version"] == 1


@pytest.mark.parametrize("path", sorted(STORED.glob("documents/*")), ids=lambda path: path.stem)
def test_a_document_is_read_without_loss(path):
    stored = json.loads(path.read_text())

    written_again = DOCUMENTS[path.stem].from_json(path.read_bytes()).to_dict()

    assert_whole(stored, conforming(written_again))


def test_the_settings_load(state):
    (state / "webhook.json").chmod(0o600)  # Git does not keep that.

    settings = load_settings(state / "webhook.json", environ={})

    assert (settings.url, settings.secret, settings.events, settings.rate_limit) == (
        "http://127.0.0.1:8644/webhooks/gjc",
        "an-example-secret",
        ("question_opened",),
        10,
    )


def test_the_outbox_keeps_what_was_refused_and_delivers_what_was_pending(state):
    with Outbox(state) as outbox:
        letters = [(letter.id, letter.state, letter.detail) for letter in outbox.letters()]
    with Receiver() as receiver:
        send([], receiver.settings(), state)

    assert letters == [("e2", "refused", "HTTP 400"), (EVENT["event_id"], "pending", "HTTP 503")]
    assert [json.loads(request.body) for request in receiver.requests] == [EVENT]


def test_a_handled_event_is_still_a_duplicate(state):
    with Verifier(SECRET, state) as verifier:
        for number, was_handled in ((7, True), (8, False)):
            with verifier.receive(*as_toolkit(chat(number))) as received:
                assert received.duplicate is was_handled


def test_a_context_is_fetched_whole(state):
    file = state / "contexts" / EVENT["context_id"]
    stored = json.loads(file.read_text())
    file.write_text(json.dumps(stored | {"expires_at": "2999-01-01T00:00:00Z"}))

    context = watch.ContextStore(state).fetch(EVENT["context_id"], max_age=1e12)

    assert cut_to(stored["snapshot"], context.snapshot.to_dict()) == stored["snapshot"]


def test_a_watcher_yields_the_unhandled_event_and_repeats_nothing(state, world, repo, connect):
    (state / watcher_file("/home/dev/shop")).rename(state / watcher_file(repo))

    events = list(connect(gjc=world.program).watch(state_dir=state, once=True))

    assert [cut_to(EVENT, event.to_dict()) for event in events] == [EVENT]


@pytest.mark.slow
def test_the_simulators_world_is_served(world, connect):
    gjc = connect(gjc=world.program)

    snap = gjc.snapshot(SESSION)

    assert snap.metadata.name.require() == "Totals"
    assert [gate.prompt for gate in snap.gates.pending.require()] == ["Round half up?"]
    assert gjc.status(gjc_sdk.Handle(SESSION, "totals-1")).reply.require() == "Totals are rounded."


def test_an_install_is_taken_back_by_its_record(tmp_path):
    home = shutil.copytree(STORED / "hermes", tmp_path / "hermes")
    record = home / "gjc-sdk/install.json"
    # The state directory is the one path outside the home that an uninstall changes.
    record.write_text(record.read_text().replace("/home/dev/.hermes", str(home)))

    hermes.uninstall(home=home)

    assert (home / "config.yaml").read_text() == "# My settings\nmodel: example/model\n"
    assert not list(home.glob("skills/*/SKILL.md"))
    assert not record.exists()
    assert not (home / "webhook_subscriptions.json").exists()
