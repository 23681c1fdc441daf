"""The models on offer, the one that a session uses, and the user's saved default."""

from __future__ import annotations

import os

from .codec import decode, encode
from .errors import GjcError, required_text
from .recordings import recording
from .store import WORLD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import Session
    from .store import Store

    Json = dict[str, Any]

# A few of the profiles that GJC has built in. No credential for their providers is there.
BUILT_IN_PROFILES = ["claude-opus", "codex-eco", "codex-medium", "codex-pro"]

_CATALOGUE_SIZE = 1000
_PROFILE = "gajae-code"
_OWN_PROFILES = {"other": {"model_mapping": {"default": "scripted/other"}}}
_DEFAULT = "scripted/scripted"
_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh"]
_TRAITS = {"contextWindow": 1_000_000, "maxTokens": 200_000}
_BUILT_IN = [
    {"id": name, "name": name, **_TRAITS, "reasoning": name == "other"}
    for name in ("scripted", "other")
]


def _named_directory() -> str:
    return os.environ.get("GJC_CODING_AGENT_DIR") or os.path.expanduser("~/.gjc/agent")


def default_profile() -> str | None:
    """The user's default profile. Only a test's settings count, never the developer's own."""
    import re
    import tempfile

    path = os.path.realpath(f"{_named_directory()}/config.yml")
    is_scratch = path.startswith(f"{os.path.realpath(tempfile.gettempdir())}/")
    if not (is_scratch or agent_directory()) or not os.path.exists(path):
        return None
    with open(path, encoding="utf-8") as file:
        found = re.search(r'modelProfile"?:[\s{]*"?default"?:\s*"?([\w.-]+)', file.read())
    return found[1] if found else None


def agent_directory() -> str | None:
    """This process's agent directory, if its only provider is a scripted model on loopback."""
    directory = _named_directory()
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


def _profiles(directory: str | None) -> Json:
    found: Json = _read(directory, "models.yml").get("profiles", {}) if directory else _OWN_PROFILES
    return found


def setting(directory: str | None, group: str) -> Json:
    has_file = directory and os.path.exists(f"{directory}/config.yml")
    return dict(_read(str(directory), "config.yml").get(group, {})) if has_file else {}


def saved_default(store: Store, directory: str | None = None) -> str:
    if directory and os.path.exists(f"{directory}/config.yml"):
        return str(_read(directory, "config.yml").get("modelRoles", {}).get("default", _DEFAULT))
    return str(store.read(WORLD).get("defaultModel", _DEFAULT))


def choose(session: Session, name: str) -> None:
    """Put a session on a profile, or on a model as the settings name it: `provider/id[:level]`."""
    profile = name.removeprefix(f"{_PROFILE}/") if name.startswith(f"{_PROFILE}/") else None
    if profile:
        name = _profiles(session.agent_dir)[profile]["model_mapping"]["default"]
    name, _, level = name.partition(":")
    session.note(model=name.rpartition("/")[2], thinking=level or None, profile=profile)


def wanted_at_start(store: Store, directory: str | None, given: Json) -> str | None:
    """The model or profile that a create, a fork or a resume names, for `choose`."""
    if store.since(0, 16) and (model := given.get("modelId")):
        if not find(directory, str(model).partition(":")[0]):
            raise GjcError("invalid_input", f'Model "{model}" not found.')
        if not store.since(0, 19) and default_profile():
            _save_default(store, directory, str(model))
        return str(model)
    if (profile := given.get("modelPreset")) is None:
        return None
    if profile in BUILT_IN_PROFILES:
        raise GjcError("spawn_failed", f'Model profile "{profile}" requires credentials.')
    if profile not in _profiles(directory):
        raise GjcError("unknown_model_profile", f'Unknown model profile "{profile}".')
    return f"{_PROFILE}/{profile}"


