"""`tap.py DIRECTORY PROGRAM...`: run a program, and log each line that goes in and out.

It is run as a script for every recorded call, so it imports nothing of this package.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from io import BufferedReader, BytesIO


def main(directory: str, *argv: str) -> None:
    path = f"{directory}/{time.time_ns()}-{os.getpid()}.log"
    log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def note(kind: str, value: object) -> None:
        os.write(log, json.dumps([time.time(), kind, value]).encode() + b"\n")

    def relay(kind: str, source: BufferedReader, sink: BytesIO) -> None:
        with suppress(OSError), sink:
            for line in source:
                note(kind, line.decode(errors="replace"))
                sink.write(line)
                sink.flush()

    note("argv", argv)
    child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    inward = "in", sys.stdin.buffer, child.stdin
    threading.Thread(target=relay, args=inward, daemon=True).start()
    outward = threading.Thread(target=relay, args=("out", child.stdout, sys.stdout.buffer))
    outward.start()
    status = child.wait()
    outward.join(2)  # A broker that GJC started may hold the pipe.
    note("exit", status)
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main(*sys.argv[1:])
