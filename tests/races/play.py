"""Play schedules with real processes, each against a simulator of its own."""

import gc
import json
import math
import multiprocessing
import os
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gjc_sdk.testing import Simulator, Turn
from tests.races import actors, judge
from tests.races.schedule import Schedule
from tests.support.repos import make_repo

_GIVE_UP_SECONDS = 300
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Played:
    schedule: Schedule
    endings: list[judge.Ending]
    violations: list[str]

    def __str__(self):
        schedule = self.schedule
        lines = [f"seed {schedule.seed}: GJC {schedule.version}, {schedule.state}"]
        lines += [*self.violations, *map(str, schedule.faults)]
        for end in self.endings:
            counts = f"received {len(end.received)}, applied {len(end.applied)}"
            lines += [str(end.actor), f"  exit {end.code}, {counts}: {json.dumps(end.document)}"]
            lines += [f"  stderr: {end.stderr.strip()}"] * bool(end.stderr)
        return "\n  ".join(lines)


def play_all(schedules, jobs):
    """Yield each schedule once it is played. The workers have no threads, and so can fork."""
    with tempfile.TemporaryDirectory() as directory:
        repo = make_repo(Path(directory, "shop"))
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(jobs, context, _prepare, [repo]) as pool:
            yield from pool.map(_play, schedules)


def _prepare(repo):
    os.chdir(repo)
    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = str(repo.parent)
    signal.signal(actors.CLOSE_CLIENT, signal.SIG_IGN)
    with tempfile.TemporaryDirectory() as place:
        actors.warm_up(Simulator(place), repo)
    gc.freeze()


def _play(schedule):
    # Deleting the directory also ends whatever a fault left hanging.
    with tempfile.TemporaryDirectory(dir=Path.cwd().parent, ignore_cleanup_errors=True) as place:
        sim = Simulator(place, version=schedule.version)
        session, gate = _set_up(sim, schedule)
        outputs = [Path(place, str(number)) for number in range(len(schedule.actors))]
        cast = {
            actors.start(actor, sim, session, gate, output): actor
            for actor, output in zip(schedule.actors, outputs, strict=True)
        }
        codes = _direct(sim, cast)
        calls = sim.calls()
        left = {
            pid: codes[pid] >= 0 and _outlive({c.pid for c in calls if c.caller == pid})
            for pid in cast
        }
        applied = [call for each in sim.sessions() for call in each.applied()]
        endings = [
            judge.Ending(
                actor=actor,
                code=codes[pid],
                document=_document(actor, output.with_suffix(".out").read_text()),
                stderr=_text(output.with_suffix(".err")),
                received=[c for c in calls if (c.caller, c.name) == (pid, actor.operation)],
                applied=[call for call in applied if call.caller == pid],
                left_running=left[pid],
            )
            for (pid, actor), output in zip(cast.items(), outputs, strict=True)
        ]
        changed = (session.row["live"], session.row["endpointGeneration"]) != (True, 1)
    return Played(
        schedule, endings, [*judge.violations(schedule, endings, applied, host_changed=changed)]
    )


def _set_up(sim, schedule):
    session, gate = sim.add_session(Path.cwd()), "no-such-gate"
    sim.script(*[Turn(seconds=schedule.turn_seconds)] * 6)
    if schedule.state == "asking":
        gate = session.ask("Drop the production table?")
    elif schedule.state == "running":
        session.load("streaming")
    elif schedule.state == "closed":
        session.close()
    for fault in schedule.faults:
        getattr(sim, fault.method)(fault.call, *fault.arguments, when=fault.when, skip=fault.skip)
    return session, gate


def _direct(sim, cast):
    """Interrupt each actor at its moment, and return their exit codes."""
    numbers = {"closed client": actors.CLOSE_CLIENT, **signal.Signals.__members__}
    due = {pid: math.inf for pid, actor in cast.items() if actor.interruption in numbers}
    codes, give_up = {}, time.monotonic() + _GIVE_UP_SECONDS
    while len(codes) < len(cast):
        time.sleep(_POLL_SECONDS if due else 10 * _POLL_SECONDS)
        calls, now = sim.calls() if math.inf in due.values() else [], time.monotonic()
        for pid in cast.keys() - codes.keys():
            actor, names = cast[pid], [call.name for call in calls if call.caller == pid]
            if pid in due and (actor.operation in names or len(names) >= (actor.after_calls or 99)):
                due[pid] = min(due[pid], now + actor.lag)
            if now >= due.get(pid, math.inf):
                del due[pid]
                os.kill(pid, numbers[actor.interruption])
            if now > give_up:
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                codes[pid] = os.waitstatus_to_exitcode(status)
                due.pop(pid, None)
    return codes


def _outlive(pids):
    """Say whether any of these processes still runs after ample time to end."""
    give_up = time.monotonic() + 20
    while any(map(_runs, pids)):
        if time.monotonic() > give_up:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _runs(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _text(path):
    return path.read_text() if path.exists() else ""


def _document(actor, text):
    """The one document that was printed, or a stream's last."""
    with suppress(ValueError, IndexError):
        return json.loads(text.splitlines()[-1] if actor.verb == "stream" else text)
    return None
