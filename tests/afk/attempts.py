"""An attempt's directory as the orchestrator lays it out, and things for a runner to do there."""

from tests.support.repos import git

DONE = "<promise>DONE</promise>"
BLOCKED = "<promise>BLOCKED</promise>"
WRITES = "session.create,turn.prompt,session.close"

PLACEHOLDER = "<!-- inner agent appends progress/blockers here across attempts -->"
HANDOFF = f"""\
# Issue #12 — Fix the parser [AFK]

source: https://example.invalid/shop/issues/12
runner: hermes
started: 2026-05-16T12:00:00-03:00
attempt: 2

<issue-body>
Write the word marzipan into work.txt.
</issue-body>

<agent-notes>
{PLACEHOLDER}
</agent-notes>
"""

COMMIT = "grep -o marzipan ../handoff.md > work.txt && git add work.txt && git commit -qm Work"
LEAVE_NOTE = (
    "sed '$d' ../handoff.md > ../new && printf 'Need the staging URL.\\n</agent-notes>\\n'"
    " >> ../new && mv ../new ../handoff.md"
)
# Longer than any test, and short enough that a failed one leaves nothing for long.
HANG = "sleep 300"


def make_worktree(repo):
    path = repo / ".red/tmp/work-wA1B2-i12/worktree"
    git(repo, "worktree", "add", "--quiet", "-b", "afk/wA1B2/12-parser", path)
    path.with_name("handoff.md").write_text(HANDOFF, encoding="utf-8")
    return path


def sh(script):
    return ["sh", "-c", script]


def say(*lines):
    return "printf '%s\\n' " + " ".join(f"'{line}'" for line in lines)
