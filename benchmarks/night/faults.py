"""A queue on the simulator, under kills, signals, full disks and other faults. Linux only.

A scripted model drives the agents, so they go on spending while nobody looks. A question is
answered only by the command that was printed for it. What the simulator knows to have happened is
then held against the promises, and against the report.
"""

import json
import os
import random
import shlex
import sys
import threading
import time
from collections import Counter, defaultdict

from gjc_sdk.testing import ScriptedModel
from night.agents import CALL_COST, KEPT_ANSWER, REPAIR, Agents, Task
from night.blows import Blows
from night.scene import Night

MAX_IDLE_RUNS = 8
# Small disks can be mounted there, and every process ends with it. The shell reaps the orphans.
NAMESPACE = ["unshare", "--map-root-user", "--mount-proc", "--pid", "--kill-child"]
REAPER = ["sh", "-c", '"$@"; exit $?', "sh"]


def enter_namespace():
    if os.getppid() != 1 or os.getpid() > 9:
        os.execvp("unshare", [*NAMESPACE, *REAPER, sys.executable, *sys.argv])


def answer_questions(night, is_over):
    with night.log.open() as log:
        while not is_over.wait(0.3):
            for line in dict.fromkeys(log.readlines()):
                if line.startswith("Answer with: ") and line.endswith("\n"):
                    words = shlex.split(line.partition("gjc-sdk ")[2].replace("NUMBER", "1"))
                    with night.no_answers:
                        night.command(*words)


def report(night):
    return json.loads(night.command("report", night.file, "--json").stdout)["tasks"]


def is_done(task, row):
    if task.spends:
        return (row["status"], row["reason"]) == ("over_budget", "max_cost")
    is_verified = row["verified"].get("value") is True
    return (row["status"], row["text"], is_verified) == ("succeeded", task.reply, task.checked)


def play(night, agents, blows, options):
    """Deal the blows as the tasks begin, and then run until nothing more gets done."""
    chance, dealt, runs, idle, done = blows.chance, Counter(), 1, 0, 0
    kinds = (blows.kinds() * options.blows)[: options.blows]
    chance.shuffle(kinds)
    while idle < MAX_IDLE_RUNS:
        is_due = len(agents.begun) > options.tasks * dealt.total() / max(options.blows, 1)
        if is_due and dealt.total() < options.blows:
            blows.spoil_a_call()
            time.sleep(chance.uniform(0, 2))
            (blow := kinds.pop(0))()
            dealt[blow.__name__] += 1
            idle = 0
            print(f"{len(agents.begun)} tasks begun: {blow.__name__}", file=sys.stderr)
        elif blows.run.poll() is None:
            time.sleep(0.1)
            continue
        elif not is_due or dealt.total() == options.blows:
            before, done = done, sum(map(is_done, agents.tasks.values(), report(night)))
            if not agents.begun:
                raise SystemExit(f"No task has begun.\n{night.log.read_text()}")
            if done == options.tasks:
                break
            idle = idle + 1 if done == before else 0
        if blows.run.poll() is not None:
            blows.run, runs = night.start(), runs + 1
    night.sim.clear_faults()
    blows.run.wait()
    night.start().wait()  # It closes any session whose close was spoilt.
    print(f"{options.tasks} tasks, {runs} runs, {dealt.total()} blows: {dict(dealt)}")


def cost_of(session):
    return session.items("session.stats")[0]["cost"]


def violations(task, row, sessions, blows):
    """Yield each promise that was broken for one task."""
    prompts = [call.input for s in sessions for call in s.applied("turn.prompt")]
    # GJC keeps nothing of a session that ends before its model has answered, so that starts anew.
    counting = [s for s in sessions if cost_of(s) or s == sessions[-1]]
    texts = [call.input["text"] for s in counting for call in s.applied("turn.prompt")]
    once = Counter(s for text in texts for s in (task.prompt, REPAIR, KEPT_ANSWER) if s in text)
    once.update(prompt["clientRef"] for prompt in prompts)
    if any(count > 1 for count in once.values()):
        yield "sent twice"
    spent = sum(map(cost_of, sessions))
    if not is_done(task, row) or not once[task.prompt] or (task.spends and spent < task.cap):
        yield "lost or misreported"
    ids = {session.id for session in sessions}
    if spent > task.cap + CALL_COST and not ids & blows.uncapped:
        yield "over its cap by more than a call"
    if ids & blows.unstopped:
        yield "at work after stop"
    if any(session.row["live"] for session in sessions):
        yield "session left open"


def faults(folder, options):
    chance, is_over = random.Random(options.seed), threading.Event()
    tasks = [Task.random(f"t{n}", chance) for n in range(options.tasks)]
    night = Night(folder, options, (task.table() for task in tasks))
    with ScriptedModel(agents := Agents(tasks, options.call_seconds)) as model:
        model.configure_gjc(os.environ["GJC_CODING_AGENT_DIR"])
        blows = Blows(night, agents, chance)
        threading.Thread(target=answer_questions, args=[night, is_over], daemon=True).start()
        play(night, agents, blows, options)
        is_over.set()

    rows, sessions, broken = report(night), defaultdict(list), Counter()
    for session in night.sim.sessions():
        sessions[session.cwd.name.partition("-")[0]].append(session)
    for task, row in zip(tasks, rows, strict=True):
        broken.update(found := list(violations(task, row, sessions[task.name], blows)))
        if found:
            print(task, found, row["status"], row["reason"], row["message"])
            for s in sessions[task.name]:
                print(" ", cost_of(s), [c.input.get("text", c.name)[:70] for c in s.applied()])
    over = sum(sum(map(cost_of, sessions[t.name])) > t.cap + CALL_COST for t in tasks)
    kinds = {key: sum(getattr(t, key) for t in tasks) for key in ("asks", "spends", "checked")}
    print(f"tasks: {kinds}, statuses: {dict(Counter(row['status'] for row in rows))}")
    print(f"over a cap by more than a call, after a kill or not: {over}")
    print(f"broken promises: {dict(broken) or 'none'}")
    return not broken
