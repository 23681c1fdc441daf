"""All that differs between GJC's versions. No other module asks which version it talks to."""

from __future__ import annotations

import re

import attrs


@attrs.frozen(kw_only=True)
class Dialect:
    """What one range of GJC's versions can do. The defaults describe the newest.

    Attributes:
        name: The range of versions.
        has_cli: It has `gjc sdk session`, and so the `cli` transport.
        has_help: It has paged help, and error envelopes with evidence.
        has_lookup: Its CLI can look a create up by its key.
        has_goal_answer: It answers "no goal". Older hosts give the error `resource_gone`.
        lists_terminals: Its broker lists sessions that were started in a terminal.
        keeps_closed_rows: A closed session stays listed. Otherwise only a dead one does.
        reaches_every_session: A session answers from any directory, not only from its own.
        attaches_late: Its resident adapter finds a new session only after a few seconds.
        waits_for_broker: Its resident adapter waits as long as a session takes to start.
        operator_abort: Its CLI has an abort for a turn that another connection started.
        stops_any_turn: That abort can be relied on. In older versions it may find no turn.
        replaces_any_turn: Its `abort_and_prompt` stops another connection's turn too.
        starts_with_model: A create, a fork or a resume can name a model, and not only a profile.
        model_replaces_profile: That model is then saved in place of any default profile.
        follow_up_blocks_prompts: After a follow-up has run, the session takes no more prompts.
        hosts_exit: An idle host exits unless it is queried, and its row says whether it is idle.
        reads_start_broker: Listing the sessions starts a broker, whatever we ask.
        worktree_in_target: A create names its worktree under `target`.
        worktrees_inside_repo: Worktrees are made inside the repository, where Git must ignore them.
    """

    name: str
    has_cli: bool = True
    has_help: bool = True
    has_lookup: bool = True
    has_goal_answer: bool = True
    lists_terminals: bool = True
    keeps_closed_rows: bool = True
    reaches_every_session: bool = True
    attaches_late: bool = True
    waits_for_broker: bool = True
    operator_abort: bool = True
    stops_any_turn: bool = True
    replaces_any_turn: bool = False
    starts_with_model: bool = True
    model_replaces_profile: bool = False
    follow_up_blocks_prompts: bool = False
    hosts_exit: bool = True
    reads_start_broker: bool = False
    worktree_in_target: bool = False
    worktrees_inside_repo: bool = True


NEWEST = Dialect(name="0.19 and later")
_V17 = attrs.evolve(
    NEWEST,
    name="0.17.3 to 0.18",
    stops_any_turn=False,
    replaces_any_turn=True,
    model_replaces_profile=True,
)
_V13 = attrs.evolve(
    _V17,
    name="0.13 to 0.17.2",
    has_help=False,
    has_lookup=False,
    has_goal_answer=False,
    hosts_exit=False,
    reads_start_broker=True,
)
_V12 = attrs.evolve(
    _V13,
    name="0.12",
    has_cli=False,
    lists_terminals=False,
    keeps_closed_rows=False,
    reaches_every_session=False,
    attaches_late=False,
    waits_for_broker=False,
    operator_abort=False,
    follow_up_blocks_prompts=True,
    starts_with_model=False,
    worktree_in_target=True,
    worktrees_inside_repo=False,
)

# Each row holds from its version on. Some abilities arrived in the middle of a range.
_SINCE = (
    ((0, 19, 0), NEWEST),
    ((0, 18, 9), _V17),
    ((0, 17, 3), attrs.evolve(_V17, reads_start_broker=True)),
    ((0, 16, 0), _V13),
    ((0, 13, 0), attrs.evolve(_V13, operator_abort=False, starts_with_model=False)),
    ((0, 0, 0), _V12),
)

VERSIONS_RUN = ("0.12.16",)
"""The real versions on which `gjc-sdk selftest` has passed."""

_NUMBERS = re.compile(r"v?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", re.ASCII)


def dialect_of(version: str | None) -> Dialect:
    """Return a version's dialect. One that is unreadable or newer than we know gets the newest."""
    found = _NUMBERS.match(version or "")
    numbers = tuple(int(part or 0) for part in found.groups()) if found else ()
    # A build from source can call itself 0.0.0.
    return next(d for since, d in _SINCE if numbers >= since) if any(numbers) else NEWEST
