"""What a session offers or holds: its models, its skills and its queued messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import attrs

from gjc_sdk._base.records import extras, readable, wire
from gjc_sdk.classify.field import Field
from gjc_sdk.classify.rules import label_list
from gjc_sdk.inspect.paging import Pager

T = TypeVar("T")

MODELS = "models.list/current"
SKILLS = "skill.list/state"
QUEUE = "queue.messages.list"


@attrs.frozen(kw_only=True)
class Model:
    """A model that GJC knows. It may still lack a credential for it.

    Attributes:
        thinking_levels: What `set_thinking` takes for it.
        current: Whether the session uses it.
        thinking: The session's thinking level, on the current model.
    """

    provider: str
    id: str
    name: str | None = None
    context_window: int | None = wire("contextWindow", default=None)
    reasoning: bool | None = None
    thinking_levels: tuple[str, ...] = wire("thinking.validLevels", default=())
    current: bool | None = None
    thinking: str | None = wire("currentThinkingLevel", default=None)
    extra: Mapping[str, Any] = extras()

    @property
    def selector(self) -> str:
        """Its name as `provider/id`, which `model=` takes when a session starts."""
        return f"{self.provider}/{self.id}"


@attrs.frozen(kw_only=True)
class Skill:
    """A workflow of GJC's that `invoke_skill` can start."""

    name: str
    description: str | None = None
    extra: Mapping[str, Any] = extras()


@attrs.frozen(kw_only=True)
class QueuedMessage:
    """A message that waits for the agent. `mode` is `steer` or `followUp`."""

    id: str
    text: str
    mode: str | None = None
    extra: Mapping[str, Any] = extras()


async def read_list(pager: Pager, query: str, kind: type[T]) -> Field[tuple[T, ...]]:
    page = await pager.read(query)
    records, misfits = readable(page.items, kind)
    return label_list(records, query, page.at, whole=page.whole and not misfits)
