"""The models on offer, the one that a session uses, and the user's saved default."""

from __future__ import annotations

import os

from .codec import decode, encode
from .errors import GjcError, required_text
from .store import WORLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session
    from .store import Store

    Json = dict[str, Any]

_DEFAULT = "scripted/scripted"
_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh"]
_TRAITS = {"contextWindow": 1_000_000, "maxTokens": 200_000}
_BUILT_IN = [
    {"id": name, "name": name, **_TRAITS, "reasoning": name == "other"}
    for name in ("scripted", "other")
]


def agent_directory() -> str | None:
    """This process's agent directory, if its only provider is a scripted model on loopback."""
    directory = os.environ.get("GJC_CODING_AGENT_DIR") or os.path.expanduser("~/.gjc/agent")
    try:
        providers = _read(directory, "models.yml")["providers"]
        port = providers["scripted"]["baseUrl"].removeprefix("http://127.0.0.1:")
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    scripted = len(providers) == 1 and port.removesuffix("/v1").isdecimal()
    return os.path.abspath(directory) if scripted else None


def provider(directory: str | None) -> Json:
    if directory is None:
        return {"models": _BUILT_IN}
    found: Json = _read(directory, "models.yml")["providers"]["scripted"]
    return found


def find(directory: str | None, name: str) -> Json | None:
    offered = provider(directory)["models"]
    return next((model for model in offered if name.removeprefix("scripted/") == model["id"]), None)


def saved_default(store: Store, directory: str | None = None) -> str:
    if directory and os.path.exists(f"{directory}/config.yml"):
        return str(_read(directory, "config.yml").get("modelRoles", {}).get("default", _DEFAULT))
    return str(store.read(WORLD).get("defaultModel", _DEFAULT))


def choose(session: Session, name: str) -> None:
    """Start a session on a model, which is named as in the settings: `provider/id[:level]`."""
    name, _, level = name.partition(":")
    session.note(model=name.rpartition("/")[2], thinking=level or None)


def listing(session: Session) -> list[Json]:
    rows = []
    for model in provider(session.agent_dir)["models"]:
        row = {"provider": "scripted"} | {key: model[key] for key in _BUILT_IN[0]}
        row["thinking"] = {"validLevels": ["off"]}
        row["current"] = model["id"] == session.model
        if model["reasoning"]:
            limits = {"minLevel": "minimal", "maxLevel": "xhigh", "mode": "effort"}
            row["thinking"] = {"validLevels": _LEVELS, **limits}
            if row["current"] and session.data.get("thinking"):
                row["currentThinkingLevel"] = session.data["thinking"]
        rows.append(row)
    return rows


def set_model(session: Session, given: Json, _sender: str) -> Json:
    name, level = required_text(given, "id"), given.get("thinkingLevel")
    if (model := find(session.agent_dir, name)) is None:
        raise GjcError("invalid_input", f"Model {name} was not found.")
    session.note(model=model["id"])
    if level is None:
        if session.store.legacy:
            _save_default(session, f"scripted/{model['id']}")
        return {"changed": True}
    set_thinking(session, {"level": level}, _sender)
    _save_default(session, f"scripted/{model['id']}:{level}")
    return {"provider": "scripted", "modelId": model["id"], "thinkingLevel": level}


def set_thinking(session: Session, given: Json, _sender: str) -> Json:
    """GJC says that it has changed whatever it is given, and takes the nearest level it has."""
    level = required_text(given, "level")
    if (find(session.agent_dir, session.model) or {}).get("reasoning"):
        level = _LEVELS[-1] if level == "max" else level
        session.note(thinking=level if level in _LEVELS else None)
    return {"changed": True}


def _save_default(session: Session, name: str) -> None:
    with session.store.edit() as world:
        world["defaultModel"] = name
    if (directory := session.agent_dir) and os.path.exists(f"{directory}/config.yml"):
        settings = _read(directory, "config.yml")
        settings.setdefault("modelRoles", {})["default"] = name
        with open(f"{directory}/config.yml", "wb") as file:
            file.write(encode(settings))


def _read(directory: str, name: str) -> Any:
    with open(f"{directory}/{name}", "rb") as file:
        return decode(file.read())
