"""The way to a receiver: straight, or through the proxy that the environment names for it."""

from __future__ import annotations

import re
import ssl
import urllib.request

import httpx

from gjc_sdk.errors import UsageError
from gjc_sdk.webhook.settings import is_loopback


def transport_to(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    try:
        return httpx.AsyncHTTPTransport(
            proxy=proxy_for(url),
            trust_env=not is_loopback(url.host),
            # Loading the certificates is slow, and plain HTTP has no use for them.
            verify=url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )
    except OSError as error:
        raise UsageError(
            "invalid_settings",
            f"Cannot load the trusted certificates: {error.strerror}. Check SSL_CERT_FILE.",
        ) from None


def proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """Choose the one proxy that applies. httpx would fail on any that it cannot use."""
    # A proxy would take a plain request off the machine.
    if is_loopback(url.host):
        return None
    proxies = urllib.request.getproxies()
    kind = next((kind for kind in (url.scheme, "all") if kind in proxies), None)
    if kind is None or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    address = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    try:
        # GNOME and others write a SOCKS 5 proxy as socks://.
        return httpx.Proxy(re.sub("^socks:", "socks5:", address))
    except (ValueError, httpx.InvalidURL):
        # It may hold a password, so it is not quoted.
        raise UsageError(
            "invalid_settings",
            f"{kind.upper()}_PROXY must be an http, https, socks5 or socks5h URL. "
            "Correct it, or put the receiver's host in NO_PROXY.",
        ) from None
