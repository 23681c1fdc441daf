"""Each setting has its effect on each command, from a flag, a variable and the file.

The `gjc` here only writes down how it was started, and then fails or hangs.
"""

import json
import shlex

import click
import pytest

from gjc_sdk.cli.config import KEYS
from gjc_sdk.cli.main import gjc_sdk as root
from gjc_sdk.hermes.record import RECORD
from gjc_sdk.operate.consent import MUTATION_CLASSES, OPERATIONS
from tests.support.repos import git

REACH_NO_GJC = {
    *("demo", "completion", "skills", "templates", "toolkit-mcp", "relay", "hermes uninstall"),
    *("outbox list", "outbox resend", "outbox discard"),
}
# These have no flag for what they have no use for, so Click refuses it.
TAKE_ONLY = {
    "selftest": {"gjc"},  # It makes its own agent directory, and tries each transport.
    "hermes install": {"gjc", "agent-dir", "transport"},  # Its server reads the file for the rest.
    "hermes check": {"timeout"},  # It checks what was installed.
}
# With no task they do not start GJC. They build their queue with the same code as `run`.
AFTER_RUN = {"stop", "report", "review", "revise", "merge", "clean"}

WORDS = {
    "answer": "s g --choose=yes",
    "approve-plan": "s g",
    "set-model": "s gajae-code/fast",
    "set-thinking": "s low",
    "query": "s usage.get",
    "top": "--count=1",
    "watch": "--once --state-dir=../state",
    "mcp": "--check",
    "tool": "snapshot --repo=.",
    "afk": "--worktree=../task/tree --runner=gjc",
    "run": "--name=a",
    "delegate attach": "turn-00000000-0000-4000-8000-000000000000",
}
# These try again after a failed call, for as long as their own --timeout lets them.
PATIENT = {"wait", "tail", "run", "afk", "delegate plan", "delegate execute", "delegate attach"}
FLOOD = "printf '%02000d\\n' 0"
STDIN = {"todos": "[]", "answer-ask": "{}"}


