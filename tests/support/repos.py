"""Real Git repositories for tests."""

import os
import subprocess

_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(repo, *arguments):
    done = subprocess.run(
        ["git", "-C", repo, *arguments],
        env=os.environ | _ISOLATED,
        check=True,
        capture_output=True,
        text=True,
    )
    return done.stdout


def make_repo(path):
    """Make a repository with one commit, and an identity for further ones."""
    path.mkdir(parents=True)
    git(path, "init", "--quiet", "--template=", "--initial-branch=main")
    with (path / ".git/config").open("a") as config:
        config.write("[user]\nname = Test\nemail = test@example.invalid\n")
    # GJC makes worktrees there, and only if Git ignores the folder.
    (path / ".git/info").mkdir()
    (path / ".git/info/exclude").write_text("/.worktrees/\n")
    (path / "README.md").write_text("A shop.\n")
    git(path, "add", ".")
    git(path, "commit", "--quiet", "--message", "Start")
    return path.resolve()


def add_worktree(repo, name):
    path = repo.parent / name
    git(repo, "worktree", "add", "--quiet", "-b", name, path)
    return path
