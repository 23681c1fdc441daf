"""The commands to run first."""

from __future__ import annotations

import tempfile
from pathlib import Path

import click

from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import timeout_option, with_client, with_output
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import listing, snapshot
from gjc_sdk.inspect.snapshot import Snapshots

_LEGEND = """
confirmed    GJC said so, and the same live host was there before and after.
inferred     Derived by a rule, estimated by GJC, or only a part.
stale        It was read, but may no longer hold.
unavailable  The query failed. That costs only its own fields.
unknown      The query answered, but not with this.
"""


@click.command()
@with_output
def demo(out: Output) -> None:
    """Show snapshots of recorded sessions. It needs no GJC."""
    notice = (
        "This is a demo: a simulated GJC serves recordings of real sessions, with faults added."
    )
    out.note(f"{notice}\n")
    snapshots = demo_snapshots()
    if out.as_json:
        out.document({**snapshots.to_dict(), "warnings": [notice]})
    else:
        out.print(snapshot.snapshots(snapshots))
        out.print(_LEGEND)


def demo_snapshots() -> Snapshots:
    """Snapshot three simulated sessions, which between them show all five labels."""
    from gjc_sdk.testing import Simulator

    with tempfile.TemporaryDirectory(prefix="gjc-demo-") as scratch:
        repo = Path(scratch, "shop")
        repo.mkdir()
        simulator = Simulator(Path(scratch, "gjc"))
        names = {
            "pending-gate": "Waits on a question",
            "after-turn": "Idle, and one query fails",
            "streaming": "Its host restarts while it is read",
        }
        sessions = {scenario: simulator.add_session(repo, scenario) for scenario in names}
        for scenario, session in sessions.items():
            session.update("session.metadata", name=names[scenario])
        simulator.fail("session.stats", "timeout", session=sessions["after-turn"].id)
        sessions["after-turn"].update(
            "context.get", usage={"contextWindow": 200_000, "percent": None, "source": "unknown"}
        )
        simulator.restart_host("session.inspect", session=sessions["streaming"].id)
        with Client(repo, gjc=simulator.program, transport="cli") as gjc:
            return gjc.snapshots()


@click.command()
@timeout_option
@with_client
@with_output
def doctor(out: Output, gjc: Client, timeout: float) -> Exit:
    """Check GJC and both transports, and say what to fix.

    Exits 1 if no transport works.
    """
    report = gjc.doctor(timeout=timeout)
    out.show(report, listing.diagnosis)
    return Exit.DONE if any(check.works for check in report.transports) else Exit.FAILED
