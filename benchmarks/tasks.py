"""Run `gjc-sdk run` on the simulator: once under kills and faults, and once against the clock.

    python benchmarks/tasks.py faults [--tasks 200] [--kills 100] [--seed 7]
    python benchmarks/tasks.py speed [--tasks 200] [--slots 8] [--seconds 20]

`faults` kills the command with SIGKILL at random points, spoils random calls, and kills relays and
hosts. It answers a question only by the command that was printed for it. It exits 1 unless every
prompt was taken exactly once, every question was shown, no session is left open, and every task
whose host was spared succeeded with its own reply.

`speed` exits 1 if the run takes over 1.1 times the turns' time divided by the slots, or if the
process grows between the first tenth of the tasks and the last. It needs an idle machine.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from gjc_sdk.testing import Simulator, Turn

SDK = [sys.executable, "-m", "gjc_sdk"]
CALLS = (
    "session.create",
    "session.list",
    "session.close",
    "turn.prompt",
    "turn.prompt_status",
    "workflow.gates.list",
    "session.stats",
    "context.get",
    "transcript.list",
    "attach",
)
CALLS_PER_TASK = 25
MAX_RUNS_AFTER_KILLS = 30
MAX_SLOWDOWN = 1.1
MAX_GROWTH_MIB = 3


class Night:
    """A repository, a simulated GJC and a tasks file, in a scratch folder."""

    def __init__(self, folder, options):
        self.repo, self.file = folder / "shop", folder / "tasks.toml"
        self.log, self.output = folder / "stderr", folder / "stdout"
        self.sim = Simulator(folder / "gjc", version=options.gjc_version)
        self.slots = options.slots
        os.environ.update(
            GJC_BIN=str(self.sim.program),
            GJC_SDK_ALLOW="session.create,turn.prompt,session.close,workflow.gate_answer",
            GIT_CONFIG_GLOBAL=os.devnull,
            XDG_CONFIG_HOME=str(folder),
        )
        self.repo.mkdir()
        (self.repo / "README.md").write_text("A shop.\n")
        identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=self.repo, check=True)
        self.prompts = [f"Do task {n}." for n in range(options.tasks)]
        tables = (f'[[task]]\nname = "t{n}"\nprompt = "{p}"\n' for n, p in enumerate(self.prompts))
        self.file.write_text("".join(tables))

    def start(self):
        argv = [*SDK, "run", self.file, f"--parallel={self.slots}", "--json"]
        with self.log.open("a") as log, self.output.open("w") as output:
            return subprocess.Popen(argv, cwd=self.repo, stdout=output, stderr=log)

    def report(self):
        return json.loads(self.output.read_text())["tasks"]


class Person:
    """Answers each question by the command that `run` printed for it."""

    def __init__(self, night):
        self.night, self.shown, self.read = night, set(), 0

    def answer(self):
        lines = self.night.log.read_text().split("\n")[self.read : -1]
        self.read += len(lines)
        for line in dict.fromkeys(line for line in lines if line.startswith("Answer with: ")):
            words = shlex.split(line.partition("gjc-sdk ")[2].replace("OPTION", "Yes"))
            self.shown.add(words[1])
            subprocess.run([*SDK, *words], cwd=self.night.repo, capture_output=True)


def strike(sim, chance, killed):
    """Cause one random fault, and return its kind."""
    call, when = chance.choice(CALLS), chance.choice(("before", "after"))
    kind = chance.choice(("crash", "fail", "garble", "delay") * 4 + ("relays", "relays", "host"))
    if kind == "crash":
        sim.crash(call, when=when)
    elif kind == "fail":
        sim.fail(call, chance.choice(("timeout", "unavailable")), when=when)
    elif kind == "garble":
        sim.garble(call, chance.choice(("empty", "truncated", "not-json")), when=when)
    elif kind == "delay":
        sim.delay(call, chance.uniform(0.1, 2), when=when)
    elif kind == "relays":
        sim.kill_relays()
    elif live := [session for session in sim.sessions()[-20:] if session.row["live"]]:
        (session := chance.choice(live)).kill()
        killed.add(session.id)
    return kind


def faults(night, options):
    sim, chance, person = night.sim, random.Random(options.seed), Person(night)
    questions = ["Go on?" if chance.random() < 0.15 else None for _ in night.prompts]
    sim.script(
        *(Turn(f"Reply {n}.", seconds=chance.random(), question=q) for n, q in enumerate(questions))
    )
    kills, runs, struck, killed = 0, 0, Counter(), set()
    while runs - kills < MAX_RUNS_AFTER_KILLS:
        runs += 1
        sim.clear_calls()
        child = night.start()
        # Counted in calls, so that kills are spread over the work however fast the machine is.
        fatal_call = chance.randint(1, 2 * CALLS_PER_TASK * options.tasks // max(options.kills, 1))
        if kills < options.kills:
            struck.update(strike(sim, chance, killed) for _ in range(2))
        while child.poll() is None:
            if kills < options.kills and len(sim.calls()) >= fatal_call:
                child.kill()
                kills += 1
                break
            time.sleep(0.05 if kills < options.kills else 1)
        code = child.wait()
        person.answer()
        unfinished = {"not_started", "running", "waiting_for_answer"}
        if code >= 0 and not any(task["status"] in unfinished for task in night.report()):
            break
    sim.clear_faults()
    night.start().wait()  # It closes any session whose close was spoilt.

    tasks, sessions = night.report(), {session.id: session for session in sim.sessions()}
    sent = Counter(c.input["text"] for s in sessions.values() for c in s.applied("turn.prompt"))
    asking = {f"Reply {n}." for n, question in enumerate(questions) if question}
    asked = {t["session_id"] for t in tasks if t["text"] in asking or t["questions"]}

    def is_true(task):
        if task["session_id"] in killed and task["status"] == "unknown":
            return True
        session = sessions.get(task["session_id"])
        return task["status"] == "succeeded" and session.items("session.last_assistant") == [
            task["text"]
        ]

    unproven = {p for p, t in zip(night.prompts, tasks, strict=True) if t["status"] == "unknown"}
    problems = {
        "kills that found no run": options.kills - kills,
        "sent twice": sum(count > 1 for count in sent.values()),
        "never sent": sum(not sent[p] for p in night.prompts if p not in unproven),
        "lost or misreported": sum(not is_true(task) for task in tasks),
        "questions not shown": len(asked - person.shown),
        "sessions left open": sum(session.row["live"] for session in sessions.values()),
    }
    print(f"{len(tasks)} tasks, {kills} kills, {runs} runs, faults: {dict(struck)}")
    print(f"statuses: {dict(Counter(task['status'] for task in tasks))}")
    print(f"{len(sessions)} sessions, {len(killed)} hosts killed, {len(asked)} questions")
    print(", ".join(f"{name}: {count}" for name, count in problems.items()))
    for task in (task for task in tasks if not is_true(task)):
        print(task["name"], task["status"], task["reason"], task["message"])
    return not any(problems.values())


def speed(night, options):
    count, chance = options.tasks, random.Random(options.seed)
    lengths = [chance.uniform(0.5, 1.5) * options.seconds for _ in range(count)]
    # Replies of 20 KB, so that keeping them would show.
    night.sim.script(*(Turn(f"{n:9} " * 2000, seconds=s) for n, s in enumerate(lengths)))
    began, child, sizes = time.monotonic(), night.start(), {}
    process = psutil.Process(child.pid)
    while child.poll() is None:
        if (ended := night.log.read_text().count(": succeeded")) < count:
            sizes.setdefault(ended, process.memory_info().rss / 2**20)
        time.sleep(0.2)
    took, ideal = time.monotonic() - began, sum(lengths) / options.slots
    early = min(n for n in sizes if n >= count // 10)
    late = max(sizes)
    print(
        f"{count} tasks of about {options.seconds:g} s, {options.slots} slots: exit {child.wait()}"
    )
    print(f"{took:.1f} s, against an ideal {ideal:.1f} s: {took / ideal:.3f} times")
    print(f"memory: {sizes[early]:.1f} MiB after {early} tasks, {sizes[late]:.1f} MiB after {late}")
    is_flat = sizes[late] - sizes[early] <= MAX_GROWTH_MIB
    return child.wait() == 0 and took <= MAX_SLOWDOWN * ideal and is_flat


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("part", choices=("faults", "speed"))
    for name, default in {"tasks": 200, "kills": 100, "seed": 7, "slots": 8, "seconds": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--gjc-version", default="0.18.12")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        part = faults if options.part == "faults" else speed
        sys.exit(not part(Night(Path(scratch).resolve(), options), options))
