"""The commands that we advise, written to run in the user's shell and act on the right home."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from gjc_sdk.errors import UsageError
from gjc_sdk.hermes.servers import OUR_COMMAND
from gjc_sdk.hermes.settings import (
    CONFIG,
    YamlSettings,
    absolute,
    effective_home,
    is_on,
    is_profile,
    lookup,
    root_of,
    variables,
)

STANDALONE = (
    "A Hermes newer than 0.19 starts a profile's own gateway only if that profile's "
    f"{CONFIG} sets gateway.standalone to true."
)

# At the start of a text, or after a backtick.
_COMMAND = re.compile(r"(?:^|(?<=`))(?:gjc-sdk( hermes \w+|(?= \w+ --))|hermes(?= ))")


def runnable(advice: str, home: Path) -> str:
    """Give each command in a text the path and the options that it needs."""
    root, profile = root_of(home), home.name if is_profile(home) else "default"
    hermes, options = "hermes", ""
    if home != effective_home(root):
        hermes, options = f"hermes -p {profile}", f" --profile {profile}"
    if root != absolute(os.environ.get("HERMES_HOME", "").strip() or "~/.hermes"):
        hermes = f"HERMES_HOME={shlex.quote(str(root))} hermes -p {profile}"
        options = f" --home {shlex.quote(str(root))} --profile {profile}"

    def written(found: re.Match[str]) -> str:
        if found[0] == "hermes":
            return hermes
        return _our_program() + (found[1] + options if found[1] else "")

    return _COMMAND.sub(written, advice)


def _our_program() -> str:
    script, found = Path(sys.executable).with_name("gjc-sdk"), shutil.which("gjc-sdk")
    if not script.exists():
        return "gjc-sdk" if found else shlex.join(OUR_COMMAND)
    return "gjc-sdk" if found and script.samefile(found) else shlex.quote(str(script))


def is_multiplexed(home: Path) -> bool:
    """Say whether this is a profile, and the default profile's gateway serves all profiles."""
    if is_profile(home):
        with suppress(UsageError):
            config = YamlSettings(root_of(home) / CONFIG).data
            nested = lookup(config, "gateway", "multiplex_profiles")
            is_set = is_on(config.get("multiplex_profiles", nested), default=False)
            return is_on(variables(root_of(home)).get("GATEWAY_MULTIPLEX_PROFILES"), default=is_set)
    return False


def gateway_command(home: Path) -> str:
    return "hermes gateway run --force" if is_multiplexed(home) else "hermes gateway run"
