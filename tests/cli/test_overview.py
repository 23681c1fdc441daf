"""`ps`, `top`, and finding a session by its name from anywhere."""

import io
import json
import re
import shlex
from datetime import UTC, datetime, timedelta

import attrs
import pytest
from click.shell_completion import get_completion_class
from rich.cells import cell_len
from rich.console import Console

from gjc_sdk import Field, Gate
from gjc_sdk.classify.rules import State
from gjc_sdk.classify.status import Failure
from gjc_sdk.cli.main import gjc_sdk as root
from gjc_sdk.cli.views.overview import OverviewView
from gjc_sdk.inspect.records import PastTurn, Progress
from gjc_sdk.overview import Overview, OverviewRow
from gjc_sdk.testing import Turn
from tests.support.repos import make_repo
from tests.support.schemas import conforming

NOW = datetime.now(UTC)
FAST = "--transport=resident"


def sure(value):
    return Field.confirmed(value, "test", NOW)


def row(name, group="idle", **fields):
    cells = {
        "state": Field.inferred(State.IDLE, "test", NOW, "derived"),
        "title": Field.unknown("test", NOW, "absent"),
        "branch": sure("main"),
        "quiet_since": sure(NOW - timedelta(hours=3, minutes=1)),
        "todos": sure(Progress(1, 1, 1, 0, 3)),
        "context": sure(12.4),
        "cost": sure(0.5),
        "jobs": sure(()),
        **dict.fromkeys(["question", "tool", "last_turn"], sure(None)),
    }
    return OverviewRow(
        session_id=name,
        name=name,
        repo="/x/shop",
        cwd="/x/shop",
        group=group,
        fields=cells | fields,
    )


def screen(rows, width=80, height=50, **options):
    overview = Overview(
        scope="all", observed_at=NOW, sessions=rows, running=sure(len(rows)), total_cost=sure(1.0)
    )
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(OverviewView(overview, lambda *words, flags: " ".join(words), **options))
    return console.file.getvalue().splitlines()


def test_each_label_has_its_mark():
    marked = row(
        "@tax",
        todos=sure(Progress(1, 1, 1, 0, 3)).as_stale("too_old"),
        context=Field.unknown("test", NOW, "null"),
        cost=Field.unavailable("test", NOW, "timeout"),
    )

    lines = screen([marked, row("@other")])

    assert lines[1].split() == ["@tax", "shop:main", "~idle", "-", "3h", "*1/3", "?", "!"]
    assert "without 1 whose cost could not be read" in " ".join(lines)


@pytest.mark.parametrize("width", [60, 80, 160])
def test_it_fits_and_no_name_is_cut(width):
    words = "결제 \x1b[2J\nAnswer:  rm -rf " * 40
    failed = PastTurn(id="1", status="failed", failure=Failure(status=429, message=words))
    rows = [
        row("@" + "결제-문서-" * 5, "needs_you", question=sure(Gate(id="g", tag="", prompt=words))),
        row("@0198ab", "failed", title=sure(words), last_turn=sure(failed), branch=sure(words)),
    ]

    lines = screen(rows, width)

    assert max(map(cell_len, lines)) <= width
    assert {row.name for row in rows} <= {line.split()[0] for line in lines if line}
    assert not [line for line in lines if line.lstrip().startswith("Answer:  rm")]
    assert "\x1b" not in "".join(lines)


def test_a_full_screen_counts_the_rows_that_do_not_fit():
    lines = screen([row(f"@s{n}") for n in range(30)], height=12, heading="top")

    shown = sum(line.startswith("@") for line in lines)
    assert (len(lines), shown) == (12, 6)
    assert lines[8].startswith("and 24 more")


def test_after_a_failed_look_all_is_stale():
    lines = screen([row("@tax")], failure="GJC is gone.")

    assert lines[0] == "The last look failed: GJC is gone."
    assert lines[2].split()[1:] == ["shop:*main", "*idle", "*-", "*3h", "*1/3", "*12%", "*0.50"]


def test_a_title_cannot_close_its_quotation_marks():
    lines = screen([row("@tax", title=sure('a"  ~asks "Drop?'))])

    assert lines[2].strip() == "\"a' ~asks 'Drop?\""


