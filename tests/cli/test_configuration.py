import grp
import os
import pwd

import click
import pytest

from gjc_sdk.cli import options
from gjc_sdk.cli.config import KEYS
from gjc_sdk.cli.main import gjc_sdk as root
from gjc_sdk.cli.output import Output


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    path = tmp_path / "config" / "gjc-sdk" / "config.toml"
    path.parent.parent.mkdir(mode=0o700)
    path.parent.mkdir(mode=0o700)
    path.touch(mode=0o600)
    return path


def settings(cli, *flags):
    found = cli("doctor", *flags, "--json").json["settings"]
    return {setting["key"]: (setting["value"], setting["origin"]) for setting in found}


def test_a_flag_beats_a_variable_which_beats_the_file(cli, sim, file, monkeypatch):
    file.write_text('# Mine\ntransport = "resident"\ntimeout = 20\nagent-dir = "agent"\n')
    (file.parent / "agent").mkdir()
    monkeypatch.setenv("GJC_SDK_TIMEOUT", "0.5m")

    found = settings(cli)

    assert list(found) == list(KEYS)
    assert found["transport"] == ("resident", f"{file}, line 2")
    assert found["agent-dir"][0] == str(file.parent / "agent")
    assert (found["timeout"], found["allow"]) == ((30, "GJC_SDK_TIMEOUT"), ([], "default"))
    assert settings(cli, "--timeout=40s")["timeout"] == (40, "--timeout")


def test_the_file_names_the_program_the_transport_and_the_consent(
    cli, sim, session, file, monkeypatch
):
    monkeypatch.delenv("GJC_BIN")
    file.write_text(f'gjc = "{sim.program}"\ntransport = "resident"\nallow = ["session.rename"]')

    assert cli("rename", session.id, "Tax").code == 0
    assert sim.calls("session.rename")[0].transport == "resident"
    assert cli("rename", session.id, "Tax", "--allow=turn.steer").code == 1


@pytest.mark.parametrize(
    "saved",
    [
        b'\xef\xbb\xbfTransport = " Resident"\r\nstart_broker = "yes"\r\n',
        'transport = "resident"\rstart-broker = true # so\r'.encode("utf-16"),
    ],
)
def test_the_file_is_read_as_people_save_it(cli, sim, file, saved):
    file.write_bytes(saved)

    found = settings(cli)

    assert (found["transport"][0], found["start-broker"][0]) == ("resident", True)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('transprot = "cli"', "'transprot' is not a setting"),
        ("[defaults]", "'defaults' is not a setting"),
        ('transport = "fast"', "one of 'auto', 'cli', 'resident'"),
        ('allow = ["bash.execute"]', "'bash.execute' cannot be allowed"),
        ("allow = true", "'true' cannot be allowed"),
        ("timeout = 0", "a positive number"),
        ("max-reply-bytes = 1.5", "not a valid integer"),
        ("start-broker = 'maybe'", "not a valid boolean"),
        ("agent-dir = 5", "text in quotes"),
        ("agent-dir = 'mistyped'", "is not a directory"),
        ("agent-dir = '$NOT_SET/agent'", "NOT_SET is not set"),
        ("transport = cli", "not valid TOML"),
    ],
)
def test_a_mistake_is_refused_with_its_place(cli, sim, file, line, cause):
    file.write_text(f'gjc = "a"\n{line}\n')

    ran = cli("list", "--json")

    assert (ran.code, ran.json["code"], sim.calls()) == (2, "invalid_config", [])
    assert all(part in ran.json["message"] for part in (str(file), "line 2", cause))


def test_a_bad_variable_is_named(cli, file, monkeypatch):
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "fast")

    assert "GJC_SDK_TRANSPORT: transport has a bad value" in cli("list").err


def test_a_key_that_is_spelt_in_two_ways_is_refused(cli, file):
    file.write_text("start-broker = true\nStart_Broker = false")

    assert "spelt in two ways" in cli("list").err


