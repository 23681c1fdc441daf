"""One-reply tasks on a real GJC, against `xargs` with `git worktree add` and `gjc -p`. Linux only.

Both sides have one scratch home and one scripted model. They take turns, after one task each that
warms the caches and starts GJC's broker. The CPU time is that of every process, GJC's included.
"""

import ctypes
import os
import shlex
import shutil
import socket
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import Say, ScriptedModel
from night.scene import SDK, SETTINGS, make_repo, write_tasks

MAX_RATIO = 0.9
BY_HAND = 'git worktree add -q -b "$0" "../$0" && cd "../$0" && gjc -p "Do task $0." </dev/null'
PR_SET_CHILD_SUBREAPER = 36


class Use(NamedTuple):
    seconds: float
    cpu_seconds: float
    gjc_starts: int
    git_starts: int

    def __str__(self):
        return "{:.1f} s, {:.1f} CPU-s, {:g} starts of gjc and {:g} of git".format(*self)


def with_the_sdk(repo, names, slots):
    file = repo.with_name("tasks.toml")
    write_tasks(file, ({"name": name, "prompt": f"Do task {name}."} for name in names))
    argv = [*SDK, "run", file, f"--parallel={slots}"]
    return subprocess.run(argv, cwd=repo, capture_output=True, text=True)


def with_xargs(repo, names, slots):
    argv = ["xargs", f"-P{slots}", "-n1", "sh", "-c", BY_HAND]
    return subprocess.run(argv, cwd=repo, input="\n".join(names), capture_output=True, text=True)


def cpu_seconds():
    """Add up what has ended and what still runs. As the reaper, we inherit what detaches."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    total = sum(os.times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def measure(side, folder, model, count, slots):
    make_repo(repo := folder / "shop")
    names = [f"t{n}" for n in range(count)]
    gjc_log, git_log = folder / "gjc.log", folder / "git.log"
    os.environ.update(GJC_LOG=str(gjc_log), GIT_TRACE=str(git_log))
    model.requests.clear()
    cpu, began = cpu_seconds(), time.monotonic()
    done = side(repo, names, slots)
    seconds = time.monotonic() - began
    heard = [text for request in model.requests for text in request.said_by("user")]
    if done.returncode or any(f"Do task {name}." not in heard for name in names):
        raise SystemExit(f"{side.__name__} did not do its tasks.\n{done.stdout}{done.stderr}")
    time.sleep(1)  # For what is still ending.
    starts = len(gjc_log.read_text().splitlines()), git_log.read_text().count("built-in: git")
    return Use(seconds, cpu_seconds() - cpu, *starts)


def compare(folder, options):
    if (gjc := shutil.which(options.gjc)) is None:
        raise SystemExit("Name a real GJC with --gjc.")
    (launcher := folder / "bin" / "gjc").parent.mkdir()
    program = shlex.quote(str(Path(gjc).absolute()))
    launcher.write_text(f'#!/bin/sh\necho "$1 $2" >>"$GJC_LOG"\nexec {program} "$@"\n')
    launcher.chmod(0o700)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    (deaf := socket.socket()).bind(("127.0.0.1", 0))  # As a proxy, it refuses every request.
    (scratch := Scratch(folder)).enter(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    os.environ.update(SETTINGS, PATH=f"{launcher.parent}{os.pathsep}{os.environ['PATH']}")
    uses = {with_the_sdk: [], with_xargs: []}
    try:
        with ScriptedModel([Say("Done.")]) as model:
            model.configure_gjc(scratch.agent_dir)
            for side in uses:
                measure(side, folder / f"warm-{side.__name__}", model, 1, 1)
            for number in range(options.rounds):
                for side in list(uses)[:: -1 if number % 2 else 1]:
                    place = folder / f"{number}-{side.__name__}"
                    uses[side].append(measure(side, place, model, options.tasks, options.slots))
                    print(f"{side.__name__}: {uses[side][-1]}", flush=True)
    finally:
        scratch.remove()
        deaf.close()
    ours, theirs = (Use(*map(statistics.median, zip(*u, strict=True))) for u in uses.values())
    print(f"Medians. gjc-sdk run: {ours}. xargs: {theirs}.")
    print(f"{ours.seconds / theirs.seconds:.2f} times the time", end=", ")
    print(f"and {ours.cpu_seconds / theirs.cpu_seconds:.2f} times the CPU time")
    return ours.seconds <= MAX_RATIO * theirs.seconds
