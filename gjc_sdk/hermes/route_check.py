"""Each way in which an installed route is open or broken, judged by what Hermes will read."""

from __future__ import annotations

import http.client
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from gjc_sdk._base.json import JsonObject, loads, object_at
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import plugin_files
from gjc_sdk.hermes import route as routes
from gjc_sdk.hermes.changes import mode_of
from gjc_sdk.hermes.commands import STANDALONE, gateway_command
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.findings import REINSTALL, REPAIR, Finding
from gjc_sdk.hermes.record import Route
from gjc_sdk.hermes.settings import CONFIG, ROUTES, is_on, is_profile, lookup, names_at
from gjc_sdk.toolkit import setup as toolkit
from gjc_sdk.webhook.settings import is_loopback

_PROBE_SECONDS = 5


def findings(route: Route, editor: Editor) -> Iterator[Finding]:
    subscription = object_at(editor.settings(ROUTES).data, routes.name_of(route))
    yield from _listener(route, editor)
    yield from _tools(route, editor)
    if subscription:
        yield from _secret(subscription, editor)
        yield from _run(route, subscription)
        yield from _target(subscription)
    yield from _sender(route, subscription, editor.home)


def _port(editor: Editor) -> Any:
    return routes.forced_port(editor.home) or routes.configured_port(editor)


def _listener(route: Route, editor: Editor) -> Iterator[Finding]:
    config = editor.settings(CONFIG).data
    if not is_on(lookup(config, *routes.ENABLED), default=False):
        yield Finding("broken", "listener_off", f"The webhook platform is off. {REINSTALL}")
    others = routes.other_routes(editor, routes.name_of(route))
    if not others and not is_loopback(str(lookup(config, *routes.HOST_KEY) or "every interface")):
        message = f"The gateway does not listen on loopback alone. {REPAIR}"
        yield Finding("open", "listener_exposed", message)
    if routes.name_of(route) in others:
        message = (
            "A route in Hermes's settings has the name of ours, and gets its tools. Rename it."
        )
        yield Finding("open", "route_replaced", message)
    if _port(editor) != route.port:
        message = f"The gateway's port is no longer {route.port}. {REINSTALL}"
        yield Finding("broken", "port_changed", message)
    elif not _answers(route.port):
        yield Finding(
            "broken",
            "gateway_down",
            f"No webhook listener answers at {routes.HOST}:{route.port}. "
            f"Run `{gateway_command(editor.home)}`. If it is running, install aiohttp into "
            "Hermes's environment and restart it." + f" {STANDALONE}" * is_profile(editor.home),
        )


def _answers(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(routes.HOST, port, _PROBE_SECONDS)) as connection:
            connection.request("GET", "/health")
            with connection.getresponse() as response:
                return object_at(loads(response.read(4096))).get("platform") == "webhook"
    except (OSError, ValueError, http.client.HTTPException):
        return False


def _tools(route: Route, editor: Editor) -> Iterator[Finding]:
    server = object_at(editor.settings(CONFIG).data, "mcp_servers", toolkit.SERVER)
    included = set(names_at(server, "tools", "include"))
    if server and route.toolkit and not (included and included <= set(toolkit.READ_TOOLS)):
        message = f"{toolkit.SERVER} is not limited to the toolkit's read tools. {REPAIR}"
        yield Finding("open", "toolkit_can_write", message)


def _secret(subscription: JsonObject, editor: Editor) -> Iterator[Finding]:
    if not routes.is_strong(subscription.get("secret")):
        yield Finding(
            "open",
            "weak_secret",
            "The route's secret is missing, short, INSECURE_NO_AUTH, or a ${VARIABLE}, which "
            f"Hermes takes literally. {REINSTALL}",
        )
    if (mode_of(path := editor.home / ROUTES) or 0) & 0o077:
        message = f"Others can open {path}. Take the secret out of it. {REINSTALL}"
        yield Finding("open", "secret_exposed", message)


def _run(route: Route, subscription: JsonObject) -> Iterator[Finding]:
    prompt = subscription.get("prompt")
    if not isinstance(prompt, str) or prompt.lstrip()[:1] in ("", "{", "/"):
        message = f"The prompt does not start with fixed text that marks the data. {REPAIR}"
        yield Finding("open", "prompt_unguarded", message)
    if subscription.get("script") != plugin_files.GUARD:
        message = f"The route would run without the plugin, which limits its tools. {REPAIR}"
        yield Finding("open", "guard_missing", message)
    if subscription.get("enabled") is False:
        yield Finding("broken", "route_disabled", f"The route is disabled. {REPAIR}")
    if names_at(subscription, "skills")[:1] != [routes.skill_of(route)]:
        message = f"The route does not load the skill {routes.skill_of(route)}. {REPAIR}"
        yield Finding("broken", "route_skill", message)
    if subscription.get("deliver_only"):
        message = f"With deliver_only, no run takes place. {REPAIR}"
        yield Finding("broken", "deliver_only", message)
    if keys := [key for key in ("events", "filters") if subscription.get(key)]:
        message = f"The route's {keys[0]} can ignore events. Filter in the sender's file instead."
        yield Finding("warning", "route_filters", message)
    if subscription.get("cron_job"):
        message = f"After Hermes 0.19, the route's cron_job runs with that job's tools. {REPAIR}"
        yield Finding("open", "route_cron_job", message)
    if subscription.get("profile", "default") != "default":
        message = f"After Hermes 0.19, the route's profile moves it to another address. {REPAIR}"
        yield Finding("broken", "route_profile", message)


def _target(subscription: JsonObject) -> Iterator[Finding]:
    platform, extra = subscription.get("deliver"), object_at(subscription, "deliver_extra")
    if any("{" in str(value) for value in extra.values()):
        message = f"The delivery target is filled in from the event. {REPAIR}"
        yield Finding("open", "target_from_event", message)
        return
    where = extra.get("chat_id") or f"{extra.get('repo', '')}#{extra.get('pr_number', '')}"
    try:
        routes.delivery(f"{platform}:{where}".removesuffix("#").removesuffix(":"))
    except UsageError:
        yield Finding("broken", "no_target", f"The route names no whole target. {REPAIR}")


def _sender(route: Route, subscription: JsonObject, home: Path) -> Iterator[Finding]:
    path = routes.sender_file(route)
    try:
        settings = routes.read_sender(route, home)
    except UsageError as error:
        is_open = error.code == "insecure_file"
        code = "secret_exposed" if is_open else "sender_unreadable"
        yield Finding("open" if is_open else "broken", code, error.message)
        return
    if settings is None:
        message = f"{path} is gone, or has no url or secret. {REINSTALL}"
        yield Finding("broken", "sender_missing", message)
        return
    if settings.url != routes.url_of(route):
        yield Finding("broken", "sender_url", f"{path} sends events elsewhere. {REPAIR}")
    signs_alike = (settings.signature, settings.target) == ("hermes", "webhook")
    if subscription and not (signs_alike and settings.secret == subscription.get("secret")):
        message = f"{path} signs otherwise than the route verifies. {REINSTALL}"
        yield Finding("broken", "sender_signature", message)
