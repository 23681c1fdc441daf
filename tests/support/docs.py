"""The examples in the manual and the skills."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """Return the fenced blocks of one language on a page, named from the repository's root."""
    text = (ROOT / page).read_text(encoding="utf-8")
    fence = rf"^( *)```{language}(?: [^\n]*)?\n(.*?)^\1```"
    return [dedent(code) for _, code in re.findall(fence, text, re.MULTILINE | re.DOTALL)]


def run_python(page):
    """Run a page's Python blocks, one after the other, and return the names that they made."""
    names = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), names)
    return names