def commands(group=root, above=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield above + name, command


COMMANDS = dict(commands())
DRIVEN = [name for name in COMMANDS if name not in {*REACH_NO_GJC, *TAKE_ONLY, *AFTER_RUN}]
# Every command is given every setting in the file. A variable goes the file's way from the moment
# it is read, and the first test shows that each flag is the table's. So for those two, one command
# stands for all that hand their settings on with the same code.
STAND_INS = {
    "variable": ("list", "send"),
    "flag": ("list", "send", "ps", "doctor", "watch", "mcp", "delegate plan"),
}
CASES = [
    pytest.param(source, name, marks=[pytest.mark.slow] * (name in PATIENT or source != "file"))
    for source, names in {"file": DRIVEN, **STAND_INS}.items()
    for name in names
]


def options_of(name):
    return {option.opts[0].removeprefix("--"): option for option in COMMANDS[name].params}


def keys_of(name):
    """The keys whose flag the command takes from the table."""
    options = options_of(name)
    return {
        k for k in KEYS if k in options and options[k].type is KEYS[k].type and options[k].callback
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_that_reaches_gjc_takes_every_setting_that_says_how(name):
    if name in REACH_NO_GJC or name in TAKE_ONLY:
        assert keys_of(name) == TAKE_ONLY.get(name, set())
    else:
        own_way = {"transport"} if name.startswith("delegate") else set()
        others = set() if name == "run" else {"notify"}
        assert keys_of(name) - {"timeout"} == {*KEYS} - {"allow", "timeout", *own_way} - others


@pytest.fixture
def run(source, name, sim, cli, repo, tmp_path, monkeypatch):
    """Run the command with some settings. Give what it printed, and how it started `gjc`."""
    log, program = tmp_path / "starts", tmp_path / "my-gjc"
    file = tmp_path / "config" / "gjc-sdk" / "config.toml"
    file.parent.mkdir(mode=0o700, parents=True)
    file.touch(mode=0o600)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(file.parent.parent))
    monkeypatch.delenv("GJC_BIN")
    if name == "afk":
        git(repo, "worktree", "add", "-q", "-b", "task", tmp_path / "task" / "tree")
        (tmp_path / "task" / "handoff.md").write_text("Add a file.")
    required = [p for p in COMMANDS[name].params if isinstance(p, click.Argument) and p.required]
    words = [*name.split(), *WORDS.get(name, "s " * len(required)).split(), "--json"]

    def run(settings, then=f"{FLOOD}; exit 1", patience=None):
        patience = patience or ("5s" if name == "run" else "2s")  # A supervisor starts first.
        if name in ("wait", "tail"):  # A launcher that fails ends their tries.
            then = f'[ "$(wc -l <"$LOG")" -gt 2 ] && exit 127; {then}'
        program.write_text(
            '#!/bin/sh\n[ "$1" = --version ] && echo gjc/0.18.9 && exit\n'
            f'echo "$* dir=$GJC_CODING_AGENT_DIR auto=$GJC_SDK_BROKER_AUTOSTART;" >>{log}\n'
            f"LOG={shlex.quote(str(log))}; {then}\n"
        )
        program.chmod(0o755)
        log.write_text("")
        everything = ",".join((*OPERATIONS, *MUTATION_CLASSES))
        given = {"gjc": str(program), "allow": everything} | settings
        given = {key: value for key, value in given.items() if value is not None}
        flags, lines = [f"--timeout={patience}"] * (name in PATIENT), []
        with monkeypatch.context() as patch:
            for key, value in given.items():
                is_flag = key in keys_of(name) or (key == "allow" and is_writer(name))
                if source == "flag" and is_flag:
                    flags.append(f"--{key}" if value is True else f"--{key}={value}")
                elif source == "variable":
                    patch.setenv(KEYS[key].variable, str(value))
                else:
                    lines.append(f"{key} = {json.dumps(value)}")
            file.write_text("\n".join(lines))
            ran = cli(*words, *flags, stdin=STDIN.get(name, "Do it."))
        return ran.out + ran.err, log.read_text().splitlines()

    return run


def is_writer(name):
    return "ask" in options_of(name) and name != "mcp"


@pytest.mark.parametrize(("source", "name"), CASES)
def test_each_setting_has_its_effect(name, run, tmp_path):
    said, starts = run({"transport": "cli"})
    assert starts, said
    assert "reply_too_large" not in said
    assert not any(str(tmp_path) in start.partition(" dir=")[2] for start in starts)
    if not name.startswith(("delegate", "resume", "fork")):  # These always need the broker.
        assert any(start.endswith("auto=0;") for start in starts)
    if "transport" in keys_of(name):
        assert any(start.startswith("sdk session") for start in starts)

    said, starts = run({"transport": "resident", "agent-dir": str(tmp_path), "start-broker": True})
    assert starts or name == "lookup", said  # Which `resident` cannot do, and says so.
    assert all(start.endswith(f"dir={tmp_path} auto=;") for start in starts)
    assert any(start.startswith("mcp-serve") for start in starts) or "Only the cli" in said

    said, _ = run({"max-reply-bytes": 1000}, then=f"read -r _; {FLOOD}; exec sleep 5")
    assert "reply_too_large" in said or "(1,000)" in said

    if is_writer(name) and name != "delegate attach":
        assert "no_approver" in run({"allow": None})[0]


@pytest.mark.parametrize(("source", "name"), CASES)
def test_the_timeout_ends_a_read_that_hangs(name, run, sim):
    hang, timeout = "sleep 5; echo outlived >>$LOG", "200ms"
    if name in ("run", "afk"):  # They first make a session, which has a longer time of its own.
        hang = f"""case "$*" in *serve*) exit 1;; *metadata*) ;; *" query "*) {hang};; esac"""
        hang, timeout = f'{hang}; exec {sim.program} "$@"', "2s"

    _, starts = run({"timeout": timeout}, then=hang, patience="8s")

    assert "outlived" not in starts
    assert name not in ("run", "afk") or any(" query " in s and "metadata" not in s for s in starts)


def test_hermes_install_writes_the_standing_settings(cli, sim, tmp_path, monkeypatch):
    (home := tmp_path / "hermes").mkdir()
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")
    monkeypatch.setenv("GJC_SDK_AGENT_DIR", str(tmp_path))

    assert cli("hermes", "install", "--home", home).code == 0

    written = json.loads((home / RECORD).read_text())["reach"]
    assert (written["transport"], written["agent_dir"]) == ("resident", str(tmp_path))


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("watch --once --all --repo=.", "--repo"),
        ("watch --once --interval=1", "--interval"),
        ("mcp --check --ask-timeout=1m", "--ask-timeout"),
        ("snapshot --system-prompt", "--system-prompt"),
    ],
)
def test_a_flag_that_could_have_no_effect_is_refused(cli, sim, words, flag):
    ran = cli(*words.split())

    assert (ran.code, flag in ran.err, sim.calls()) == (2, True, [])
