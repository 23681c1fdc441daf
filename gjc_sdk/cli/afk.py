"""The command that makes one unattended attempt."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gjc_sdk._base.files import write_atomically
from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import printable, quoted
from gjc_sdk.cli.options import (
    call_timeout,
    connection,
    connection_options,
    is_given,
    seconds,
    subagents_option,
    with_consent,
    with_output,
)
from gjc_sdk.cli.output import Exit, Output, OutputError
from gjc_sdk.cli.views.parts import amount
from gjc_sdk.errors import GjcError

if TYPE_CHECKING:
    from gjc_sdk.afk import Attempt

_EXITS: dict[str, Exit] = {"done": Exit.DONE, "exhausted": Exit.EXHAUSTED}


# Everything from the command's first word on is its own, even without `--`.
@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--worktree", required=True, metavar="DIR", help="Work here. The task is DIR/../handoff.md."
)
@click.option(
    "--runner", metavar="hermes|gjc", help="Who works.  [default: RED_AFK_RUNNER, else hermes]"
)
@seconds("--timeout", None, "The time for the run.  [default: 14400]")
@seconds("--grace", None, "How long it may linger after its sentinel.  [default: 30]")
@seconds("--silence", None, "How long GJC or a command may be silent.  [default: 1800]")
@click.option("--model", metavar="NAME", help="The model for GJC or Hermes.")
@click.option(
    "--max-cost", type=float, metavar="AMOUNT", help="Stop GJC once the work has cost this much."
)
@subagents_option
@click.option("--exhausted", multiple=True, metavar="REGEX", help="One more sign of a spent quota.")
@click.option(
    "--log",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Append the output here.  [default: DIR/../afk.log]",
)
@click.option(
    "--envelope",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the comment for the issue here.",
)
@click.option(
    "--hermes", metavar="PATH", help="Hermes's program.  [default: HERMES_BIN, else hermes]"
)
@click.option(
    "--hermes-arg", "hermes_args", multiple=True, metavar="ARG", help="Pass this to `hermes chat`."
)
@with_consent
@connection_options
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@with_output
def afk(
    out: Output,
    worktree: str,
    runner: str | None,
    command: tuple[str, ...],
    log: Path | None,
    envelope: Path | None,
    **settings: Any,
) -> Exit:
    """Make one unattended attempt at a task, in a Git worktree.

    The runner is Hermes, GJC, or a COMMAND that reads the prompt on stdin. It has all of your
    permissions and nobody approves its steps, and it can reach files outside the worktree. GJC
    needs --allow session.create,turn.prompt,session.close.

    Exits 0 if the runner says that it is done and all is committed, 75 if it ran out of quota, and
    otherwise 1. Exits 4 if the attempt was made, but its result could not be printed.

    The prompt names the handoff, quotes five commit subjects, and makes the handoff's
    `<standing-orders>` and `<human-guidance>` binding. RED_AFK_REQUEST adds a request to it. A
    COMMAND finds the worktree in RED_AFK_WORKSPACE. The runners claude and codex are refused unless
    RED_AFK_RUN_MODE is `fallback`. So is a Hermes with `worktree: true`, which could delete the
    attempt's commits.

    A spent quota is read from the error of a failed run, or from its exit code 75. --exhausted is
    sought in the last 50 lines of a run that gave no sentinel.

    At the end the runner's processes get SIGTERM, and SIGKILL after 5 seconds. That misses GJC's
    broker, what another service started, such as a container, and a process that sheds its group,
    its parent and its environment within 2 seconds. On macOS, the environment of Apple's own
    programs cannot be seen.
    """
    from gjc_sdk.afk import Runner
    from gjc_sdk.afk.runner import CUT_SHORT, NOBODY_APPROVES, runs_gjc

    if runner is not None and command:
        raise click.UsageError("Give --runner or a command, not both.")
    if not runs_gjc(command or runner):
        if flags := [name for name in ("allow", "ask") if is_given(name)]:
            raise click.UsageError(f"--{flags[0]} goes with --runner gjc. {NOBODY_APPROVES}")
        del settings["approver"]  # Standing consent is for writes to GJC, and none is made.
    envelope = envelope and user_path(envelope)
    given = connection(settings)
    given |= {name: value for name, value in settings.items() if value is not None}
    with (
        Runner(command or runner, call_timeout=call_timeout(), **given) as chosen,
        out.progress("Attempt running"),
    ):
        try:
            attempt = chosen.run(worktree, log=log)
        except KeyboardInterrupt:
            raise GjcError("interrupted", f"Interrupted. {CUT_SHORT}") from None
        out.finished = True
    if envelope is not None:
        try:
            write_atomically(envelope, attempt.envelope.encode())
        except OSError as error:  # The result matters more, and it holds the envelope too.
            out.note(f"Cannot write {envelope}: {error.strerror}.")
    try:
        out.show(attempt, _view)
    except OutputError as error:
        told = f"The attempt was made, and its status is {attempt.status}. See {attempt.log}"
        out.fail(GjcError(error.code, f"{error.message} {told}", certainty="applied"))
        return Exit.UNFINISHED
    return _EXITS.get(attempt.status, Exit.FAILED)


def _view(attempt: Attempt) -> str:
    from gjc_sdk.afk.envelope import committed, duration, moment

    claim = " (the runner's claim)" if attempt.status == "done" else ""
    main = attempt.main_checkout_changed
    facts = {
        "Status": f"{attempt.status}{claim}. {committed(attempt)}",
        "Next step": attempt.next_step,
        "Quota resets": attempt.resets_at and moment(attempt.resets_at),
        "Runner": f"{attempt.runner}, in mode {attempt.run_mode}, for {duration(attempt.duration)}",
        "Session": attempt.session_id,
        "Cost": attempt.cost.has_value and f"{amount(attempt.cost)} ({attempt.cost.label})",
        "Main checkout": {True: "CHANGED", False: "unchanged", None: "not known"}[main.get()],
        "Log": attempt.log,
    }
    lines = [printable(f"{name + ':':15}{fact}") for name, fact in facts.items() if fact]
    lines += [printable(f"{'Warning:':15}{warning}") for warning in attempt.warnings]
    texts = {
        "Notes": attempt.notes,
        "The end of its output": attempt.tail * (attempt.status in ("no-sentinel", "exhausted")),
    }
    lines += [f"\n{name}:\n{quoted(text)}" for name, text in texts.items() if text]
    return "\n".join(lines)