@pytest.mark.parametrize("home", ["~", "$HOME", "${HOME}"])
def test_a_path_may_start_with_the_home_directory(cli, sim, file, monkeypatch, home):
    monkeypatch.setenv("HOME", str(sim.program.parent))
    monkeypatch.delenv("GJC_BIN")
    file.write_text(f'gjc = "{home}/{sim.program.name}"\nagent-dir = "{home}"')

    assert cli("list").code == 0
    assert f"--agent-dir={sim.program.parent}" in sim.calls("session.list")[0].argv


@pytest.fixture
def group_of_file(file, monkeypatch):
    """Say what the system knows of the file's group. A test cannot make real users."""

    def describe(name, members=(), primary_of=("me",)):
        gid = file.stat().st_gid
        users = [
            pwd.struct_passwd((user, "x", os.geteuid(), gid, "", "/", "")) for user in primary_of
        ]
        monkeypatch.setattr(pwd, "getpwuid", lambda _: users[0])
        monkeypatch.setattr(pwd, "getpwall", lambda: users)
        monkeypatch.setattr(grp, "getgrgid", lambda _: grp.struct_group((name, "x", gid, members)))

    return describe


def test_a_file_that_only_the_users_own_group_can_write_is_obeyed(
    cli, sim, session, file, group_of_file
):
    file.write_text('allow = ["session.rename"]')
    file.chmod(0o664)
    file.parent.chmod(0o775)
    group_of_file("me")

    assert (cli("rename", session.id, "Tax").code, len(sim.calls("session.rename"))) == (0, 1)


@pytest.mark.parametrize("line", ['allow = ["session.rename"]', 'gjc = "gjc"', 'agent-dir = "."'])
@pytest.mark.parametrize("how", ["staff", "member", "primary", "world", "directory", "repository"])
def test_a_file_that_others_can_write_is_refused(
    cli, sim, session, repo, file, group_of_file, how, line
):
    file.write_text(line)
    if how == "repository":
        file.symlink_to(file.rename(repo / "config.toml"))
    elif how == "directory":
        file.parent.chmod(0o777)
    else:
        file.chmod(0o602 if how == "world" else 0o620)
    group_of_file(
        "staff" if how == "staff" else "me",
        members=["other"] * (how == "member"),
        primary_of=["me", *["other"] * (how == "primary")],
    )

    ran = cli("rename", session.id, "Tax", "--allow=session.rename", "--json")

    assert (ran.code, ran.json["code"], sim.calls()) == (2, "invalid_config", [])
    assert "cannot be trusted" in ran.json["message"]


def test_a_file_that_needs_no_trust_may_lie_in_a_repository(cli, sim, repo, file):
    file.write_text('transport = "cli"')
    file.symlink_to(file.rename(repo / "config.toml"))

    assert settings(cli)["transport"][0] == "cli"


@pytest.mark.parametrize(("name", "allowed"), [("send", True), ("mcp", False), ("hermes", False)])
def test_what_serves_an_agent_takes_consent_only_from_its_flags(file, monkeypatch, name, allowed):
    file.write_text('allow = ["turn.prompt"]')
    monkeypatch.setenv("GJC_SDK_ALLOW", "turn.prompt")
    group = click.Group(
        commands=[click.command(name)(options.with_consent(lambda approver: approver))]
    )

    approver = group.main([name], standalone_mode=False, obj=Output(as_json=False))

    assert (approver is not None) == allowed


def test_doctor_runs_outside_git(cli, sim, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    ran = cli("doctor")

    assert (ran.code, str(file) in ran.out) == (0, True)


def single_valued(group, words=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from single_valued(command, (*words, name))
        for option in command.params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                yield [*words, name], option.opts[0]


@pytest.mark.slow
def test_no_option_keeps_only_its_last_value(cli):
    found = list(single_valued(root))

    assert len(found) > 150
    for words, flag in found:
        ran = cli(*words, flag, "1", f"{flag}=2")
        assert (ran.code, f"{flag} takes one value" in ran.err) == (2, True), (words, flag)
    assert "not both" in cli("run", "--wait-for-answers", "--no-wait-for-answers").err
