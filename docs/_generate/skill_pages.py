"""A page for each skill, with its references, and the listings of the templates."""

import re
from pathlib import Path

from tables import listing, table

ROOT = Path(__file__).parents[2]
SKILLS = [
    path.parent
    for folder in ("skills", "gjc_sdk/toolkit")
    for path in sorted(ROOT.glob(f"{folder}/*/SKILL.md"))
]


def _parts(skill):
    """Return a skill's description and its instructions."""
    _, head, body = (skill / "SKILL.md").read_text("utf-8").split("---\n", 2)
    return re.search(r"^description: (.*)", head, re.MULTILINE)[1], body


def _section(text, anchor):
    """Move a file's headings one level down, and point its links at the site's pages."""
    pieces = re.split(r"(^ *```.*?^ *```)", text, flags=re.MULTILINE | re.DOTALL)
    for index in range(0, len(pieces), 2):
        prose = re.sub(r"^#", "##", pieces[index], flags=re.MULTILINE)
        prose = re.sub(r"\]\((?:references/)?([\w-]+)\.md\)", r"](#file-\1)", prose)
        prose = re.sub(r"\]\(templates/([\w-]+)\.(\w+)\)", r"](../templates.md#\1\2)", prose)
        # Python-Markdown needs a blank line before a list, and the agents' Markdown does not.
        pieces[index] = re.sub(r"(?m)^(\w.*:)\n(?=- |1\. )", r"\1\n\n", prose)
    return re.sub(r"(?m)^## .*", rf"\g<0> {{#file-{anchor}}}", "".join(pieces), count=1)


def pages():
    for skill in SKILLS:
        references = sorted(skill.glob("references/*.md"))
        parts = [
            f"# {skill.name}",
            "This is the text of a [skill](../skills.md), as an agent reads it.",
            _section(_parts(skill)[1], "skill"),
            *(_section(path.read_text("utf-8"), path.stem) for path in references),
        ]
        # A search should lead to the manual first, and only then to what is written for agents.
        yield f"skills/{skill.name}.md", "---\nsearch: {boost: 0.3}\n---\n" + "\n\n".join(parts)


def overview():
    rows = ([f"[`{s.name}`](skills/{s.name}.md)", _parts(s)[0]] for s in SKILLS)
    return table(["Skill", "What it is for"], rows)


def templates():
    paths = sorted((path for path in ROOT.glob("templates/*.*")), key=lambda p: p.stat().st_size)
    return "\n".join(f"## {path.name}\n\n{listing(path)}" for path in paths)
