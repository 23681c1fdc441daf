"""Choosing a session's model and thinking level without changing the user's saved default.

GJC saves a model that is set on a running session as the default for all later sessions, unless
the host has `model.select`. It does not save a profile or a thinking level. Some versions save a
model that is named when a session starts, but only for a user who has a default profile.
"""

from __future__ import annotations

import attrs

from gjc_sdk._base.json import JsonObject, list_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.classify.field import items_of
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.discover.rows import Session
from gjc_sdk.errors import CommandError, GjcError, SetupError, UsageError
from gjc_sdk.inspect.asks import read_capabilities
from gjc_sdk.inspect.lists import MODELS, Model, read_list
from gjc_sdk.inspect.paging import Pager
from gjc_sdk.operate.controls import control
from gjc_sdk.operate.inputs import checked_text
from gjc_sdk.operate.writer import Receipt, Writer, before_sending
from gjc_sdk.transport.default_profile import refuse_if_replaced

PROFILE = "gajae-code/"

_SET_MODEL = "model.set"
_SELECT = "model.select"
_SET_THINKING = "thinking.set"
_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
_USE_A_PROFILE = f"name one of GJC's model profiles as {PROFILE}PROFILE"


async def at_start(writer: Writer, model: str | None, deadline: Deadline) -> JsonObject:
    """Return the input that makes a create, a fork or a resume start with this model."""
    if model is None:
        return {}
    if checked_text(model, "model").startswith(PROFILE):
        return {"modelPreset": model.removeprefix(PROFILE)}
    if not (await writer.router.program.dialect(deadline)).starts_with_model:
        raise SetupError(
            "unsupported",
            f"This GJC can use {excerpt(model)} only by saving it as your default model. Upgrade "
            f"to GJC 0.16 or later, or {_USE_A_PROFILE}.",
        )
    return {"modelId": model}


async def keep_default(writer: Writer, input: JsonObject, deadline: Deadline) -> None:
    """Refuse a create, a fork or a resume whose input would change the saved default."""
    if model := input.get("modelId"):
        program = writer.router.program
        await refuse_if_replaced(program, model, input["cwd"], deadline, instead=_USE_A_PROFILE)


async def after_start(
    writer: Writer,
    receipt: Receipt,
    row: Session | None,
    model: str | None,
    thinking: str | None,
    deadline: Deadline,
) -> None:
    """See that a new session has its model, and set its thinking level."""
    wanted = None if model is None or model.startswith(PROFILE) else model
    if wanted is None and model is not None and receipt.result.get("reused") is True:
        raise CommandError(
            "model_not_set",
            "The session was running already, so it keeps its model. Use set-model.",
            certainty="not-applied",
            session_id=receipt.session_id,
        )
    if wanted is None and thinking is None:
        return
    try:
        row = row or await writer.reader.select(receipt, deadline)
        current = await _current(writer, row, deadline.share(0.6))
        # GJC passes over a key that it does not know, so its yes does not cover the model.
        if wanted is not None and (current is None or not _names(wanted, current)):
            found = "could not be read" if current is None else f"is {current.selector}"
            raise CommandError("model_not_set", f"Its model {excerpt(found)}.")
        if thinking is not None:
            level = _level_of(current, thinking)
            await control(writer.approved(), _SET_THINKING, row.id, {"level": level}, deadline)
    except GjcError as error:
        raise CommandError(
            "model_not_set",
            f"Session {receipt.session_id} was started, but not as you chose. {error.message} "
            "Close it, or use it as it is.",
            certainty="applied",
            op_ref=receipt.op_ref,
            session_id=receipt.session_id,
        ) from error


async def set_model(writer: Writer, session: SessionRef, model: str, deadline: Deadline) -> Receipt:
    if checked_text(model, "model").startswith(PROFILE):
        return await control(writer, _SET_MODEL, session, {"id": model}, deadline)
    provider, _, model_id = model.partition("/")
    with before_sending():
        row = await writer.select(_SET_MODEL, session, deadline, greet=False)
        async with Pager(writer.router, row, deadline) as pager:
            operations = list_at(await read_capabilities(pager), "operations")
        if _SELECT not in operations:
            starts_with_model = (await writer.router.program.dialect(deadline)).starts_with_model
            other_way = ", or close the session and resume it with that model" * starts_with_model
            raise SetupError(
                "unsupported",
                f"GJC would save {excerpt(model)} as your default model, so it was not set. "
                f"Instead, {_USE_A_PROFILE}{other_way}.",
            )
        if not (provider and model_id):
            raise UsageError("invalid_argument", "Name the model as provider/model.")
    selection = {"provider": provider, "modelId": model_id, "scope": "session"}

    async def submit(own: Deadline) -> object:
        return await writer.router.cli.control(row, _SELECT, selection, own)  # It has no other way.

    receipt = await control(writer, _SET_MODEL, row.id, {"id": model}, deadline, submit=submit)
    if receipt.result.get("durability") == "session":
        return receipt
    return attrs.evolve(receipt, message="GJC says that this may also have changed its settings.")


async def set_thinking(
    writer: Writer, session: SessionRef, level: str, deadline: Deadline
) -> Receipt:
    checked_text(level, "level")
    with before_sending():
        row = await writer.select(_SET_THINKING, session, deadline, greet=False)
        level = _level_of(await _current(writer, row, deadline.share(0.6)), level)
    return await control(writer, _SET_THINKING, row.id, {"level": level}, deadline)


def _level_of(model: Model | None, given: str) -> str:
    """GJC acknowledges any word as a level, so we hold it against the model's own list."""
    level = checked_text(given, "level").strip().lower()
    if model is None:
        raise CommandError(
            "model_unreadable",
            "The session's model could not be read, so the level could not be checked.",
        )
    # A profile's row does not list the levels of the model behind it.
    levels = _LEVELS if model.selector.startswith(PROFILE) else model.thinking_levels
    if level not in levels:
        raise UsageError(
            "invalid_argument",
            f"'{excerpt(level)}' is not a thinking level of {excerpt(model.selector)}. Its "
            f"levels are: {excerpt(', '.join(levels)) or 'none'}.",
        )
    return level


async def _current(writer: Writer, row: Session, deadline: Deadline) -> Model | None:
    async with Pager(writer.router, row, deadline) as pager:
        models = [
            model for model in items_of(await read_list(pager, MODELS, Model)) if model.current
        ]
    return next(iter(models), None)


def _names(wanted: str, model: Model) -> bool:
    """GJC also takes a model without its provider, and with `:level` after it."""
    spellings = {wanted.casefold(), wanted.casefold().rpartition(":")[0]}
    return not spellings.isdisjoint({model.selector.casefold(), model.id.casefold()})