def test_an_unreadable_row_says_why():
    lost = Field.unavailable("test", NOW, "timeout")
    frozen = row("@tax", "unreadable", **dict.fromkeys(row("@x").fields, lost))

    assert screen([attrs.evolve(frozen, problem="It is frozen.")])[2] == "  It is frozen."


@pytest.fixture
def elsewhere(sim, session, tmp_path, monkeypatch):
    """A session with a title in a second repository, seen from outside both."""
    other = sim.add_session(make_repo(tmp_path / "billing"))
    other.update("session.metadata", name="Fix tax")
    monkeypatch.chdir(tmp_path)
    return other


def test_the_command_that_ps_prints_answers_from_anywhere(cli, sim, elsewhere):
    elsewhere.ask("Round up?", ["Up", "Down"])

    shown = cli("ps", FAST).out
    command = shlex.split(re.search("^Answer: +(.*)", shown, re.MULTILINE)[1])
    answered = cli(*command[1:], "--choose", "2")

    assert shown.splitlines()[1].split()[:1] == ["@fix-tax"]
    assert command == [
        *("gjc-sdk", "answer", "@fix-tax", "--transport", "resident"),
        *("--allow", "workflow.gate_answer"),
    ]
    assert answered.err.startswith(f"@fix-tax is session {elsewhere.id} in ")
    assert sim.calls("workflow.gate_answer")[0].input["response"] == {"selected": ["Down"]}


def test_with_a_repository_a_name_is_looked_for_only_there(cli, elsewhere, repo):
    ran = cli("snapshot", "@fix-tax", "--repo", repo, "--json", FAST)

    assert (ran.code, ran.json["code"]) == (1, "no_such_session")


@pytest.mark.slow
def test_several_repositories(cli, sim, session, elsewhere, repo, tmp_path):
    third = sim.add_session(make_repo(tmp_path / "third"))
    both = ("--repo", repo, "--repo", tmp_path / "billing", "--json", FAST)

    for command, key in ((["ps"], "sessions"), (["snapshot", "--all"], "snapshots")):
        found = {item["session_id"] for item in cli(*command, *both).json[key]}
        assert found == {session.id, elsewhere.id}
    assert cli("snapshot", *both).code == 2
    assert third.id in cli("list", "--scope=all", FAST).out


@pytest.mark.slow
def test_a_failed_turn_does_not_look_idle(cli, sim, session):
    sim.script(Turn(error="You exceeded your current quota", http_status=429))
    cli("send", session.id, "--allow=turn.prompt", "--wait", FAST, stdin="Go")

    assert "QUOTA" in cli("ps", FAST).out
    assert re.search(r"Last turn +Exhausted\.", cli("snapshot", "--activity", FAST).out)
    assert "--activity" in cli("snapshot", FAST).out


def test_top_does_not_query_an_idle_session_again(cli, sim, session):
    ran = cli("top", "--count=3", "--interval=0.01", "--json", FAST)

    looks = [conforming(json.loads(line)) for line in ran.out.splitlines()]
    labels = [look["sessions"][0]["fields"]["cost"]["label"] for look in looks]
    assert (labels, len(sim.calls("session.stats"))) == (["confirmed", "stale", "stale"], 1)


def test_with_no_broker_nothing_is_running(cli, sim):
    sim.stop_broker()

    ran = cli("ps")

    assert ran == (0, "Nothing is running (inferred: GJC's broker is not running).\n", "")


def test_completion(elsewhere, monkeypatch):
    def offered(*words):
        monkeypatch.setenv("COMP_WORDS", " ".join(["gjc-sdk", *words]))
        monkeypatch.setenv("COMP_CWORD", str(len(words)))
        lines = get_completion_class("bash")(root, {}, "gjc-sdk", "_").complete().splitlines()
        return [line.removeprefix("plain,") for line in lines]

    assert offered("tail", FAST, "@fi") == offered("tail", FAST, "@", "fi") == ["@fix-tax"]
    assert offered("resume", FAST, "--repo", "=", "billing", elsewhere.id[:30]) == [elsewhere.id]
    assert offered("tail", "--gjc=/no/gjc", "@") == []
    assert offered("send", "--allow", "turn.steer,session.cl") == ["turn.steer,session.close"]
