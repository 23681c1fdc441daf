"""The list of sessions, and the doctor's report."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from rich.console import Group, RenderableType

from gjc_sdk.cli.config import Setting
from gjc_sdk.cli.views.parts import ago, plain, table
from gjc_sdk.cli.views.texts import known
from gjc_sdk.discover.doctor import Diagnosis
from gjc_sdk.discover.rows import Session, Sessions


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


def diagnosis(report: Diagnosis, file: Path, settings: Sequence[Setting]) -> RenderableType:
    drawn = table("", "")
    drawn.show_header, drawn.columns[0].style, drawn.columns[0].no_wrap = False, "bold", True
    version = report.gjc_version
    drawn.add_row("Repository", plain(report.repo))
    drawn.add_row("GJC", plain(shlex.join(report.program) if report.program else "not found"))
    drawn.add_row("Version", plain(version.get() or known(version)))
    if report.dialect:
        drawn.add_row("Served as", plain(f"GJC {report.dialect}"))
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
    for key, value, origin in settings:
        text = ", ".join(value) if isinstance(value, tuple) else value
        text = str(value).lower() if isinstance(value, bool) else text
        style = "dim" if origin == "default" else ""
        origins.add_row(key, plain(text or "none"), plain(origin), style=style)
    return Group(drawn, "", origins)
