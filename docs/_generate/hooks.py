"""MkDocs's hooks. They put what the code knows into the pages, as the site is built.

A line `<!-- generated: NAME ARGUMENT -->` becomes what the function of that name returns. A line
that holds only a link to a file in `examples/` becomes that file's text. Neither is inside a code
block, where a formatter would rewrite it.
"""

import json
import re
from importlib.metadata import version
from pathlib import Path

import api_pages
import codes
import skill_pages
import tables
import verified
from mkdocs.structure.files import File

DOCS = Path(__file__).parents[1]
CHANGELOG = (DOCS.parent / "CHANGELOG.md").read_text("utf-8")
VERSION = (
    f"This manual describes gjc-sdk {version('gjc-sdk')}"
    + " with the changes that the changelog lists as unreleased" * ("## Unreleased" in CHANGELOG)
    + ". `gjc-sdk --version` shows yours."
)
MAKERS = {
    "api": api_pages.page,
    "commands": tables.commands,
    "documents": tables.documents,
    "events": tables.events,
    "fields": api_pages.fields,
    "labels": tables.labels,
    "writes": tables.writes,
    "codes": codes.sections,
    "skills": skill_pages.overview,
    "templates": skill_pages.templates,
    "verified": verified.section,
    "version": lambda: VERSION,
}
LONGEST_WORD = 28  # A longer one may not fit on a narrow screen.
# The search engine reads a leading dash as "without this word", so no option could be found.
IGNORE_DASHES = r"""addEventListener("message", ({data: message}) => {
  if (typeof message.data === "string") message.data = message.data.replace(/(^|\s)-+/g, "$1");
});
"""


def on_files(files, config):
    for path, text in skill_pages.pages():
        files.append(File.generated(config, path, content=text))
    files.append(File.generated(config, "changelog.md", content=CHANGELOG))


def on_page_markdown(markdown, **_):
    markdown = re.sub(
        r"^\[[^\]]+\]\((examples/[\w.]+)\)$",
        lambda hit: tables.listing(DOCS / hit[1]),
        markdown,
        flags=re.MULTILINE,
    )
    return re.sub(
        r"<!-- generated: (\w+)(.*?) -->", lambda hit: MAKERS[hit[1]](*hit[2].split()), markdown
    )


def on_page_content(html, **_):
    html = re.sub(r"<code>(.*?)</code>(</pre>)?", _wrappable, html, flags=re.DOTALL)
    return re.sub(r"<table>.*?</table>", lambda hit: _labelled(hit[0]), html, flags=re.DOTALL)


def _wrappable(hit):
    """Keep a browser from wrapping code at a hyphen, and mark the lines of a block."""
    pieces = re.split(r"(<[^>]*>)", hit[1])
    pieces[::2] = [re.sub(r"[\w.-]*-[\w.-]+", _whole, text) for text in pieces[::2]]
    code = "".join(pieces)
    return f"<code>{re.sub('.+', _line, code) if hit[2] else code}</code>{hit[2] or ''}"


def _whole(hit):
    return f'<span class="word">{hit[0]}</span>' if len(hit[0]) <= LONGEST_WORD else hit[0]


def _line(hit):
    text = re.sub(r"<[^>]*>", "", hit[0])
    indent = len(text) - len(text.lstrip())
    return f'<span class="line" style="--indent: {indent}ch">{hit[0]}</span>'


def _labelled(table):
    """Give each cell its column's heading, which a narrow screen shows beside it."""
    heads = [re.sub(r'<.*?>|"', "", head) for head in re.findall(r"<th\b.*?>(.*?)</th>", table)]
    labels = iter(heads * table.count("<tr>"))
    return re.sub(r"<td\b", lambda _: f'<td data-label="{next(labels)}"', table)


def _tag_names(path):
    """Have a search for `run` or `require` lead with that command or method. Tags rank highest."""
    index = json.loads(path.read_text("utf-8"))
    for section in index["docs"]:
        if hit := re.fullmatch(
            r"(?:commands/#|api/\w+/#(?:Client|Field)\.)(\w+)", section["location"]
        ):
            section["tags"] = [hit[1]]
            section["boost"] = 0.1 if "_" in hit[1] else 1  # `send` goes before `send_and_wait`.
    path.write_text(json.dumps(index), "utf-8")


def on_post_build(config):
    _tag_names(Path(config.site_dir) / "search/search_index.json")
    (worker,) = Path(config.site_dir).glob("assets/javascripts/workers/search.*.js")
    worker.write_text(IGNORE_DASHES + worker.read_text("utf-8"), "utf-8")
