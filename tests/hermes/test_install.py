"""An install adds only ours, can be repeated, and can be taken back."""

import codecs
import shutil
from pathlib import Path

import pytest

from gjc_sdk import hermes
from gjc_sdk.testing import Simulator
from tests.hermes.homes import LIVED_IN, config, edit, files, save
from tests.support.checks import refused
from tests.support.repos import make_repo
from tests.support.versions import DIALECTS, OLDEST, versions

SKILL = "skills/gjc-sdk-discover/SKILL.md"


@pytest.mark.slow
def test_into_an_empty_home_and_out_again(home, sim, repo, cli):
    assert cli("hermes", "install").code == 0

    assert config(home) == {"plugins": {"enabled": ["gjc-sdk"]}}
    assert [path.name for path in home.glob("skills/*")] == ["gjc-sdk-discover"]
    assert not [name for name, text in files(home).items() if text.startswith(b"#!")]
    assert cli("hermes", "install", "--json").json["files"] == []
    assert cli("hermes", "check", "--json").json["findings"] == []

    assert cli("hermes", "uninstall").code == 0
    assert files(home) == {}
    assert cli("hermes", "check").code == 1


@versions(*DIALECTS)
@pytest.mark.slow
def test_what_is_installed_with_no_flag_works(home, sim, session, cli):
    assert cli("hermes", "install").code == 0
    assert cli("hermes", "check", "--json").json["findings"] == []


@pytest.mark.parametrize(
    ("flag", "code"),
    [("--transport=cli", "gjc_too_old"), (f"--gjc={shutil.which('false')}", "gjc_incompatible")],
    ids=["no cli", "no GJC"],
)
@versions(OLDEST)
def test_a_server_that_cannot_work_is_not_installed(home, cli, flag, code):
    ran = cli("hermes", "install", flag, "--json")
    assert (ran.code, ran.json["code"], home.exists()) == (1, code, False)


@pytest.mark.slow
def test_an_installed_transport_stays_while_it_can_work(home, repo, tmp_path):
    hermes.install([repo], transport="cli")
    assert not hermes.install([repo]).files

    old = Simulator(tmp_path / "old", version=OLDEST)
    assert "now use auto" in str(hermes.install([repo], gjc=old.program).notes)
    assert hermes.check().findings == ()


@pytest.mark.slow
def test_a_quiet_machine_is_in_order(home, sim, cli):
    sim.stop_broker()
    assert cli("hermes", "install").code == 0
    assert cli("hermes", "check", "--json").json["findings"] == []


@pytest.mark.parametrize(
    "saved",
    [
        LIVED_IN.encode(),
        codecs.BOM_UTF8 + LIVED_IN.replace("\n", "\r\n").encode(),
        LIVED_IN.rstrip().encode(),
        f"---\n{LIVED_IN}".encode(),
        b"mcp_servers: {notes: {command: x}}  # flow\n",
        b"mcp_discovery_timeout: 2  # mine\n",
        b"base: &base {command: x}\nmcp_servers:\n  notes: *base\n",
        b"motd: |\n  mcp_servers:\n    text\n",
        b"plugins:\n  enabled: [mine]  # Mine.\n",
        b"# Only a comment.\n",
    ],
)
def test_a_file_as_people_save_it_comes_back_byte_for_byte(home, repo, saved):
    save(home, saved)
    before = config(home) or {}

    hermes.install([repo], coordinator=hermes.CoordinatorOptions())

    after, written = config(home), (home / "config.yaml").read_bytes()
    assert "gjc_coordinator" in after["mcp_servers"]
    assert "gjc-sdk" in after["plugins"]["enabled"]
    assert before.get("mcp_servers", {}).items() <= after["mcp_servers"].items()
    assert list(after)[: len(before)] == list(before)
    assert written.count(b"#") == saved.count(b"#")
    assert written.count(b"\r\n") == (written.count(b"\n") if b"\r" in saved else 0)
    hermes.uninstall()
    assert files(home) == {"config.yaml": saved}


def test_a_dry_run_shows_the_diff_and_none_of_the_users_keys(home, cli):
    save(home, LIVED_IN)
    ran = cli("hermes", "install", "--dry-run")
    assert (ran.code, files(home)) == (0, {"config.yaml": LIVED_IN.encode()})
    assert "+plugins:" in ran.out
    assert "hunter2" not in ran.out


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("key: hunter2\n\tbad: 1\n", "invalid_config"),
        ("- a list\n", "invalid_config"),
    ],
)
def test_what_is_not_ours_is_refused_and_with_force_backed_up(home, repo, text, code):
    save(home, text)
    with refused(code) as caught:
        hermes.install([repo])
    assert "config.yaml" in caught.value.message
    assert "hunter2" not in caught.value.message
    assert files(home) == {"config.yaml": text.encode()}

    backup = Path(hermes.install([repo], force=True).backup)

    assert list(files(backup).values()) == [text.encode()]


