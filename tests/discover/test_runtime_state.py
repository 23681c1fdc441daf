"""GJC's runtime state never gets into a commit, and the user's work under `.gjc/` can."""

from gjc_sdk.discover.runtime_state import EXCEPTIONS, PATTERNS, is_runtime_state
from tests.support.repos import git

STATE = [
    ".gjc/state/sdk/one.json",
    ".gjc/state/sdk/snapshots/plans/page",
    ".gjc/_session-one/.session-activity.json",
    ".gjc/_session-one/runtime/runtime-state.json",
    ".gjc/_session-one/state/plans/gate.json",
    ".gjc/_session-one/plans-of-a-later-version/cache",
    "packages/web app/.gjc/state/sdk/two.json",
    "packages/web app/.gjc/_session-two/token-logs/log.jsonl",
]
WORK = [
    ".gjc/config.yml",
    ".gjc/skills/state/SKILL.md",
    ".gjc/statement.md",
    ".gjc/_session-notes.md",
    ".gjc/_session-one/plans/ralplan/plan.md",
    ".gjc/_session-one/specs/state/spec.md",
    ".gjc/_session-one/ultragoal/goals.json",
    "packages/web app/.gjc/_session-two/plans/plan.md",
    "my.gjc/state/a",
    "state/a",
]


def write(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("x\n")


def addable(root):
    return set(git(root, "ls-files", "--others", "--exclude-standard").splitlines())


def test_git_and_we_mean_the_same_files(repo):
    write(repo, STATE + WORK)
    (repo / ".git/info/exclude").write_text("\n".join(PATTERNS + EXCEPTIONS))

    assert addable(repo) == set(WORK)
    assert [name for name in STATE + WORK if is_runtime_state(name)] == STATE


def test_a_folder_is_state_only_if_all_in_it_is():
    folders = [".gjc/", ".gjc/state/", ".gjc/_session-a/", ".gjc/_session-a/plans/"]
    assert list(filter(is_runtime_state, folders)) == [".gjc/state/"]
