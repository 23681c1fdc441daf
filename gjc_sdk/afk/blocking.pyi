# Written by `make generate`. Change the async class instead.
from collections.abc import Iterable, Sequence

from gjc_sdk._base.clients import Blocking
from gjc_sdk.afk.attempt import Attempt
from gjc_sdk.client import TransportName
from gjc_sdk.core import Approver, Command, StrPath

class Runner(Blocking):
    """`AsyncRunner` without `await`, with the same arguments. Use it in `with`.

    The runner has all of your permissions and nobody approves its steps. The worktree is only its
    working directory, so it can reach other files too.

    Args:
        runner: `"hermes"`, `"gjc"`, or a program or argv that reads the prompt on stdin.
            Else `RED_AFK_RUNNER`, else Hermes.
        timeout: The seconds that a run may take.
        grace: The seconds that it may linger after its sentinel.
            Else `RED_AFK_WATCHDOG_GRACE_S`, else 30.
        silence: The seconds that GJC or a command may show no sign of life.
            Else `RED_AFK_STALL_KILL_THRESHOLD_S`, else 1800.
        exhausted: Regular expressions. If there is no sentinel and one is found at the end of
            the output, the quota counts as spent, however the run ended.
        model: For GJC or Hermes, the model, by the name that the runner knows it by.
        max_cost: For GJC, stop the work once it has cost this much.
        subagents: For GJC, whether it may start subagents. By default only without a cap.
        hermes: Hermes's program, as a path or an argv prefix. Else `HERMES_BIN`, else `hermes`.
        hermes_args: More arguments for `hermes chat`, such as `["--max-turns", "200"]`.
        approver: For GJC, decides on `session.create`, `turn.prompt` and `session.close`.
            It is asked about all three before anything is created.
        gjc: For GJC, as for `AsyncClient`.
        agent_dir: For GJC, as for `AsyncClient`.
        transport: For GJC, as for `AsyncClient`.
        start_broker: For GJC, as for `AsyncClient`.
        max_reply_bytes: For GJC, as for `AsyncClient`.
        call_timeout: For GJC, as `timeout` is for `AsyncClient`.

    Raises:
        UsageError: The chosen runner cannot obey one of these.
    """
    def __init__(
        self,
        runner: Command | None = None,
        *,
        timeout: float = 14400.0,
        grace: float | None = None,
        silence: float | None = None,
        exhausted: Iterable[str] = (),
        model: str | None = None,
        max_cost: float | None = None,
        subagents: bool | None = None,
        hermes: Command | None = None,
        hermes_args: Sequence[str] = (),
        approver: Approver | None = None,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        transport: TransportName = "auto",
        start_broker: bool = False,
        max_reply_bytes: int = 268435456,
        call_timeout: float = 60.0,
    ) -> None: ...
    def run(
        self, worktree: StrPath, *, request: str | None = None, log: StrPath | None = None
    ) -> Attempt:
        """Make one attempt at the task in `../handoff.md`. The worktree is never cleaned.

        A runner that fails, hangs or runs out of quota is a result, and an error means that none
        got to work. Cancelling this, or Ctrl-C, ends the runner first.

        Args:
            worktree: The root of a linked Git worktree.
            request: What the operator adds to the task. Else `RED_AFK_REQUEST`.
            log: The file to append the output to. Else `afk.log` beside the handoff.

        Raises:
            UncertainError: GJC may have created a session. Look it up by `op_ref`.
        """
