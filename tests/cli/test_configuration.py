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
    monkeypatch.setenv("GJC_SDK_TIMEOUT", "30")

    found = settings(cli)

    assert list(found) == list(KEYS)
    assert found["transport"] == ("resident", f"{file}, line 2")
    assert found["agent-dir"][0] == str(file.parent / "agent")
    assert (found["timeout"], found["allow"]) == ((30, "GJC_SDK_TIMEOUT"), ([], "default"))
    assert settings(cli, "--timeout=40")["timeout"] == (40, "--timeout")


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
        ('transport = "fast"', "one of auto, cli, resident"),
        ('allow = ["bash.execute"]', "'bash.execute' cannot be allowed"),
        ("allow = true", "a list of names"),
        ("timeout = 0", "more than 0"),
        ("Gjc = 'b'", "gjc is set twice"),
        ("transport = cli", "not TOML"),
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


@pytest.mark.parametrize("how", ["group", "world", "directory", "repository"])
def test_a_file_that_others_can_write_grants_no_consent(cli, sim, session, repo, file, how):
    file.write_text('allow = ["session.rename"]')
    if how == "repository":
        file.symlink_to(file.rename(repo / "config.toml"))
    elif how == "directory":
        file.parent.chmod(0o777)
    else:
        file.chmod(0o620 if how == "group" else 0o602)

    ran = cli("rename", session.id, "Tax", "--json")

    assert (ran.code, ran.json["code"], sim.calls("session.rename")) == (1, "no_approver", [])
    assert "is ignored, because" in ran.err


def test_a_file_that_others_can_write_chooses_no_program(cli, sim, file, monkeypatch):
    file.write_text('gjc = "/nonexistent/theirs"\nagent-dir = "theirs"\ntransport = "cli"')
    file.chmod(0o602)
    monkeypatch.delenv("GJC_BIN")
    monkeypatch.setenv("PATH", str(sim.program.parent), prepend=":")

    ran = cli("list")

    (call,) = sim.calls("session.list")
    assert (ran.code, "theirs" in str(call.argv)) == (0, False)
    assert sorted(line.split()[1] for line in ran.err.splitlines()) == ["`agent-dir`", "`gjc`"]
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


def test_no_option_keeps_only_its_last_value(cli):
    found = list(single_valued(root))

    assert len(found) > 150
    for words, flag in found:
        ran = cli(*words, flag, "1", f"{flag}=2")
        assert (ran.code, f"{flag} takes one value" in ran.err) == (2, True), (words, flag)
    assert "not both" in cli("run", "--wait-for-answers", "--no-wait-for-answers").err
