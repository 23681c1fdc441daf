"""The commands to run first."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import attrs
import click

from gjc_sdk._base.text import quoted
from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.completion import COMPLETE_VARIABLE, PROGRAM
from gjc_sdk.cli.config import KEYS
from gjc_sdk.cli.options import (
    connection_options,
    connector,
    here,
    repo_option,
    settings_of,
    timeout_option,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import listing, snapshot
from gjc_sdk.core import Snapshots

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
    """Show snapshots of recorded sessions, without GJC."""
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
@repo_option
@connection_options
@with_output
def doctor(out: Output, repo: Path | None, timeout: float, **options: Any) -> Exit:
    """Check GJC and your settings, and say what to fix.

    It runs in any directory, and exits 1 if no transport works. With --verbose it also shows what
    GJC wrote to stderr, with anything that looks like a credential masked.
    """
    context = click.get_current_context()
    with connector(options)(repo or here()) as gjc:
        report = gjc.doctor(timeout=timeout)
    settings = settings_of(context)
    in_force = {key: settings.in_force(key) for key in KEYS}
    # Its arguments may hold a token.
    in_force["notify"] = attrs.evolve(in_force["notify"], value=in_force["notify"].value[:1])
    report = attrs.evolve(report, settings=tuple(in_force.values()))
    out.show(report, lambda _: listing.diagnosis(report, settings.path))
    for check in report.transports if "gjc_sdk.verbose" in context.meta else ():
        if tail := check.stderr_tail:
            out.note(f"On {check.transport}, GJC wrote to stderr:\n{quoted(tail.rstrip())}")
    return Exit.DONE if report.ok else Exit.FAILED


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_obj
def completion(out: Output, shell: str) -> None:
    """Print the script that lets Tab complete commands, sessions and operations.

    \b
    bash, in ~/.bashrc:  eval "$(gjc-sdk completion bash)"
    zsh, in ~/.zshrc:    eval "$(gjc-sdk completion zsh)"  (after compinit)
    fish, once:          gjc-sdk completion fish > ~/.config/fish/completions/gjc-sdk.fish
    """
    from click.shell_completion import get_completion_class

    kind, root = get_completion_class(shell), click.get_current_context().find_root().command
    assert kind is not None
    script = kind(root, {}, PROGRAM, COMPLETE_VARIABLE).source()
    # Click's script for fish would cut a list of operations off at its first comma.
    out.write(script.replace('string split ","', 'string split --max 1 ","'))
