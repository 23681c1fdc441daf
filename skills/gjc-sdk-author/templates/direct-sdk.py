#!/usr/bin/env python3
"""Inspect or control one GJC session through `gjc sdk session`, with the standard library only.

    direct-sdk.py --repo DIR --session-id ID
    direct-sdk.py --repo DIR --session-id ID --mode control --operation turn.prompt --input JSON

A control prints a challenge on stderr and needs it typed back on stdin. With `--input -`, the
line before that one holds the JSON, so that no text shows in `ps`. Needs GJC 0.17.3 or newer.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
from pathlib import Path
from typing import Any

QUERIES = (
    "session.metadata",
    "context.get",
    "goal.list/get",
    "todo.list",
    "workflow.gates.list",
    "session.stats",
)
CONTROLS = (
    "turn.prompt",
    "turn.steer",
    "turn.follow_up",
    "ask.answer",
    "workflow.gate_answer",
    "todo.replace",
    "session.switch",
    "session.rename",
)
SECRET_KEY = re.compile(r"secret|token|password|credential|authorization|api[_-]?key", re.I)
# GJC's own limits add up to 75 s. Ending it sooner would turn a known outcome into an unknown one.
TIME_LIMIT = 90
# Even a read makes GJC write into the checkout. Only these folders of a session hold work.
STATE = ("**/.gjc/state/", "**/.gjc/_session-*/*")
WORK = ("plans", "specs", "ultragoal", "reports", "rlm", "autoresearch")


class CallError(Exception):
    def __init__(self, reason: str, envelope: Any = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.envelope = envelope


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def redacted(value: Any) -> Any:
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if isinstance(value, dict):
        return {k: "[REDACTED]" if SECRET_KEY.search(k) else redacted(v) for k, v in value.items()}
    return value


def gjc(repo: str, *arguments: str, stdin: Any = None) -> Any:
    """Return a successful reply. Missing JSON is a failure, and stderr is never passed on."""
    flags = ["--json"] if stdin is None else ["--json-input-stdin", "--json"]
    try:
        done = subprocess.run(
            [os.environ.get("GJC_BIN") or "gjc", "sdk", "session", *arguments, *flags],
            cwd=repo,
            input=b"" if stdin is None else json.dumps(stdin).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=TIME_LIMIT,
        )
    except OSError:
        raise CallError("gjc_missing") from None
    except subprocess.TimeoutExpired:
        raise CallError("timeout") from None
    try:
        reply = redacted(json.loads(done.stdout.decode()))
    except (ValueError, RecursionError):
        reply = None
    if at(reply, "schema") == "gjc.command-error":
        raise CallError(str(at(reply, "error", "code")), reply)
    if done.returncode != 0 or at(reply, "ok") is not True:
        raise CallError("gjc_too_old" if done.returncode == 2 else "protocol_error")
    return reply


def ignore_state(repo: str) -> None:
    """Keep GJC's runtime state, which holds the session's token, out of every commit."""
    ask = ["git", "rev-parse", "--git-path", "info/exclude"]
    try:
        found = subprocess.run(ask, cwd=repo, capture_output=True, timeout=TIME_LIMIT)
        if found.returncode != 0:
            return  # It is no repository.
        path = Path(repo, os.fsdecode(found.stdout.removesuffix(b"\n")))
        old = path.read_bytes() if path.exists() else b""
        if not {line.encode() for line in STATE}.issubset(old.splitlines()):
            lines = ["", *STATE, *(f"!**/.gjc/_session-*/{folder}/" for folder in WORK), ""]
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as file:
                file.write(("\r\n" if b"\r\n" in old else "\n").join(lines).encode())
    except (OSError, subprocess.TimeoutExpired) as error:
        print(f"Could not have Git ignore GJC's runtime state: {error}", file=sys.stderr)


def live_host(repo: str, session_id: str) -> list[Any]:
    """Identify the session's host. GJC itself would also serve another repository's session."""
    rows = at(gjc(repo, "list", "--scope=repo"), "result", "sessions")
    if not isinstance(rows, list):
        raise CallError("protocol_error")
    found = [row for row in rows if at(row, "sessionId") == session_id]
    if len(found) != 1:
        raise CallError("ambiguous_session" if found else "not_in_repository")
    if found[0].get("live") is not True or not found[0].get("endpointGeneration"):
        raise CallError("not_live")
    ignore_state(repo)
    return [found[0].get(key) for key in ("pid", "endpointGeneration", "hostIncarnation")]


def unavailable(query: str, error: CallError) -> dict[str, Any]:
    failure = {"failure": error.envelope} if error.envelope else {}
    return {"status": "unavailable", "source": query, "reason": error.reason, **failure}


def read(repo: str, session_id: str, query: str) -> dict[str, Any]:
    try:
        reply = gjc(repo, "raw", "query", session_id, f"--query={query}")
    except CallError as error:
        return unavailable(query, error)
    items = at(reply, "page", "items")
    if not isinstance(items, list) or any(
        at(i, "reason") == "goal_state_unavailable" for i in items
    ):
        return {"status": "unknown", "source": query, "reason": "unreadable"}
    if at(reply, "page", "complete") is True and not any(at(item, "error") for item in items):
        return {"status": "confirmed", "source": query, "value": reply}
    if not items:
        return {"status": "unknown", "source": query, "reason": "partial"}
    return {"status": "inferred", "source": query, "reason": "partial", "value": reply}


def inspect(repo: str, session_id: str) -> dict[str, Any]:
    try:
        host = live_host(repo, session_id)
    except CallError as error:
        return {query: unavailable(query, error) for query in QUERIES}
    entries = {query: read(repo, session_id, query) for query in QUERIES}
    try:
        doubt = None if live_host(repo, session_id) == host else "host_changed"
    except CallError:
        doubt = "host_unverified"
    for entry in entries.values():
        if doubt and "value" in entry:
            entry.update(status="stale", reason=doubt)
    return entries


def control(repo: str, session_id: str, operation: str, payload: dict[str, Any]) -> Any:
    live_host(repo, session_id)
    if operation == "workflow.gate_answer":
        payload["expectedSessionId"] = session_id
    if operation in ("turn.prompt", "turn.steer"):
        payload.setdefault("clientRef", secrets.token_hex(16))
    digest = hashlib.sha256(json.dumps([session_id, operation, payload]).encode()).hexdigest()
    challenge = f"APPROVE {session_id} {operation} {digest[:16]} {secrets.token_hex(8)}"
    sys.stderr.write(f"Approval required: {challenge}\nType the exact challenge: ")
    sys.stderr.flush()
    if sys.stdin.buffer.readline().strip() != challenge.encode():
        raise CallError("not_approved")
    live_host(repo, session_id)  # A person may have taken minutes.
    if "clientRef" in payload:
        print(f"Reference: {json.dumps(payload['clientRef'])}", file=sys.stderr, flush=True)
    try:
        return gjc(
            repo, "raw", "control", session_id, f"--op={operation}", "--confirm", stdin=payload
        )
    except CallError as error:
        if at(error.envelope, "error", "outcomeCertainty") != "not-applied":
            print("It may have been applied. Look it up, and do not repeat it.", file=sys.stderr)
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description="Inspect or control one GJC session.")
    parser.add_argument("--repo", required=True)
    parser.add_argument("--session-id", required=True)
    parser.add_argument("--mode", choices=("inspect", "control"), default="inspect")
    parser.add_argument("--operation", choices=CONTROLS)
    parser.add_argument("--input", default="{}", help="a JSON object, or - for a line of stdin")
    args = parser.parse_args()
    if not os.path.isdir(args.repo) or not re.fullmatch(r"\w[\w.:-]*", args.session_id, re.ASCII):
        parser.error("--repo must be a directory, and --session-id an exact id")
    if os.getenv("GJC_SDK_BROKER_AUTOSTART") is None:
        os.putenv("GJC_SDK_BROKER_AUTOSTART", "0")  # A look must not start a broker.
    if args.mode == "inspect":
        result = inspect(args.repo, args.session_id)
        print(json.dumps({"sessionId": args.session_id, "result": result}, indent=2))
        return 0 if any(entry["status"] != "unavailable" for entry in result.values()) else 1

    text = sys.stdin.buffer.readline() if args.input == "-" else os.fsencode(args.input)
    try:
        payload = json.loads(text.decode("utf-8-sig"))
    except ValueError:
        payload = None
    if not args.operation or not isinstance(payload, dict) or redacted(payload) != payload:
        parser.error("a control needs --operation, and as --input a JSON object without secrets")
    try:
        result = control(args.repo, args.session_id, args.operation, payload)
    except CallError as error:
        if error.envelope:
            print(json.dumps(error.envelope))
            return 2 if at(error.envelope, "error", "category") == "usage" else 1
        print(f"{args.operation} failed: {error.reason}", file=sys.stderr)
        return 1
    print(json.dumps({"sessionId": args.session_id, "result": result}, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(main())
