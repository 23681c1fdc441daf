"""What a program loads. The direction of imports is checked by `lint-imports`."""

import subprocess
import sys

import pytest

FACE = {"client", "blocking_client", "errors"}
CORE = FACE | {"_base", "classify", "transport", "discover", "inspect", "operate"}


def loaded_by(code):
    argv = [sys.executable, "-c", f"import gjc_sdk, sys\n{code}\nprint(*sys.modules)"]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    return set(output.splitlines()[-1].split())


def packages(modules):
    return {name.split(".")[1] for name in modules if name.startswith("gjc_sdk.")}


def test_importing_loads_the_core_and_nothing_that_is_not_needed():
    libraries = "click httpx jsonschema mcp psutil rich ruamel sqlite3 tenacity uvicorn"

    loaded = loaded_by("gjc_sdk.Client")

    assert packages(loaded) == CORE
    assert loaded & set(libraries.split()) == set()


@pytest.mark.slow
def test_reading_a_hint_loads_only_the_add_on_that_it_names():
    loaded = loaded_by("import typing; typing.get_type_hints(gjc_sdk.Client.tail)")

    assert packages(loaded) - CORE == {"core", "live"}


@pytest.mark.slow
def test_a_command_that_only_reads_loads_nothing_that_drives_a_turn():
    loaded = loaded_by("import gjc_sdk.cli.main, gjc_sdk.cli.read")

    assert packages(loaded) - CORE == {"cli", "core", "doctor", "storage"}
    assert not loaded & {"gjc_sdk.core.driving", "gjc_sdk.operate.following"}
