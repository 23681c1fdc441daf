"""The account of a worktree lists all that only it holds, and nothing else."""

import asyncio
import os
import shutil
import subprocess
import sys

import attrs
import pytest

from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.repository import repository
from gjc_sdk.errors import GjcError
from gjc_sdk.git.account import git_dir_of, take_account
from gjc_sdk.git.changes import read_changes
from tests.support.repos import add_worktree, git

COMMIT = "git add -A; git commit -qm Work"
NESTED = "git init -q web; git -C web -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
SITE = "lib/python3/site-packages"
VENV = (
    f"put {{0}}/pyvenv.cfg {{0}}/bin/python {{0}}/{SITE}/a.py {{0}}/{SITE}/a.dist-info/RECORD; "
    f"echo a.py,sha256=THoD8smmY6Bnju-Ck_dgmmCckqazvMsuVWMB-LKQx_I,5 "
    f"> {{0}}/{SITE}/a.dist-info/RECORD"
)
NPM = (
    f"put package.json; {COMMIT}; put node_modules/a/package.json node_modules/a/index.js "
    "node_modules/.package-lock.json; find node_modules -exec touch -t 200101010000 {} +"
)
CARGO = "put target/CACHEDIR.TAG target/debug/deps/my_app-1f target/debug/my-app"
STORE = (
    "git config filter.store.clean 'cat > ../store; echo pointer'; "
    "git config filter.store.smudge 'cat ../store'; echo 'big filter=store' > .gitattributes; "
    f"put big; {COMMIT}"
)


@pytest.fixture
def tree(repo):
    with (repo / ".git/info/exclude").open("a") as file:
        file.write("*.db\n.venv/\ndata/\nnode_modules/\n.ruff_cache/\ntarget/\n")
    return add_worktree(repo, "job")


def sh(cwd, command):
    put = 'put() { for f; do mkdir -p "$(dirname "$f")"; echo work > "$f"; done; }'
    subprocess.run(["sh", "-ec", f"{put}; {command}"], cwd=cwd, check=True, capture_output=True)


def account(repo, tree):
    place = repository(repo)
    taken = asyncio.run(take_account(place, tree, git_dir_of(place, tree), Deadline(60)))
    return {kind: items for kind, items in attrs.asdict(taken).items() if items}


def uncommitted(tree):
    return asyncio.run(read_changes(tree, Deadline(60))).value.uncommitted


@pytest.mark.parametrize(
    "command",
    [
        f"put a 'b c' 한글; ln -s ./nowhere/ link; {COMMIT}; mkdir empty; mkfifo pipe",
        "put .gjc/state/sdk/a.json .gjc/_session-1/state/a .DS_Store",
        f"put a.py; {COMMIT}; {sys.executable} -m compileall a.py",
        f"{sys.executable} -m venv --without-pip .venv",
        CARGO,
        "mkdir ../shop/node_modules; ln -s ../shop/node_modules node_modules",
        f"{NPM}; put .ruff_cache/CACHEDIR.TAG .ruff_cache/0.9.1/123",
        VENV.format(".venv"),
        "put ../shop/node_modules/a; ln -s a ../shop/node_modules/b; cp -RP ../shop/node_modules .",
        f"echo '*.bat eol=crlf' > .gitattributes; printf 'a\\r\\n' > a.bat; {COMMIT}",
        STORE,
        f"put docs/a src/b; {COMMIT}; git sparse-checkout set src",
    ],
)
def test_what_is_committed_or_disposable_is_not_listed(repo, tree, command):
    sh(tree, command)
    assert (account(repo, tree), uncommitted(tree)) == ({}, ())


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("put .gjc/skills/a.md", ".gjc/skills/a.md"),
        ("put .gjc/_session-1/plans/a.md", ".gjc/_session-1/plans/a.md"),
        ("put __pycache__/notes.txt", "__pycache__/notes.txt"),
        ("put __pycache__/notes.pyc", "__pycache__/notes.pyc"),
        ("put only.pyc", "only.pyc"),
        ("ln -s /elsewhere node_modules", "node_modules"),
        ("put a; git add a; rm a", "a"),
        ("git update-index --skip-worktree README.md; put README.md", "README.md"),
        ("git update-index --assume-unchanged README.md; put README.md", "README.md"),
        (f"{NESTED}; {COMMIT}", "web/"),
    ],
)
def test_the_report_and_the_account_agree_on_uncommitted_work(repo, tree, command, path):
    sh(tree, command)
    assert (account(repo, tree)["uncommitted"], uncommitted(tree)) == ([path], (path,))