def test_an_edited_skill_is_neither_replaced_nor_removed_unasked(home, repo):
    hermes.install([repo])
    edit(home / SKILL, "only reads", "is mine now")
    (home / SKILL).with_name("mine.md").write_text("Mine.")
    before = files(home)

    for act in (hermes.install, hermes.uninstall):
        assert files(home) == before
        with refused("conflict") as caught:
            act()
        assert "SKILL.md was edited" in caught.value.message
    assert "Hermes has lost its tools all the same" in caught.value.message

    backup = Path(hermes.uninstall(force=True).backup)
    assert not backup.is_relative_to(home / "skills")
    assert list(files(backup).values()) == [before[SKILL]]
    assert files(home / "skills") == {"gjc-sdk-discover/mine.md": b"Mine."}


def test_a_skill_saved_with_other_line_ends_is_not_edited(home, repo):
    hermes.install([repo])
    (home / SKILL).write_bytes((home / SKILL).read_bytes().replace(b"\n", b"\r\n"))
    assert hermes.install().files == ()


def test_a_second_skill_of_our_name_is_refused(home, repo):
    (home / "skills/old").mkdir(parents=True)
    (home / "skills/old/SKILL.md").write_text("---\nname: gjc-sdk-discover\n---\n")
    with refused("conflict"):
        hermes.install([repo])


def test_a_write_that_fails_changes_nothing(home, repo):
    save(home, LIVED_IN)
    (home / "gjc-sdk").write_text("In the way of the last write.")
    before = files(home)
    with refused("unwritable_file"):
        hermes.install([repo])
    assert files(home) == before


def test_the_active_profile_beats_the_named_home(home, repo, tmp_path, monkeypatch):
    root = tmp_path / "elsewhere"
    (root / "profiles/work").mkdir(parents=True)
    (root / "active_profile").write_text("work\r\n")
    monkeypatch.setenv("HERMES_HOME", str(root))

    def target(**options):
        return Path(hermes.install([repo], dry_run=True, **options).directory)

    assert (target(), target(profile="default")) == (root / "profiles/work", root)
    with refused("no_such_profile"):
        target(profile="../..")


@pytest.mark.slow
def test_a_check_names_what_has_broken_since(home, sim, repo):
    hermes.install([repo])
    (home / SKILL).unlink()
    edit(home / "config.yaml", "gjc-sdk", "another")
    sim.program.unlink()

    report = hermes.check()

    assert (report.ok, bool(report)) == (False, False)
    assert hermes.Report.from_json(report.to_json()) == report
    assert [f.code for f in report.findings] == [
        "skill_missing",
        "gjc_missing",
        "plugin_disabled",
    ]


def test_the_working_directory_counts_only_at_the_first_install(home, repo, tmp_path, monkeypatch):
    other = make_repo(tmp_path / "other")

    def notes_from(directory):
        monkeypatch.chdir(directory)
        notes = hermes.install().notes
        assert f"Hermes may read the sessions of {repo}." in notes
        return [note for note in notes if "was not added" in note]

    with refused("invalid_repo"):
        notes_from(tmp_path)
    assert notes_from(repo) == notes_from(repo) == notes_from(tmp_path) == []
    assert notes_from(other) == [f"{other} was not added. Name every repository with --repo."]


@pytest.mark.parametrize(
    "text",
    [
        "mcp_servers: {db: {command: x, env: {DB: hunter2}}}\n",
        "mcp_servers:\n  gjc-sdk: {command: hunter2, args: [hunter2], env: {PATH: hunter2}}\n",
        "mcp_discovery_timeout: 1  # hunter2\n",
        "platforms: {webhook: {extra: {host: hunter2}}}\nplatform_toolsets: {webhook: [hunter2]}\n",
        "plugins: {enabled: [hunter2]}\ncontext: {engine: hunter2}\n",
        "db: hunter2\n\tbad: 1\n",
    ],
)
@pytest.mark.slow
def test_no_value_of_the_users_is_printed(home, cli, port, text):
    save(home, text)
    (home / SKILL).parent.mkdir(parents=True)
    (home / SKILL).write_text("hunter2")
    route = ("--unattended", "--deliver=log", f"--port={port}")

    runs = [cli("hermes", "install", *route, "--force", "--json")]
    (home / "config.yaml").write_text(text)
    runs.append(cli("hermes", "check", "--json"))
    runs.append(cli("hermes", "install", "--force", "--json"))
    runs.append(cli("hermes", "uninstall", "--json"))

    assert [ran.code for ran in runs] == [0, 1, 0, 0]
    assert "hunter2" not in "".join(ran.out + ran.err for ran in runs)
