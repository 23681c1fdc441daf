"""How soon a stream's updates follow GJC's push, and what a long reply costs in memory.

It needs a real GJC in `GJC_BIN`, and gives that a scratch home and a scripted model. The bare
reader is a tee between GJC's relay and the client, which notes when each frame came.
"""

import bisect
import json
import os
import statistics
import subprocess
import sys
import time

from probes import real_gjc, resident_mib

from gjc_sdk import AllowList, Client
from gjc_sdk.testing import Say

TURNS = 30
LONG_REPLY = "0123456789" * 20_000


def tee(log, program, *arguments):
    """Stand in for GJC. For the relay, note when each text and each end was pushed."""
    if arguments[:2] != ("sdk", "serve"):
        os.execv(program, [program, *arguments])
    relay = subprocess.Popen([program, *arguments], stdout=subprocess.PIPE)
    with open(log, "a", buffering=1) as notes:  # noqa: PTH123
        for line in relay.stdout:
            at, frame = time.monotonic(), json.loads(line)
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
            event = frame.get("payload", {}).get("event", {})
            piece = event.get("assistantMessageEvent", {})
            if piece.get("type") == "text_delta":
                print(at, "text", len(piece["delta"]), file=notes)
            elif frame.get("type") == "agent_end":
                print(at, "ended", 0, file=notes)


def delays(gjc, session, log):
    """Give the delay of each text, from the push of its first character, and of the end."""
    log.write_text("")
    seen = [(time.monotonic(), update) for update in gjc.stream(session, "Go")]
    assert seen[-1][1].outcome.ok
    notes = [line.split() for line in log.read_text().splitlines()]
    pushes, starts, length = [], [], 0
    for at, _, size in (note for note in notes if note[1] == "text"):
        pushes.append(float(at))
        starts.append(length)
        length += int(size)
    texts, told = [], 0
    for at, update in seen[:-1]:
        texts.append(at - pushes[bisect.bisect_right(starts, told) - 1])
        told += len(update.text)
    assert told == length
    return texts, seen[-1][0] - next(float(note[0]) for note in notes if note[1] == "ended")


def report(name, seconds):
    ms = sorted(each * 1000 for each in seconds)
    print(
        f"{name}: median {statistics.median(ms):.1f} ms, 95th percentile "
        f"{ms[int(len(ms) * 0.95)]:.1f} ms, slowest {ms[-1]:.1f} ms, of {len(ms)}"
    )


def memory(gjc, session, pause):
    sizes, text = [resident_mib()], ""
    for update in gjc.stream(session, "Go"):
        text += update.text or ""
        sizes.append(resident_mib())
        time.sleep(pause)
    assert text == update.outcome.text == LONG_REPLY
    print(
        f"{len(text):,} characters in {len(sizes) - 2} updates, {pause} s for each: "
        f"{sizes[0]:.1f} MiB before, {max(sizes):.1f} MiB at most"
    )


def main():
    writes = AllowList("session.create", "turn.prompt")
    with real_gjc() as (program, repo, model):
        log = repo.parent / "pushes"
        with Client(repo, approver=writes, gjc=program) as gjc:
            session = gjc.create_session()
        teed = [sys.executable, __file__, log, program]
        with Client(repo, approver=writes, gjc=teed) as gjc:
            model.script = [Say("word " * 40, seconds=2)]
            turns = [delays(gjc, session, log) for _ in range(TURNS + 1)][1:]
        report("text", [delay for texts, _ in turns for delay in texts])
        report("the end, with its outcome", [end for _, end in turns])
        with Client(repo, approver=writes, gjc=program) as gjc:
            model.script = [Say(LONG_REPLY, seconds=30)]
            for pause in (0, 5):
                memory(gjc, session, pause)


if __name__ == "__main__":
    tee(*sys.argv[1:]) if sys.argv[1:] else main()
