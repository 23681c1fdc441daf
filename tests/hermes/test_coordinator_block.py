"""The Coordinator's block is GJC's own, and what the operator tuned in it stays."""

import pytest

from gjc_sdk import hermes
from gjc_sdk.hermes import CoordinatorOptions, coordinator
from tests.hermes.homes import change, config, edit, found_in_settings
from tests.support.checks import refused


def block(home):
    return config(home)["mcp_servers"]["gjc_coordinator"]


def test_the_signature_follows_gjcs_rule():
    options = CoordinatorOptions(mutations="sessions,questions")
    made = coordinator.block(options, ["/srv/app"], ["gjc"], None, None, [])

    assert made["env"][coordinator.SIGNATURE] == (
        "eb4b11100f10aa06e68d2742fd7fa500252d3ab108cfdfcc1b91d0f7d92bddfb"
    )
    assert coordinator.signature(made, legacy=True) == (
        "4a6d389f5e86964503b26fd2d301dbb93ac44dc5bc1ba1b62200fef4684fa5a4"
    )


def test_it_is_read_only_unless_classes_are_named_and_leaves_gjcs_instructions(home, cli):
    theirs = home / "skills/autonomous-ai-agents/gajae-code/SKILL.md"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("GJC's own.")

    cli("hermes", "install", "--coordinator", "--mutation", "all")
    assert block(home)["env"][coordinator.MUTATIONS] == "sessions,questions,reports"
    cli("hermes", "install", "--coordinator")
    assert coordinator.MUTATIONS not in block(home)["env"]

    ours = (home / "skills/gjc-sdk-coordinator/SKILL.md").read_text()
    assert "`mcp__gjc_coordinator__gjc_delegate_execute`" in ours
    assert "{{" not in ours
    assert coordinator.is_signed(block(home))
    assert theirs.read_text() == "GJC's own."


def test_a_block_that_would_start_without_the_plugin_is_open(home, repo):
    hermes.install([repo], coordinator=CoordinatorOptions())
    assert found_in_settings(home) == set()
    change(home, "mcp_servers.gjc_coordinator.args", ["mcp-serve", "coordinator"])
    assert found_in_settings(home) == {"open guard_missing"}


def test_a_reinstall_keeps_what_was_tuned_unless_it_is_passed(home, repo):
    hermes.install([repo], coordinator=CoordinatorOptions(timeout=77, connect_timeout=11))
    edit(home / "config.yaml", "timeout: 77", "timeout: 900")
    edit(home / "config.yaml", "gjc --worktree", "gjc --worktree mine")

    def tuned(**options):
        hermes.install(coordinator=CoordinatorOptions(**options))
        found = block(home)
        assert coordinator.is_signed(found)
        return found["timeout"], found["connect_timeout"], found["env"][coordinator.SESSION_COMMAND]

    assert tuned() == (900, 11, "gjc --worktree mine")
    assert tuned(timeout=5, session_command="gjc") == (5, 11, "gjc")
    edit(home / "config.yaml", "timeout: 11", "timeout: 3601")
    assert tuned() == (5, 60, "gjc")


@pytest.mark.parametrize(
    "options",
    [
        {"timeout": 0},
        {"connect_timeout": 3601},
        {"mutations": "everything"},
        {"session_command": "gjc; sh"},
        {"server_key": "gjc_sdk"},
    ],
)
def test_bad_options_are_refused(options):
    with refused("invalid_argument"):
        CoordinatorOptions(**options)
