"""The directory that a run lives in, and the processes that belong to it."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import attrs
import psutil

# What a program needs in order to start. Credentials, proxies and GJC's settings stay behind.
_INHERITED = ("PATH", "LANG", "LC_ALL", "USER", "LOGNAME", "LD_LIBRARY_PATH", "GJC_PACKAGE_DIR")
_SWITCHES = {
    "GJC_NO_TITLE": "1",  # A title costs a request that no check expects.
    "GJC_AUTH_NO_BORROW": "1",  # Or GJC may read another application's login.
    "GJC_BASH_NO_LOGIN": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",  # Bun's crash reports.
    "GIT_CONFIG_NOSYSTEM": "1",
    "SHELL": "/bin/bash",
}
_GIT_SETTINGS = "[user]\nname = Selftest\nemail = selftest@example.invalid\n"
_ENDING_SECONDS = 10.0


@attrs.frozen
class Scratch:
    """A new directory with a random name."""

    root: Path

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def agent_dir(self) -> Path:
        return self.home / ".gjc/agent"

    @property
    def taps(self) -> Path:
        """Where each check's calls are logged, if the run is recorded."""
        return self.root / "taps"

    def enter(self, proxy: str) -> None:
        """Make this the only home that the current process and its children know.

        Args:
            proxy: Where to send every web request that is not for this machine.
        """
        self.home.mkdir()
        (self.home / ".gitconfig").write_text(_GIT_SETTINGS)
        (temporary := self.root / "tmp").mkdir()
        kept = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        os.environ.clear()
        os.environ.update(kept | _SWITCHES | proxies, HOME=str(self.home), TMPDIR=str(temporary))
        os.environ.update({name.upper(): value for name, value in proxies.items()})
        os.chdir(self.home)

    def processes(self) -> set[psutil.Process]:
        """Find what was started with this home, and the children of that.

        GJC's broker and hosts detach themselves, so ancestry alone would miss them. Nothing but
        this run gives a process this home.
        """
        found: set[psutil.Process] = set()
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get("HOME") == str(self.home):
                    found.update([process], process.children(recursive=True))
        return found

    def remove(self) -> list[int]:
        """End the run's processes and delete its files. Return the ids of any that live on."""
        give_up = time.monotonic() + _ENDING_SECONDS
        # One may start another just before it dies.
        while (left := self.processes()) and time.monotonic() < give_up:
            for process in left:
                with suppress(psutil.Error):
                    process.kill()  # psutil refuses if the id has passed to another process.
            time.sleep(0.05)
        shutil.rmtree(self.root, ignore_errors=True)
        return sorted(process.pid for process in left)
