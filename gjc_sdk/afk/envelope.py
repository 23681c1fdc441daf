"""The comment that tells an issue how an attempt went, in the orchestrator's format. No I/O.

It has two readers. GitHub renders it, and the orchestrator searches its source for tags and pastes
its sections into the next handoff. What a runner wrote must stay text for both.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime

from gjc_sdk._base.text import fenced, printable, scrub
from gjc_sdk.afk.attempt import Attempt, Verdict

# For each section, so that even with the longest fences the whole fits GitHub's 65,536.
_SECTION_CHARACTERS = 20_000
_LONGEST_FENCE = 100

_MARKUP = re.compile(r"[<>&`~\[\]\\*_#@|$]|^[ \t]*[-=]+[ \t]*$", re.MULTILINE)
_ORCHESTRATOR_TAG = re.compile(
    r"<(?=/?(?:details|summary|issue-body|agent-notes|previous-(?:attempt|worker)|human-guidance"
    r"|standing-orders|handoff-enrichment|prev-failure-context|thread-discussion|(?:notes|drop|log)\b))",
    re.IGNORECASE,
)


def write_envelope(attempt: Attempt, worker: str | None, number: int) -> str:
    name = f"worker `{worker or 'unknown'}`"
    if attempt.status == Verdict.EXHAUSTED:
        when = f"after {moment(attempt.resets_at)}" if attempt.resets_at else "later"
        return (
            f"Attempt {number} by {name} ran out of quota after {duration(attempt.duration)}. "
            f"Its worktree is kept, and it can be tried again {when}.\n"
        )
    changes = attempt.changes.get()
    size = f"+{changes.added} -{changes.removed}" if changes else "unknown"
    summary = (
        f"{name} · status: {attempt.status} · duration: {duration(attempt.duration)}"
        f" · diff: {size} · attempt: {number}"
    )
    sections = {"notes": _as_text(scrub(attempt.notes) or "(none)")}
    if attempt.status == Verdict.NO_SENTINEL:
        sections["log"] = _fenced(attempt.tail or "(no output)")
    sections["diff"] = _as_text("\n".join([committed(attempt), *attempt.warnings]))
    body = "".join(
        f'<details data-section="{title}"><summary>{title}</summary>\n\n{text}\n\n</details>\n\n'
        for title, text in sections.items()
    )
    return (
        f'<details data-attempt-status="{attempt.status}"><summary>{summary}</summary>\n\n'
        f"{body}</details>\n"
    )


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest}s"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def committed(attempt: Attempt) -> str:
    """Say in a sentence what the attempt committed."""
    changes = attempt.changes.get()
    if changes is None:
        return f"What was committed is not known ({attempt.changes.reason})."
    if not changes.commits:
        return "Nothing was committed."
    return (
        f"{counted(changes.commits, 'commit')} on {changes.branch or 'a detached HEAD'}: "
        f"+{changes.added} -{changes.removed} in {counted(changes.files, 'file')}."
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _as_text(text: str) -> str:
    """Leave plain prose as it is, and fence whatever Markdown would act on."""
    shown = printable(text, multiline=True)
    return _fenced(text) if len(shown) > _SECTION_CHARACTERS or _MARKUP.search(shown) else shown


def _fenced(text: str) -> str:
    text = _ORCHESTRATOR_TAG.sub("&lt;", printable(text, multiline=True))
    text = re.sub(f"`{{{_LONGEST_FENCE - 1}}}(?=`)", r"\g<0> ", text)
    if len(text) > _SECTION_CHARACTERS:
        text = f"(cut)\n{text[-_SECTION_CHARACTERS:]}"
    return fenced(text)
