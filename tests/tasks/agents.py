"""Simulated agents that do real work, and Git to look at it."""

import subprocess

from gjc_sdk.testing import Turn


def sh(command, reply="Done.", **more):
    return Turn(reply, run=["sh", "-c", command], **more)


def commits(command, reply="Done.", subject="Work", **more):
    return sh(f"{command} && git add -A && git commit -qm '{subject}'", reply, **more)


def git(cwd, *words):
    done = subprocess.run(["git", *words], cwd=cwd, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def head(cwd):
    return git(cwd, "rev-parse", "HEAD")
