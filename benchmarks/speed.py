"""How fast a snapshot, an overview and the import are, as ratios within one run.

With `GJC_BIN` set, it also measures that real GJC, with a scratch home and a scripted model.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from probes import real_gjc

from gjc_sdk import AllowList, Client
from gjc_sdk.inspect.history import JOBS
from gjc_sdk.inspect.recipe import QUERIES
from gjc_sdk.testing import Simulator
from gjc_sdk.transport.envelope import TREE

SIMULATED_STARTUP = 0.4


def medians(rounds, *works):
    """Take turns among the works, so that a drift in the machine's speed falls on all alike."""
    samples = [[work() for work in works] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def timed(work):
    def measure():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return measure


def report(name, seconds, other_name, other):
    print(
        f"{name}: {seconds * 1000:.1f} ms = {seconds / other:.3g} x {other_name} "
        f"({other * 1000:.1f} ms)"
    )


def six_serial_calls(program, repo, session_id, *, is_old=False):
    """The baseline: what GJC's own template does."""
    verb = ["daemon", "session", "query"] if is_old else ["sdk", "session", "raw", "query"]
    for query in QUERIES:
        argv = [program, *verb, session_id, "--query", query, *([] if is_old else ["--json"])]
        assert "ok" in json.loads(subprocess.run(argv, cwd=repo, capture_output=True).stdout)


def checked_snapshot(gjc, session_id):
    assert gjc.snapshot(session_id).state.require() == "idle"


class BareAdapter:
    """A snapshot's calls with nothing around them, overlapped as the client overlaps them."""

    def __init__(self, program, repo):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = subprocess.Popen([program, "mcp-serve", "sdk"], cwd=repo, **pipes)
        self.ids = itertools.count()
        self.exchange("initialize", {"protocolVersion": "2024-11-05", "capabilities": {}})

    def exchange(self, method, *every):
        for params in every:
            request = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
            self.child.stdin.write(json.dumps(request).encode() + b"\n")
        self.child.stdin.flush()
        return [json.loads(self.child.stdout.readline())["result"] for _ in every]

    def call(self, tool, *every):
        results = self.exchange("tools/call", *({"name": tool, "arguments": a} for a in every))
        return [json.loads(result["content"][0]["text"]) for result in results]

    def snapshot(self, session_id):
        self.call("gjc_session_global", {"operation": "session.list"})
        asked = ({"sessionId": session_id, "query": query} for query in QUERIES)
        assert sum(reply["ok"] for reply in self.call("gjc_session_query", *asked)) >= 5
        self.call("gjc_session_global", {"operation": "session.list"})

    def overview(self, session_ids):
        self.call("gjc_session_global", {"operation": "session.list"})
        for queries in (QUERIES, [TREE], [JOBS]):
            asked = ({"sessionId": id, "query": query} for id in session_ids for query in queries)
            assert any(reply["ok"] for reply in self.call("gjc_session_query", *asked))
        self.call("gjc_session_global", {"operation": "session.list"})

    def close(self):
        self.child.communicate()


def on_the_simulator(scratch):
    sim = Simulator(scratch / "gjc", startup=SIMULATED_STARTUP)
    session = sim.add_session(scratch, "after-turn")
    with Client(scratch, gjc=sim.program) as gjc:
        ours, baseline = medians(
            5,
            timed(lambda: checked_snapshot(gjc, session.id)),
            timed(lambda: six_serial_calls(sim.program, scratch, session.id)),
        )
    report("cli snapshot, on the simulator", ours, "baseline", baseline)


def from_cold(open_it, use):
    """Time opening and first use, but not closing."""

    def measure():
        start = time.perf_counter()
        use(opened := open_it())
        seconds = time.perf_counter() - start
        opened.close()
        return seconds

    return measure


def on_real_gjc(program, repo):
    approver = AllowList("session.create", "session.close")
    with Client(repo, transport="resident", approver=approver, idle_timeout=600) as gjc:
        id, version = gjc.create_session().session_id, gjc.doctor().gjc_version.require()
        bare = BareAdapter(program, repo)
        try:
            is_old = version.startswith("0.12.")
            command = [Path(sys.executable).with_name("gjc-sdk"), "snapshot"]
            whole, baseline = medians(
                9,
                timed(lambda: subprocess.run(command, cwd=repo, capture_output=True, check=True)),
                timed(lambda: six_serial_calls(program, repo, id, is_old=is_old)),
            )
            report(f"`gjc-sdk snapshot`, on GJC {version}", whole, "baseline", baseline)
            cold = medians(
                21,
                from_cold(
                    lambda: Client(repo, transport="resident"), lambda c: checked_snapshot(c, id)
                ),
                from_cold(lambda: BareAdapter(program, repo), lambda b: b.snapshot(id)),
            )
            warm = medians(
                300, timed(lambda: checked_snapshot(gjc, id)), timed(lambda: bare.snapshot(id))
            )
        finally:
            bare.close()
            gjc.close_session(id)
    for name, (ours, theirs) in {"cold": cold, "warm": warm}.items():
        report(f"resident snapshot, {name}, on GJC {version}", ours, "the bare calls", theirs)
        print(f"  {baseline / ours:.0f} x faster than baseline ({baseline:.2f} s)")


def overview_on_real_gjc(program, repo):
    def checked_overview(gjc):
        assert [row.group for row in gjc.overview("all")] == ["idle"] * len(ids)

    with Client(repo, approver=AllowList("session.create", "turn.prompt")) as gjc:
        ids = [gjc.create_session().session_id for _ in range(10)]
        assert all(gjc.send_and_wait(id, "Go") for id in ids)
        bare = BareAdapter(program, repo)
        warm = medians(31, timed(lambda: checked_overview(gjc)), timed(lambda: bare.overview(ids)))
        bare.close()
    cold = medians(
        15,
        from_cold(lambda: Client(repo), checked_overview),
        from_cold(lambda: BareAdapter(program, repo), lambda bare: bare.overview(ids)),
    )
    for name, (ours, theirs) in {"cold": cold, "warm": warm}.items():
        report(f"overview of {len(ids)} sessions, {name}", ours, "the bare calls", theirs)


def importing(code):
    clocked = f"import time; t = time.perf_counter(); {code}; print(time.perf_counter() - t)"
    return lambda: float(subprocess.check_output([sys.executable, "-c", clocked]))


def main():
    ours, libraries = medians(
        61, importing("import gjc_sdk; gjc_sdk.Client"), importing("import attrs, cattrs")
    )
    report("import, with Client loaded", ours, "import attrs, cattrs", libraries)
    with tempfile.TemporaryDirectory() as scratch:
        on_the_simulator(Path(scratch))
    if "GJC_BIN" in os.environ:
        with real_gjc() as (program, repo, _):
            os.environ["GJC_BIN"] = program
            on_real_gjc(program, repo)
            overview_on_real_gjc(program, repo)


if __name__ == "__main__":
    main()
