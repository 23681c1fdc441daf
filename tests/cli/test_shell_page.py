"""The manual's pages on the shell and its settings, held against the command."""

import shlex

import pytest

from gjc_sdk.cli.config import KEYS, read_settings
from tests.support.docs import ROOT, blocks

PAGE, SETTINGS = "docs/shell.md", "docs/settings.md"


@pytest.mark.slow
def test_its_commands_succeed(cli, session, tmp_path, monkeypatch):
    session.update("session.metadata", name="Fix tax")
    monkeypatch.setenv("GJC_SDK_TRANSPORT", "resident")
    monkeypatch.chdir(tmp_path)

    for line in "".join(blocks(PAGE, "sh")).splitlines():
        if " answer " in line:
            session.ask("Round up?")
        *echo, command = map(shlex.split, line.split(" | "))
        ran = cli(*command[1:], stdin=echo[0][1] if echo else "")
        assert ran.code == 0, f"{line}\n{ran}"


def test_its_settings_are_the_real_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "gjc-sdk").mkdir(mode=0o700)
    (tmp_path / "gjc-sdk" / "config.toml").write_text(*blocks(SETTINGS, "toml"))
    text = (ROOT / SETTINGS).read_text(encoding="utf-8")

    assert read_settings().standing["timeout"].value == 30
    assert [key for key in KEYS if f"| `{key}` | `{KEYS[key].variable}` |" not in text] == []
