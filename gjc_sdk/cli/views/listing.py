"""Lists: of sessions, of what one session has, and of the doctor's findings."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType

from gjc_sdk.cli.views.parts import ago, in_quotes, plain, table
from gjc_sdk.cli.views.texts import known
from gjc_sdk.core import Field, Job, Session, Sessions, items_of

if TYPE_CHECKING:
    from gjc_sdk.core.driving import Model, QueuedMessage, Skill
    from gjc_sdk.doctor import Diagnosis


def sessions(listing: Sessions) -> RenderableType:
    drawn = table("session", "status", "heartbeat", "directory")
    drawn.columns[0].no_wrap = drawn.columns[1].no_wrap = True
    for session in sorted(listing, key=lambda session: not session.live):
        drawn.add_row(
            plain(session.id),
            plain(_status(session), "green" if _status(session).startswith("live") else "dim"),
            plain(ago(session.last_heartbeat_at) or "?", "dim"),
            plain(session.cwd),
        )
    is_whole = listing.complete and not listing.unreadable
    none = plain(f"No {'' if is_whole else 'readable '}sessions in scope {listing.scope}.")
    warnings = (plain(f"! {warning}", "yellow") for warning in listing.warnings)
    return Group(drawn if listing.sessions else none, *warnings)


def _status(session: Session) -> str:
    for holds, word in (
        (session.deleted, "deleted"),
        (session.ambiguous, "ambiguous"),
        (session.terminal_uncertain, "uncertain"),
        (session.in_terminal and session.live, "live, in a terminal"),
        (session.live is None, "unknown"),
        (not session.live, "not live"),
        (not session.endpoint_generation, "no endpoint"),
    ):
        if holds:
            return word
    return "live"


def models(field: Field[tuple[Model, ...]]) -> RenderableType:
    rows = [
        (
            model.selector,
            f"{model.context_window:,}" if model.context_window else "?",
            ", ".join(model.thinking_levels),
        )
        for model in items_of(field)
    ]
    # Last, since GJC knows thousands.
    in_use = (
        plain(f"In use: {model.selector}, thinking {model.thinking or 'unknown'}.")
        for model in items_of(field)
        if model.current
    )
    return Group(_list("Models", field, ("model", "context", "thinking levels"), rows), *in_use)


def skills(field: Field[tuple[Skill, ...]]) -> RenderableType:
    rows = [(skill.name, skill.description or "") for skill in items_of(field)]
    return _list("Skills", field, ("skill", "description"), rows)


def queue(field: Field[tuple[QueuedMessage, ...]]) -> RenderableType:
    rows = [(m.mode or "?", in_quotes(m.text)) for m in items_of(field)]
    return _list("Queued messages", field, ("kind", "message"), rows)


def jobs(field: Field[tuple[Job, ...]]) -> RenderableType:
    rows = [
        (j.id, j.kind or "?", j.status or "?", ago(j.started_at), in_quotes(j.label or ""))
        for j in items_of(field)
    ]
    return _list("Jobs", field, ("job", "kind", "status", "started", "what it runs"), rows)


def _list(
    name: str, field: Field[Any], headings: Sequence[str], rows: Sequence[Sequence[str]]
) -> RenderableType:
    drawn = table(*headings)
    drawn.columns[0].no_wrap = True
    for row in rows:
        drawn.add_row(*map(plain, row))
    total = plain(f"{name}: {len(rows) if field.has_value else 'not read'}; {known(field)}.")
    return Group(drawn, total) if rows else total


def diagnosis(report: Diagnosis, file: Path) -> RenderableType:
    drawn = table("", "")
    drawn.show_header, drawn.columns[0].style, drawn.columns[0].no_wrap = False, "bold", True
    version = report.gjc_version
    drawn.add_row("Repository", plain(report.repo))
    drawn.add_row("GJC", plain(shlex.join(report.program) if report.program else "not found"))
    drawn.add_row("Version", plain(version.get() or known(version)))
    if report.dialect:
        drawn.add_row("Treated as", plain(f"GJC {report.dialect}"))
    for check in report.transports:
        if check.works:
            used = ", and is used" * (check.transport == report.transport)
            drawn.add_row(check.transport, plain(f"works{used}", "green"))
        elif check.code == "gjc_too_old" and report.transport:
            drawn.add_row(check.transport, plain("not in this GJC, and not needed", "dim"))
        else:
            drawn.add_row(check.transport, plain(f"fails ({check.code}). {check.message}", "red"))
    for note in report.notes:
        drawn.add_row("Note", plain(note))
    drawn.add_row("Settings", plain(f"{file}{'' if file.exists() else ' (there is none)'}"))
    origins = table("setting", "value", "from")
    origins.columns[1].max_width = 60
    for setting in report.settings:
        key, value, origin = setting.key, setting.value, setting.origin
        text = ", ".join(value) if isinstance(value, list) else value
        text = str(value).lower() if isinstance(value, bool) else text
        text = f"{value:g}" if isinstance(value, float) else text
        style = "dim" if origin == "default" else ""
        origins.add_row(key, plain(text or "none"), plain(origin), style=style)
    return Group(drawn, "", origins)
