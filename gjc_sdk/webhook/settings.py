"""Where events go and how. The URL and the secret never pass through argv, a repr or an error."""

from __future__ import annotations

import ipaddress
import json
import os
import stat
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import attrs

from gjc_sdk._base.files import read_text, write_atomically, writing_to
from gjc_sdk._base.json import JsonObject, loads, loads_by_hand
from gjc_sdk._base.paths import is_whole, user_path
from gjc_sdk._base.spans import seconds_in
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import positive
from gjc_sdk.errors import UsageError
from gjc_sdk.webhook.signing import SCHEMES

SCHEMA, VERSION = "gjc-sdk.webhook-settings", 1
FILE_NAME = "webhook.json"
PREFIX = "GJC_SDK_WEBHOOK_"

_MAX_FILE_BYTES = 64 * 2**10
_SPANS = {"timeout", "backoff", "max_backoff"}
_NOT_TEXT = {*_SPANS, "rate_limit", "max_events", "reply_command"}


def _invalid(message: str) -> UsageError:
    return UsageError("invalid_settings", message)


def _words(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(name.strip().casefold() for name in names if name.strip())
    return names


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@attrs.frozen(kw_only=True)
class Settings:
    """A receiver of events. Each attribute is a key of the file, and a variable.

    A variable, such as `GJC_SDK_WEBHOOK_URL`, takes precedence over the file, which may have
    comments. Redirects are not followed. Another machine is reached through the HTTP or SOCKS 5
    proxy in `HTTPS_PROXY` or `ALL_PROXY`, unless `NO_PROXY` names it. The outbox is also full at
    256 MiB, and the watcher then stops with an error.

    With the target `chat`, each event is a request to Hermes's model, and each reply a
    `gjc-sdk.reply` document. That run is not limited to tools that read, so prefer a route.

    Attributes:
        url: HTTPS, or HTTP to loopback.
        secret: The route's secret, or for `chat` the API key.
        events: The types or categories to send. Empty means all.
        signature: Whose headers to sign with: `hermes` or `mc-agent`.
        target: `webhook`, or `chat` for Hermes's OpenAI-compatible endpoint.
        rate_limit: Requests a minute; 0 for no limit.
        timeout: Seconds for one request. By default 30, and 300 for `chat`.
        backoff: The first pause after a failure, in seconds. It doubles up to `max_backoff`.
        max_events: How many events the outbox holds before it is full.
        trigger: For `chat`, what a line of chat must contain to be sent.
        model: For `chat`, the model to ask for.
        reply_file: For `chat`, the file to which each reply is appended.
        reply_command: For `chat`, the program and arguments that get each reply on stdin.
    """

    url: str = attrs.field(repr=False)
    secret: str = attrs.field(repr=False)
    events: tuple[str, ...] = attrs.field(default=(), converter=_names)
    signature: Literal["hermes", "mc-agent"] = attrs.field(default="hermes", converter=_lower)
    target: Literal["webhook", "chat"] = attrs.field(default="webhook", converter=_lower)
    rate_limit: int = 30
    timeout: float | None = None
    backoff: float = 1.0
    max_backoff: float = 60.0
    max_events: int = 100_000
    trigger: str = "@agent"
    model: str = "hermes-agent"
    reply_file: str | None = attrs.field(default=None, converter=_path)
    reply_command: tuple[str, ...] = attrs.field(default=(), converter=_words, repr=False)

    def __attrs_post_init__(self) -> None:
        for name in ("url", "secret", "trigger", "model"):
            text = getattr(self, name)
            if not isinstance(text, str) or not text.strip() or not text.isprintable():
                raise _invalid(f"{name} must be one line of text.")
        for name, least in (("rate_limit", 0), ("max_events", 1)):
            if type(number := getattr(self, name)) is not int or number < least:
                raise _invalid(f"{name} must be a whole number, {least} or more.")
        for name in ("events", "reply_command"):
            words = getattr(self, name)
            if not isinstance(words, tuple) or not all(isinstance(word, str) for word in words):
                raise _invalid(f"{name} must be a list of strings.")
        for name, choices in (("signature", tuple(SCHEMES)), ("target", ("webhook", "chat"))):
            if getattr(self, name) not in choices:
                raise _invalid(f"{name} must be {' or '.join(choices)}.")
        positive("timeout", 1 if self.timeout is None else self.timeout)
        positive("backoff", self.backoff)
        positive("max_backoff", self.max_backoff)
        _check_url(self.url)
        if self.target == "chat":
            self._check_chat()

    def _check_chat(self) -> None:
        if bool(self.reply_file) == bool(self.reply_command):
            raise _invalid("The chat target needs one sink: reply_file or reply_command.")
        file = self.reply_file
        if file and not (isinstance(file, str) and is_whole(file)):
            raise _invalid("reply_file must be an absolute path.")
        if not self.secret.isascii() or self.secret != self.secret.strip():
            raise _invalid("secret must be ASCII with no space around it, to serve as an API key.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_url(text: str) -> None:
    import httpx  # The parser that will send it, so that the two cannot disagree on the host.

    try:
        url = httpx.URL(text)
        is_valid = bool(url.host) and 0 < (80 if url.port is None else url.port) < 2**16
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid or url.scheme not in ("http", "https"):
        raise _invalid("url must be a whole URL, such as http://127.0.0.1:8644/webhooks/gjc.")
    if url.userinfo:
        raise _invalid("url must not hold a user or a password.")
    if url.scheme == "http" and not is_loopback(url.host):
        raise _invalid("url must be HTTPS, unless its host is loopback.")


def write_settings(path: str | os.PathLike[str], settings: Settings) -> None:
    """Save the settings in a file that only you can read. A newer release's file is refused."""
    file = user_path(path)
    with writing_to(file):
        if file.exists():
            _check_version(file, _parse(file))
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, file_content(settings), mode=0o600)


def file_content(settings: Settings) -> bytes:
    chosen = attrs.asdict(settings, filter=lambda field, value: value != field.default)
    return (json.dumps({"schema": SCHEMA, "version": VERSION, **chosen}, indent=2) + "\n").encode()


def load_settings(
    path: str | os.PathLike[str] | None = None, *, environ: Mapping[str, str] | None = None
) -> Settings | None:
    """Read the settings from the environment, and take those that it lacks from a file.

    Returns:
        The settings, or `None` if the URL or the secret is not set. Delivery is then off.
    """
    values = {} if path is None else _from_file(user_path(path))
    for name in attrs.fields_dict(Settings):
        variable = PREFIX + name.upper()
        if text := (os.environ if environ is None else environ).get(variable):
            values[name] = text
        if name in _NOT_TEXT and isinstance(values.get(name), str):
            values[name] = _from_text(name, values[name])
    if not values.get("url") or not values.get("secret"):
        return None
    try:
        return Settings(**values)
    except UsageError as error:
        where = f"the {PREFIX}* variables" + (f" or in {path}" if path else "")
        raise _invalid(f"{error.message} Correct it in {where}.") from None


def find_settings(named: Path | None, state_dir: Path) -> Settings:
    """Load the settings as the commands do, for which delivery being off is an error."""
    usual = state_dir / FILE_NAME
    path = named or os.environ.get(f"{PREFIX}CONFIG") or (usual if os.path.lexists(usual) else None)
    if (settings := load_settings(path)) is None:
        raise UsageError(
            "delivery_off",
            f"Delivery is off. Set both {PREFIX}URL and {PREFIX}SECRET, "
            f"or url and secret in {path or usual}, which only you may read.",
        )
    return settings


def _from_text(name: str, text: str) -> Any:
    try:
        return seconds_in(name, text) if name in _SPANS else loads(text)
    except (ValueError, UsageError):
        return text  # Refused by `Settings`, which knows what it should have been.


def _from_file(path: Path) -> JsonObject:
    values = _parse(path)
    status = path.stat()
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise UsageError(
            "insecure_file",
            f"{path} holds a secret, so it must be yours and closed to others. "
            "Run chmod 600 on it.",
        )
    _check_version(path, values)
    known = attrs.fields_dict(Settings)
    for key in values.keys() - {*known, "schema", "version"}:
        advice = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
        raise _invalid(f"{path} has the unknown key '{excerpt(key, 40)}'.{advice}")
    return {key: value for key, value in values.items() if key in known and value is not None}


def _parse(path: Path) -> JsonObject:
    text = read_text(path, limit=_MAX_FILE_BYTES)
    try:
        document = loads_by_hand(text)
    except ValueError as error:
        raise _invalid(f"{path} is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise _invalid(f"{path} must hold one JSON object.")
    values = {key.strip().lower().replace("-", "_"): value for key, value in document.items()}
    if len(values) < len(document):
        raise _invalid(f"{path} has the same key twice. Remove one.")
    return values


def _check_version(path: Path, values: JsonObject) -> None:
    if values.get("schema", SCHEMA) != SCHEMA:
        raise _invalid(f"{path} is not a {SCHEMA} file.")
    if values.get("version", VERSION) != VERSION:
        raise UsageError(
            "unsupported_version",
            f"{path} is not of version {VERSION}, and was left as it is. Upgrade gjc-sdk.",
        )
