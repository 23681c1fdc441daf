"""What the server would call only `unavailable` is refused here, with its cause."""

import pytest

from gjc_sdk import AllowList, UsageError
from gjc_sdk.coordinator import RefusalError
from tests.support.checks import refused
from tests.support.repos import git
from tests.support.versions import DIALECTS, versions


@pytest.mark.parametrize(
    ("settings", "name", "code", "who_acts"),
    [
        ({}, "two words", "invalid_worktree_name", "caller"),
        ({}, "--force", "invalid_worktree_name", "caller"),
        ({"require_worktree": True}, None, "worktree_required", "caller"),
        ({"session_command": "gjc"}, "totals", "worktree_not_enabled", "operator"),
        (
            {"session_command": "gjc", "require_worktree": True},
            "totals",
            "worktree_required_without_worktree_mode",
            "operator",
        ),
        ({"mutations": "reports"}, None, "mutation_class_disabled", "operator"),
        ({"roots": "/nonexistent"}, None, "workdir_outside_allowed_roots", "operator"),
    ],
)
def test_a_start_is_refused_before_it_is_sent(sim, coordinate, settings, name, code, who_acts):
    with refused(code, RefusalError) as caught:
        coordinate(**settings).start_session(worktree=name)
    assert (caught.value.who_acts, caught.value.certainty) == (who_acts, "not-applied")
    assert sim.calls("start_session") == []


def test_a_branch_of_the_user_is_not_delegated_to(sim, repo, coordinate):
    git(repo, "branch", "release")
    with pytest.raises(UsageError, match="exists already") as caught:
        coordinate().delegate("Go.", worktree="release")
    assert (caught.value.certainty, sim.calls("delegate_execute")) == ("not-applied", [])


def test_a_worktree_in_use_is_not_started_again(sim, coordinate):
    gjc = coordinate()
    gjc.start_session(worktree="totals")
    with refused("worktree_in_use", RefusalError) as caught:
        gjc.delegate("Go.", worktree="totals")
    assert (caught.value.who_acts, len(sim.calls("delegate_execute"))) == ("caller", 1)


@pytest.mark.parametrize(
    ("approver", "code"),
    [(None, "no_approver"), (AllowList("reports"), "not_approved"), (str, "not_approved")],
)
def test_a_class_that_is_on_still_needs_consent(sim, coordinate, repo, approver, code):
    gjc = coordinate(approver, mutations="all")
    with refused(code):
        gjc.start_session()
    with refused(code):
        gjc.call("gjc_coordinator_start_session", {"cwd": str(repo)})
    with refused("invalid_argument"):
        gjc.call("start_session", {"cwd": str(repo), "allow_mutation": True})
    assert sim.sessions() == []


def test_files_outside_the_roots_are_refused(sim, coordinate, repo, tmp_path):
    (repo / "link").symlink_to(tmp_path)
    gjc = coordinate()
    for path in ("../secret", "link/secret", tmp_path / "shop-other"):
        with refused("artifact_outside_allowed_roots"):
            gjc.artifact(path)
    with refused("artifact_state_root_denied"):
        gjc.artifact(".gjc/state/coordinator-mcp/ledger")
    assert sim.calls() == []


def test_a_root_that_gjc_would_split_is_refused(coordinate):
    with refused("invalid_argument"):
        coordinate(roots="/srv/a,b")


@pytest.mark.slow
def test_the_operators_session_command_is_kept(sim, coordinate, repo, monkeypatch):
    monkeypatch.setenv("GJC_COORDINATOR_MCP_SESSION_COMMAND", "gjc")
    assert coordinate().run("Go.").worktree is None
    assert sim.sessions()[0].cwd == repo


@pytest.mark.slow
def test_namespaces_do_not_see_each_other(sim, coordinate):
    handle = coordinate(profile="one").delegate("Go.")
    with refused("unknown_turn"):
        coordinate(profile="two").status(handle)
    assert coordinate(profile="one").status(handle).status == "succeeded"


START_FAILURES = [
    "worktree_preparation_timeout",
    "dependency_preparation_timeout",
    "readiness_timeout",
    "startup_admission_timeout",
    "incarnation_unavailable",
    "broker_request_unavailable",
]


@pytest.mark.parametrize("code", START_FAILURES)
def test_a_failure_to_start_is_definite(sim, coordinate, code):
    sim.fail("delegate_execute", code, times=None)
    with refused(code, RefusalError) as caught:
        coordinate().run("Go.")
    assert (caught.value.certainty, len(sim.calls("delegate_execute"))) == ("not-applied", 1)


def test_a_failure_to_start_is_definite_after_a_lost_reply_too(sim, coordinate):
    sim.crash("start_session")
    sim.fail("start_session", "readiness_timeout")
    with refused("readiness_timeout", RefusalError) as caught:
        coordinate().start_session()
    assert caught.value.certainty == "not-applied"


def test_the_same_code_on_a_prompt_proves_nothing(sim, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    sim.fail("send_prompt", "broker_request_unavailable")
    with refused("outcome_unknown"):
        gjc.send(session, "Go.")


@pytest.mark.parametrize(
    ("reply", "key", "value", "words"),
    [
        (
            {"error": {"code": "spawn_failed", "message": "No host.", "diagnostic": "no_model"}},
            "diagnostic",
            "no_model",
            "No host. GJC's diagnostic: no_model",
        ),
        (
            {"reason": "unknown_model_profile", "available_profiles": ["eco", "pro"]},
            "available_profiles",
            ["eco", "pro"],
            "The profiles are eco, pro",
        ),
    ],
)
def test_a_refusal_keeps_its_cause(sim, coordinate, reply, key, value, words):
    sim.reply("delegate_execute", {"ok": False, **reply})
    with pytest.raises(RefusalError, match=words) as caught:
        coordinate().run("Go.")
    assert caught.value.details[key] == value


def test_a_model_is_refused_where_it_would_be_ignored(old_sim, cli):
    ran = cli("delegate", "execute", "--model", "a/b", "--allow", "sessions", "--json", stdin="Go.")
    assert (ran.code, ran.json["code"], ran.json["certainty"]) == (1, "unsupported", "not-applied")
    assert old_sim.sessions() == []


def test_a_model_is_passed_on_where_it_counts(sim, coordinate):
    coordinate().delegate("Go.", model="scripted/other")
    assert sim.calls("delegate_execute")[0].input["model"] == "scripted/other"


def test_a_text_that_the_session_would_drop_is_refused_unsent(either, coordinate):
    gjc = coordinate()
    session = gjc.start_session()
    # The task fits by itself, but not within the lines that GJC wraps it in.
    for write in (lambda: gjc.send(session, "é" * 150_000), lambda: gjc.run("x" * 261_500)):
        with refused("input_too_large") as caught:
            write()
        assert caught.value.certainty == "not-applied"
    assert either.calls("send_prompt") == either.calls("delegate_execute") == []


@versions(*DIALECTS)
def test_the_brokers_failure_to_start_comes_through(sim, coordinate):
    sim.fail_start("readiness_timeout")
    with refused("readiness_timeout", RefusalError) as caught:
        coordinate().run("Go.")
    assert caught.value.certainty == "not-applied"
