"""After any operations in a worktree and a default `clean`, all content can still be had."""

import itertools
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.repos import git

# Each may write $W, a word that is new every time. One that fails leaves its own mess.
WORK = "echo $W > f$N; git add f$N; git commit -qm Work"
TIDY = [
    WORK,
    "git add -A; git commit -qm All",
    "echo $W > f$N; git add f$N; git commit -q --amend -m Again",
    f"{WORK}; git reset -q --hard HEAD~",
    f"git checkout -q --detach; {WORK}; git checkout -q $TASK",
    f"git checkout -q -b side-$W; {WORK}; git checkout -q $TASK; git branch -qD side-$W",
    "echo $W >> README.md; git stash -q",
    "git checkout -qf $TASK; git clean -qffdx",
    "mkdir -p .gjc/state/sdk; touch .gjc/state/sdk/a .DS_Store",
    'rm -rf "$PWD"',
]
MESSY = [
    "echo $W > f$N",
    "echo $W > f$N.db",
    "echo $W > f$N; git add f$N; rm f$N",
    "mkdir -p .gjc/plans; echo $W > .gjc/plans/a",
    "mkdir -p .gjc/_session-1/specs; echo $W > .gjc/_session-1/specs/a",
    "mkdir -p __pycache__; echo $W > __pycache__/notes.pyc",
    "mkdir -p .gjc/state; echo $W > .gjc/state/notes",
    "mkdir -p env.db/lib; touch env.db/pyvenv.cfg; echo $W > env.db/lib/mine.py",
    "mkdir -p lib; touch pyvenv.cfg; git add pyvenv.cfg; git commit -qm V; echo $W > lib/a.db",
    "git update-index --assume-unchanged README.md; echo $W >> README.md",
    "git update-index --skip-worktree README.md; echo $W >> README.md",
    "printf 'code\\n%s\\n' $W > f$N.nb; git add f$N.nb; git commit -qm Notebook",
    f"git checkout -q --detach; {WORK}",
    f"{WORK}; git update-ref refs/worktree/w$N HEAD; git reset -q --hard HEAD~",
    f"{WORK}; echo $W-2 >> README.md; git rebase --autostash -x false HEAD~",
    "git init -q web; echo $W > web/a; git -C web add a; "
    "git -C web -c user.name=a -c user.email=a@b commit -qm A; git add web; git commit -qm Web",
]
STEPS = st.tuples(st.sampled_from(TIDY * 3 + MESSY), st.integers(0, 1))


def words_in(text):
    return set(re.findall(r"word-\d+(?:-2)?", text))


def to_be_had(repo, tree, *logs):
    """Return the words in the worktree's files and index, and in every commit that has a name."""
    files = (path for path in tree.rglob("*") if path.is_file() and ".git" not in path.parts)
    texts = [path.read_text() for path in files]
    texts.append(git(repo, "log", "--all", *logs, "--patch", "--diff-merges=first-parent"))
    for git_dir in repo.glob(f".git/worktrees/{tree.name}"):
        at = f"--git-dir={git_dir}"
        texts += [git(repo, at, "diff", "--cached"), git(repo, at, "log", "--all", "-p")]
        texts += [git(repo, at, "log", "--walk-reflogs", "--patch")]
        texts += [git(repo, "show", f.read_text().strip()) for f in git_dir.glob("*/autostash")]
    return words_in("\n".join(texts) + git(repo, "stash", "list", "--patch"))


@pytest.mark.slow
def test_all_content_can_still_be_had(repo, queue_of):
    (repo / ".git/info/exclude").write_text("/.worktrees/\n*.db\n")
    (repo / ".git/info/attributes").write_text("*.nb filter=strip\n")
    git(repo, "config", "filter.strip.clean", "head -1")
    numbers, fates, earlier = itertools.count(), [], set()

    @settings(max_examples=30)
    @given(st.lists(STEPS, min_size=1, max_size=5))
    @example([(step, 0) for step in TIDY[:-1]])
    def check(steps):
        name = f"task{next(numbers)}"
        with queue_of(name) as queue:
            tree = Path(queue.run().tasks[0].cwd)
            for command, slot in steps:
                script = (
                    f"cd {tree} || exit; TASK={name} N={slot} W=word-{next(numbers)}; {command}"
                )
                subprocess.run(["sh", "-c", script], capture_output=True, check=False)
            before = to_be_had(repo, tree, "--reflog")
            cleanup = queue.clean().tasks[0].cleanup
        # A reflog expires, so it is no place for what a removed worktree held.
        assert before - earlier <= to_be_had(repo, tree, *["--reflog"] * (not cleanup.worktree))
        assert not cleanup.failed
        assert cleanup.worktree or {command for command, _ in steps} & set(MESSY)
        earlier.update(before)
        fates.append(cleanup.worktree)

    check()
    assert min(fates.count(True), fates.count(False)) >= 5