@pytest.mark.parametrize(
    ("command", "kind", "item"),
    [
        ("put pyvenv.cfg; git add .; git commit -qm a; put a.db", "ignored", "a.db"),
        (VENV.format("data") + "; put data/rows.csv", "ignored", "data/rows.csv"),
        ("put data/CACHEDIR.TAG data/rows.csv", "ignored", "data/rows.csv"),
        ("put a.db; echo other > ../shop/a.db", "ignored", "a.db"),
        ('put a.db; ln -s "$PWD/a.db" ../shop', "ignored", "a.db"),
        ('put data/a; ln -s "$PWD/data" ../shop', "ignored", "data/a"),
        ("put node_modules/mine.js", "ignored", "node_modules/mine.js"),
        (f"put node_modules/mine/a.js; {NPM}", "ignored", "node_modules/mine/a.js"),
        (f"{NPM}; put node_modules/a/index.js", "ignored", "node_modules/a/index.js"),
        (VENV.format(".venv") + "; put .venv/bin/mine", "ignored", ".venv/bin/mine"),
        (VENV.format("data") + f"; echo fix > data/{SITE}/a.py", "ignored", f"data/{SITE}/a.py"),
        (f"{CARGO} target/results.csv", "ignored", "target/results.csv"),
        ("put .ruff_cache/CACHEDIR.TAG .ruff_cache/notes", "ignored", ".ruff_cache/notes"),
        ("put .gjc/state/notes.md", "uncommitted", ".gjc/state/notes.md"),
        ("put .gjc/_session-1/notes.md", "uncommitted", ".gjc/_session-1/notes.md"),
        (VENV.format(".venv") + "; git init -q .venv/lib/fork", "repositories", ".venv/lib/fork/"),
        ("git worktree add -q data/inner", "repositories", "data/inner/"),
        ("git worktree add -q .gjc/state/team/a", "repositories", ".gjc/state/team/a/"),
        ("git init -q .gjc/_session-1/state/a", "repositories", ".gjc/_session-1/state/a/"),
        (f"{NESTED}; {COMMIT}; rm -rf web/.git; put web/a", "uncommitted", "web/a"),
        (f"{STORE}; git config filter.store.smudge cat", "converted", "big"),
        (
            "git config filter.strip.clean 'head -1'; echo 'a filter=strip' > .gitattributes; "
            f"printf 'code\\noutput\\n' > a; {COMMIT}",
            "converted",
            "a",
        ),
        (
            "git config core.trustctime false; put a; touch -t 200101010000 a; "
            f"{COMMIT}; echo WORK > a; touch -t 200101010000 a",
            "converted",
            "a",
        ),
        (f"git checkout -q --detach; put a; {COMMIT}", "in_git", "commits that are on no branch"),
        ("git update-ref refs/worktree/a HEAD", "in_git", "the reference refs/worktree/a"),
        ("git bisect start", "in_git", "a bisection in progress"),
        (f"put a; {COMMIT}; git rebase -x false HEAD~ || :", "in_git", "a rebase in progress"),
        ("git checkout -q --orphan new", "in_git", "a branch that has no commit yet"),
        (
            "git config extensions.worktreeConfig true; git config --worktree a.b c",
            "in_git",
            "settings of its own",
        ),
    ],
)
def test_what_git_status_does_not_show_is_listed(repo, tree, command, kind, item):
    sh(tree, command)
    assert item in account(repo, tree)[kind]


def test_an_unfamiliar_file_in_its_git_directory_is_listed(repo, tree):
    (notes := repo / ".git/worktrees/job/notes").touch()
    assert account(repo, tree) == {"in_git": [str(notes)]}


def test_git_holds_things_for_a_worktree_whose_folder_is_gone(repo, tree):
    sh(tree, f"git checkout -q --detach; put a; {COMMIT}; put b; {COMMIT}")
    tip = git(tree, "rev-parse", "HEAD").strip()
    sh(tree, "git checkout -q job; put staged; git add staged")
    shutil.rmtree(tree)
    assert account(repo, tree) == {"uncommitted": ["staged"], "former_commits": [tip]}


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_a_folder_that_cannot_be_read_is_an_error(repo, tree):
    (tree / "closed").mkdir(mode=0)
    with pytest.raises(GjcError, match=r"Cannot read .*closed"):
        account(repo, tree)
    (tree / "closed").chmod(0o700)