def listing(session: Session) -> list[Json]:
    """The models, and then the profiles. An active profile is current in place of its model."""
    rows, active = [], session.data.get("profile")
    for model in provider(session.agent_dir)["models"]:
        row = {"provider": "scripted"} | {key: model[key] for key in _BUILT_IN[0]}
        row["thinking"] = {"validLevels": ["off"]}
        row["current"] = model["id"] == session.model and not active
        if model["reasoning"]:
            limits = {"minLevel": "minimal", "maxLevel": "xhigh", "mode": "effort"}
            row["thinking"] = {"validLevels": _LEVELS, **limits}
        if row["current"] and session.data.get("thinking"):
            row["currentThinkingLevel"] = session.data["thinking"]
        rows.append(row)
    for name in _profiles(session.agent_dir):
        row = {"provider": _PROFILE, "id": name, "name": name, **_TRAITS, "reasoning": False}
        row |= {"thinking": {"validLevels": ["off"]}, "current": name == active}
        rows.append(row | ({"currentThinkingLevel": "inherit"} if name == active else {}))
    return rows


def catalogue() -> list[Json]:
    """GJC lists every model that it knows of, usable or not, and they fill more than a page."""
    recorded = recording("stream/controls")["frames"][2]["out"]["page"]["items"][0]
    recorded["thinking"]["defaultLevel"] = "high"
    return [recorded | {"id": f"{recorded['id']}-{number}"} for number in range(_CATALOGUE_SIZE)]


def profile_listing(session: Session) -> list[Json]:
    own = _profiles(session.agent_dir)
    return [
        {"id": name, "displayName": name, "source": source, "available": name in own}
        for source, names in (("builtin", BUILT_IN_PROFILES), ("configured", own))
        for name in names
    ]


def set_profile(session: Session, given: Json, _sender: str) -> Json:
    name = required_text(given, "id")
    if name in BUILT_IN_PROFILES:
        raise GjcError("internal", "Control operation failed.")
    if name not in _profiles(session.agent_dir):
        raise GjcError("invalid_input", f"Model profile {name} was not found.")
    choose(session, f"{_PROFILE}/{name}")
    return {"changed": True, "id": name}


def set_model(session: Session, given: Json, sender: str) -> Json:
    """A broker's host also saves a model as the user's default. It never saves a profile."""
    name, level = required_text(given, "id"), given.get("thinkingLevel")
    if name.startswith(f"{_PROFILE}/"):
        set_profile(session, {"id": name.removeprefix(f"{_PROFILE}/")}, sender)
        return {"changed": True}
    if (model := find(session.agent_dir, name)) is None:
        raise GjcError("invalid_input", f"Model {name} was not found.")
    session.note(model=model["id"], profile=None)
    if not session.terminal:
        _save_default(
            session.store,
            session.agent_dir,
            f"scripted/{model['id']}" + (f":{level}" if level else ""),
        )
    if level is None:
        return {"changed": True}
    set_thinking(session, {"level": level}, sender)
    return {"provider": "scripted", "modelId": model["id"], "thinkingLevel": level}


def select(session: Session, given: Json, _sender: str) -> Json:
    name = f"{given.get('provider')}/{given.get('modelId')}"
    is_exact = given.keys() == {"provider", "modelId", "scope"} and name.startswith("scripted/")
    if not (is_exact and given["scope"] in ("session", "global") and find(session.agent_dir, name)):
        raise GjcError("invalid_input", "The selection is not valid.")
    choose(session, name)
    if is_saved := given["scope"] == "global":
        _save_default(session.store, session.agent_dir, name)
    durability = "persisted" if is_saved else "session"
    return given | {"durability": durability, "applied": True, "application": "session"}


def set_thinking(session: Session, given: Json, _sender: str) -> Json:
    """GJC says that it has changed whatever it is given, and takes the nearest level it has."""
    level = required_text(given, "level")
    if (find(session.agent_dir, session.model) or {}).get("reasoning"):
        level = _LEVELS[-1] if level == "max" else level
        session.note(thinking=level if level in _LEVELS else None)
    return {"changed": True}


def _save_default(store: Store, directory: str | None, name: str) -> None:
    """Save a model as the default, which a default profile then gives way to."""
    with store.edit() as world:
        world["defaultModel"] = name
    if directory and os.path.exists(f"{directory}/config.yml"):
        settings = _read(directory, "config.yml")
        settings.pop("modelProfile", None)
        settings.setdefault("modelRoles", {})["default"] = name
        with open(f"{directory}/config.yml", "wb") as file:
            file.write(encode(settings))


def _read(directory: str, name: str) -> Any:
    with open(f"{directory}/{name}", "rb") as file:
        return decode(file.read())
