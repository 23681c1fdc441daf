"""Any read query by name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from gjc_sdk._base.json import copy_of
from gjc_sdk._base.text import scrub
from gjc_sdk._base.time import Deadline
from gjc_sdk.classify.field import Field
from gjc_sdk.classify.rules import label_list
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.errors import UsageError
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.inspect.reader import Reader

_NAME = re.compile(r"\w[\w./-]{0,99}", re.ASCII)


async def read_raw(
    reader: Reader,
    session: SessionRef,
    name: str,
    input: Mapping[str, Any] | None,
    deadline: Deadline,
) -> Field[Any]:
    if not _NAME.fullmatch(name):
        raise UsageError(
            "invalid_argument", "That is not a query's name, such as runtime.jobs.list."
        )
    input = copy_of(input)

    async def read(pager: Pager) -> Field[Any]:
        page = await pager.read(name, input)
        if page.keyed:
            return Field.confirmed(scrub(page.items[0], keep_text=True), name, page.at)
        return label_list(tuple(scrub(page.items, keep_text=True)), name, page.at, whole=page.whole)

    return await reader.field_of(session, name, read, deadline)
