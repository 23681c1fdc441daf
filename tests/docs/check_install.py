"""The manual's install commands, as printed. `make test-install` runs them, with a registry."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.docs import ROOT, blocks
from tests.support.repos import git, make_repo


def test_each_command_installs_a_working_package(tmp_path):
    checkout = make_repo(tmp_path / "checkout")
    for name in git(ROOT, "ls-files", ":!tests", ":!docs").splitlines():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, checkout / name)
    git(checkout, "add", ".")
    git(checkout, "commit", "--message", "All")
    commands = blocks("docs/index.md", "bash") + blocks("docs/upgrading.md", "bash")
    assert blocks("README.md", "bash")[0] == commands[0]

    # Each package is removed again, so that no command can pass on the work of another.
    by_pip = ".venv/bin/gjc-sdk --version && pip uninstall --yes gjc-sdk"
    by_uv = "$UV_TOOL_BIN_DIR/gjc-sdk --version && uv tool uninstall gjc-sdk"
    script = "".join(
        f"{c.strip()} && {by_uv if c[:2] == 'uv' else by_pip} || exit\n" for c in commands
    )
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_COMPILE": "0",  # For speed.
        "UV_TOOL_DIR": str(tmp_path / "tools"),
        "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
    }
    done = subprocess.run(
        ["sh", "-xc", script], cwd=checkout, env=env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
