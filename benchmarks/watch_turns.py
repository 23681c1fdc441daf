"""Whether one watcher accounts for every turn of a real GJC, though it is killed twice.

Run it with `gjc` on PATH, where only loopback is reachable. It uses a scratch home and a scripted
model. This process sends the prompts, and the watcher is `gjc-sdk watch` with its defaults.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import psutil

from gjc_sdk import Answer, Client, GjcError
from gjc_sdk.inspect.history import split_turns
from gjc_sdk.selftest.scratch import Scratch
from gjc_sdk.testing import Refuse, Say, ScriptedModel, UseTool

QUESTION = {"id": "q", "question": "Round?", "options": [{"label": "Up"}, {"label": "Down"}]}
STEPS = {
    "short": Say("Done."),
    "empty": Say(""),
    "asking": UseTool("ask", {"questions": [QUESTION]}),
    "400": Refuse(400, "The request is malformed."),
    "429": Refuse(429, "You exceeded your current quota, please check your plan and billing."),
    "long": Say("A long reply. " * 20_000),
}
# The event that each kind of turn must give: its type, status, HTTP status and `quota_spent`.
EXPECTED = {
    "short": ("work_finished", "succeeded", None, None),
    "empty": ("work_finished", "no_result", None, None),
    "asking": ("work_finished", "succeeded", None, None),
    "400": ("turn_failed", "failed", 400, False),
    "429": ("turn_failed", "failed", 429, True),
}
DOWNTIME = 12


def script(request):
    return Say("Answered.") if request.results else STEPS[request.prompt.split()[0]]


class Watcher:
    def __init__(self, repo):
        self.repo, self.log = repo, repo.with_name("events.jsonl")
        self.start()

    def start(self):
        command = [sys.executable, "-m", "gjc_sdk", "watch", "--json", "--repo", self.repo]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def events(self, *types):
        """An event that was in hand at a kill comes again, with the same id."""
        by_id = {event["event_id"]: event for event in self.lines()}
        return [event for event in by_id.values() if not types or event["type"] in types]

    def wait_for(self, count, *types):
        give_up = time.monotonic() + 90
        while len(self.events(*types)) < count and time.monotonic() < give_up:
            time.sleep(0.2)


def new_session(gjc):
    # On a busy machine GJC gives up on its own start. A stray session here is harmless.
    for _ in range(5):
        with suppress(GjcError):
            return gjc.create_session().session_id
    return gjc.create_session().session_id


def transcript(gjc, session, after=None):
    # A long one takes a second process, which can be too slow to start on a busy machine.
    return next(filter(None, (gjc.transcript(session, after=after) for _ in range(10))))


def take_turn(gjc, session, kind, pause=0):
    handle = gjc.send(session, f"{kind} please")
    while (outcome := gjc.wait(handle)).status == "waiting_for_answer":
        time.sleep(pause)
        gjc.answer(session, outcome.questions[0].id, Answer.choose("Up"))


def play(gjc, session, plan):
    for kind, pause, thinking in plan:
        time.sleep(pause)
        take_turn(gjc, session, kind, thinking)


def run(gjc, repo, options):
    dice = random.Random(options.seed)
    sessions = [new_session(gjc) for _ in range(2)]
    if options.long:
        for session in sessions:
            take_turn(gjc, session, "long")
    positions = [transcript(gjc, session).position for session in sessions]
    watcher = Watcher(repo)
    watcher.wait_for(2, "session_appeared")

    plans = [[], []]
    for _ in range(options.turns):
        turn = dice.choice(list(EXPECTED)), dice.expovariate(1 / 3), dice.uniform(0, 8)
        dice.choice(plans).append(turn)
    with ThreadPoolExecutor() as pool:
        players = [pool.submit(play, gjc, *pair) for pair in zip(sessions, plans, strict=True)]
        for _ in range(2):
            time.sleep(dice.uniform(0.3, 0.6) * options.turns)
            assert not all(player.done() for player in players), "the turns ended before a kill"
            watcher.kill()
            time.sleep(DOWNTIME)
            watcher.start()
        for player in players:
            player.result()
    watcher.wait_for(options.turns, "work_finished", "turn_failed")

    truth, ended = {}, {}
    for session, position, plan in zip(sessions, positions, plans, strict=True):
        entries = transcript(gjc, session, position).entries.require()
        prompts = [entry for entry in entries if entry.role == "user"]
        truth |= {prompt.id: kind for prompt, (kind, *_) in zip(prompts, plan, strict=True)}
        ended |= {turn[0].id: turn[-1].at for turn in split_turns(entries)}
    pid = gjc.select(sessions[1]).pid
    gjc.close_session(sessions[0])
    psutil.Process(pid).kill()
    watcher.wait_for(2, "session_ended")
    watcher.kill()
    return report(watcher, truth, ended, sessions)


def is_right(event, kind):
    """GJC gives a failure's cause only while the history is short, so that may be unknown."""
    told = event["type"], event["status"], event["http_status"], event["quota_spent"]
    return kind is not None and told in (EXPECTED[kind], (*EXPECTED[kind][:2], None, None))


def report(watcher, truth, ended, sessions):
    ends = watcher.events("work_finished", "turn_failed")
    wrong = [event for event in ends if not is_right(event, truth.get(event["turn_id"]))]
    failed = watcher.events("turn_failed")
    explained = sum(event["http_status"] is not None for event in failed)
    counts = Counter(event["turn_id"] for event in ends)
    once = sum(counts[id] == 1 for id in truth)
    delays = [
        (datetime.fromisoformat(event["observed_at"]) - ended[event["turn_id"]]).total_seconds()
        for event in ends
        if event["turn_id"] in ended
    ]
    reasons = {event["session_id"]: event["reason"] for event in watcher.events("session_ended")}
    print(f"Sent: {dict(Counter(truth.values()))}")
    print(f"Reported exactly once: {once} of {len(truth)}. Wrong or extra: {len(wrong)} {wrong}")
    print(f"Failures with their cause: {explained} of {len(failed)}")
    print(f"Events: {dict(Counter(event['type'] for event in watcher.events()))}")
    print(f"Lines repeated under the same id: {len(watcher.lines()) - len(watcher.events())}")
    print(f"Delay: median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s")
    print(f"A close read as {reasons.get(sessions[0])}, a kill as {reasons.get(sessions[1])}.")
    return once == len(truth) and not wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--long",
        action="store_true",
        help="Start with histories that outgrow a page, where GJC may not give a failure's cause.",
    )
    options = parser.parse_args()
    scratch = Scratch(Path(tempfile.mkdtemp(prefix="gjc-watch-")).resolve())
    with ScriptedModel(script) as model:
        try:
            scratch.enter(proxy=model.url.removesuffix("/v1"))
            model.configure_gjc(scratch.agent_dir)
            subprocess.run(["git", "init", "-q", repo := scratch.home / "shop"], check=True)
            with Client(repo, approver=lambda _: True, start_broker=True, timeout=120) as gjc:
                return run(gjc, repo, options)
        finally:
            scratch.remove()


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
