"""`@name`: a session by its title, or by the start of its id. No I/O."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from gjc_sdk._base.names import folded, marks_as_letters
from gjc_sdk._base.text import excerpt
from gjc_sdk.classify.field import Field
from gjc_sdk.errors import SelectionError

Titles = Mapping[str, Field[str]]
"""The title of each live session, by its id. A session with none has the reason `absent`."""

_SHORTEST_PREFIX = 6
_LONGEST_NAME = 32
# Joiners and variation selectors, which nobody could copy from a listing.
_UNSEEN = re.compile("[\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def is_name(session: str | None) -> bool:
    return session is not None and session.startswith("@")


def starts_id(name: str, session_id: str) -> bool:
    wanted = name.removeprefix("@").casefold()
    return bool(wanted) and session_id.casefold().startswith(wanted)


def slug(title: str) -> str:
    """Spell a title so that a shell needs no quotes: "Fix tax!" is `fix-tax`."""
    text = folded(_UNSEEN.sub("", title))
    words = re.finditer(r"[^\W_]+", marks_as_letters(text))
    return "-".join(text[word.start() : word.end()] for word in words)


def resolve(name: str, ids: Iterable[str], titles: Titles) -> str:
    """Return the id of the one session that an `@name` fits."""
    wanted, shown = name.removeprefix("@"), excerpt(name)
    by_id = [id for id in ids if starts_id(name, id)]
    by_title = [id for id, title in titles.items() if _fits(wanted, title.get(""))]
    found = tuple(dict.fromkeys(by_id + by_title))
    unread = tuple(id for id, title in titles.items() if _is_unread(title) and id not in found)
    if len(found) > 1:
        raise SelectionError(
            "several_candidates",
            f"{shown} fits {len(found)} sessions. Name one: {', '.join(map(excerpt, found[:10]))}.",
            candidates=found,
        )
    if unread and not by_id:
        raise SelectionError(
            "several_candidates" if found else "no_such_session",
            f"The title of session {excerpt(unread[0])} could not be read, so {shown} could mean "
            f"that one{' too' * bool(found)}. Use @ and the start of an id, as "
            "`gjc-sdk ps` shows it.",
            candidates=found + unread,
        )
    if not found:
        raise SelectionError(
            "no_such_session",
            f"No session's id starts like {shown}, and no live session has that title. "
            "`gjc-sdk ps` shows the names.",
            candidates=tuple(titles),
        )
    return found[0]


def names_for(ids: Iterable[str], titles: Titles) -> dict[str, str]:
    """Give each live session the `@name` that is easiest to type and fits only it."""
    ordered = sorted(set(ids) | set(titles))
    slugs = {id: slug(title.get("")) for id, title in titles.items()}
    counts, all_read = Counter(slugs.values()), not any(map(_is_unread, titles.values()))
    names = {}
    for index, id in enumerate(ordered):
        if id not in titles:
            continue
        word = slugs[id]
        is_free = all_read and 0 < len(word) <= _LONGEST_NAME and counts[word] == 1
        if not is_free or any(other.casefold().startswith(word) for other in ordered):
            neighbours = ordered[max(index - 1, 0) : index] + ordered[index + 1 : index + 2]
            shared = max((len(os.path.commonprefix([id, n])) for n in neighbours), default=0)  # noqa: RUF071
            word = id[: max(_SHORTEST_PREFIX, shared + 1)]
            word = id if counts[slug(word)] > (slugs[id] == slug(word)) else word
        names[id] = f"@{word}"
    return names


def _fits(wanted: str, title: str) -> bool:
    return bool(title) and (wanted == title or slug(wanted) == slug(title) != "")


def _is_unread(title: Field[str]) -> bool:
    return title.get() is None and title.reason != "absent"
