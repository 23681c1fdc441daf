import pytest

from gjc_sdk import CommandError, Evidence
from tests.support.checks import refused, work


@pytest.mark.slow
def test_help_is_walked_whole_or_by_section_with_one_revision(sim, connect):
    gjc = connect()

    whole = gjc.help("sdk session inspect")
    revisions = {call.argv[call.argv.index("--help-revision") + 1] for call in sim.calls()[1:]}
    options = gjc.help("sdk session inspect", section="options")

    assert len(revisions) == 1
    assert (whole[0].section, whole[-1].section) == ("overview", "recovery")
    assert options == tuple(entry for entry in whole if entry.section == "options")
    assert "--json" in [entry.value["name"] for entry in options]


def test_one_section_tells_whether_a_flag_exists(sim, connect):
    gjc = connect()

    assert gjc.has_flag("sdk session list", "--scope")
    assert not gjc.has_flag("sdk session list", "--limit")
    assert len(sim.calls()) == 2


@pytest.mark.parametrize("command", ["daemon restart", "sdk session --confirm", ""])
def test_help_is_only_for_sdk_commands(sim, connect, command):
    with refused("invalid_argument"):
        connect().help(command)


REVISION = "a" * 64
READ = ["sdk", "session", "list", "--help", "--help-revision", REVISION, "--json"]


@pytest.mark.parametrize(
    "argv",
    [
        ["sdk", "session", "close", "s1", "--help", "--help-revision", REVISION, "--json"],
        [word for word in READ if word != "--help"],
        [*READ, "--confirm"],
        [word.replace("a" * 64, "b" * 64) for word in READ],
    ],
)
def test_a_next_page_that_is_not_that_help_is_never_run(sim, connect, argv):
    page = {"schema": "gjc.command-help", "ok": True, "revision": REVISION, "entries": []}
    sim.reply("help", page | {"next": {"executable": "gjc", "argv": argv}})

    with refused("protocol_error"):
        connect().help("sdk session list")

    assert len(sim.calls()) == 1


@pytest.fixture
def overflowing(sim, connect):
    sim.fail("session.list", "timeout", certainty="unknown", references=130)
    with pytest.raises(CommandError) as caught:
        connect().sessions()
    assert not caught.value.complete
    return caught.value


def test_retained_evidence_is_fetched_with_our_own_gjc(connect, overflowing):
    overflowing.continuation["executable"] = "/bin/false"

    evidence = connect().evidence(overflowing)

    assert (len(evidence.references), evidence.complete, evidence.warning) == (130, True, None)


@pytest.mark.parametrize("how", ["expired", "corrupt", "another command"])
def test_lost_evidence_leaves_the_failure_standing(sim, connect, overflowing, how):
    if how == "another command":
        overflowing.continuation["argv"] = ["sdk", "session", "close", "s1", "--json"]
    else:
        sim.spoil_evidence(how)

    evidence = connect().evidence(overflowing)

    assert (evidence.references, evidence.complete) == (overflowing.references, False)
    assert "(timeout) and its certainty (unknown) stand. Do not replay" in evidence.warning
    assert {call.name for call in work(sim)} <= {"session.list", "evidence"}


def test_nothing_is_fetched_that_a_failure_did_not_advertise(sim, connect):
    sim.fail("session.list", references=2)
    with pytest.raises(CommandError) as caught:
        connect().sessions()

    assert connect().evidence(caught.value) == Evidence(caught.value.references, complete=True)
    assert len(work(sim)) == 1
