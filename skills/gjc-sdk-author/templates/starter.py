#!/usr/bin/env python3
"""Send one prompt to a repository's GJC session with gjc_sdk, and say what became of it.

Usage: starter.py REPO < prompt.txt
"""

import sys
import uuid

import gjc_sdk


def main(repo: str) -> int:
    prompt = sys.stdin.buffer.read().decode("utf-8-sig")
    with gjc_sdk.Client(repo, approver=gjc_sdk.AllowList("turn.prompt")) as gjc:
        snap = gjc.snapshot()
        if snap.state.get() != gjc_sdk.State.IDLE:
            print(f"Not known to be idle: {snap.state}")
            return 1
        # Known before the send, so that `gjc-sdk status` finds the prompt even after a crash.
        op_ref = uuid.uuid4().hex
        print(f"Session {snap.session_id}, reference {op_ref}", file=sys.stderr)
        outcome = gjc.wait(gjc.send(snap.session_id, prompt, op_ref=op_ref))
    print(outcome.to_json(indent=2))
    return 0 if outcome.status is gjc_sdk.Status.SUCCEEDED else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
    except gjc_sdk.GjcError as error:
        sys.exit(f"{error.code}: {error}")
