"""What can befall a queue. Each blow returns once it is over, and a new `run` may follow."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from gjc_sdk.tasks.orders import QueueFolder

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


class Blows:
    """Strikes one night.

    Attributes:
        run: The command that looks on.
        uncapped: The sessions that were live while the supervisor had been killed outright.
        unstopped: The sessions that were live after `stop` had said that all were stopped.
    """

    def __init__(self, night, agents, chance):
        self.night, self.agents, self.chance = night, agents, chance
        self.queue = QueueFolder.of(night.file)
        self.uncapped, self.unstopped = set(), set()
        self.disks = night.repo / ".git" / "gjc-sdk", night.state
        for disk in self.disks:
            disk.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
        self.run = night.start()

    def kinds(self):
        return [
            *(self.kill, self.hang_up, self.interrupt, self.terminate, self.stop),
            *(self.full_repository, self.full_state, self.provider_error, self.lost_host),
        ]

    def kill(self):
        if self.chance.random() < 0.5:
            self.run.kill()  # Or else it replaces the supervisor.
        if self._signal_supervisor(signal.SIGKILL):
            self._leave_alone()
            self.uncapped |= self._live()

    def hang_up(self):
        self.run.send_signal(signal.SIGHUP)
        self.run.wait()
        self._leave_alone()

    def interrupt(self):
        self.run.send_signal(self.chance.choice([signal.SIGINT, signal.SIGTERM]))
        self.run.wait()
        self._leave_alone()

    def terminate(self):
        self._signal_supervisor(signal.SIGTERM)
        self._leave_alone()

    def stop(self):
        self.run.kill()  # One that has yet to give its orders would start the queue again.
        self.run.wait()
        with self.night.no_answers:
            if self.night.command("stop").returncode == 0:
                self.unstopped |= self._live(working=True)

    def full_repository(self):
        self._fill(self.disks[0])

    def full_state(self):
        self._fill(self.disks[1])

    def provider_error(self):
        self.agents.errors += [self.chance.choice([401, 429, 500, 503])] * 2

    def lost_host(self):
        if live := [s for s in self.night.sim.sessions() if s.row["live"]]:
            self.chance.choice(live).kill()

    def spoil_a_call(self):
        sim, chance = self.night.sim, self.chance
        call, when = chance.choice(CALLS), chance.choice(("before", "after"))
        match chance.choice(("crash", "fail", "garble", "delay") * 2 + ("relays",)):
            case "crash":
                sim.crash(call, when=when)
            case "fail":
                sim.fail(call, chance.choice(("timeout", "unavailable")), when=when)
            case "garble":
                sim.garble(call, chance.choice(("empty", "truncated", "not-json")), when=when)
            case "delay":
                sim.delay(call, chance.uniform(0.1, 2), when=when)
            case "relays":
                sim.kill_relays()

    def _fill(self, disk):
        with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(2**20))
        self._leave_alone()
        (disk / "filler").unlink()

    def _leave_alone(self):
        """At times for long enough that an agent whose cap nobody keeps would pass it."""
        time.sleep(self.agents.call_seconds * self.chance.choice([0.1, 0.2, 0.4, 2]))

    def _signal_supervisor(self, number):
        if self.queue.is_supervised() and (pid := self.queue.stands().pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
                return True
        return False

    def _live(self, *, working=False):
        live = [s for s in self.night.sim.sessions() if s.row["live"]]
        return {s.id for s in live if not working or s.items("context.get")[0]["isStreaming"]}
