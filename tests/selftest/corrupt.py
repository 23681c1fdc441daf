"""`corrupt.py FAULT PROGRAM...`: run a GJC, and falsify one thing that it says."""

import json
import os
import subprocess
import sys


def never_streaming(value):
    if "isStreaming" in value:
        value["isStreaming"] = False


def no_gates(value):
    if any(isinstance(item, dict) and "gate_id" in item for item in value.get("items", ())):
        value["items"] = []


def zero_cost(value):
    if isinstance(value.get("cost"), float):
        value["cost"] = 0


def dropped_page(value):
    entries = [item for item in value.get("items", ()) if isinstance(item, dict) and "role" in item]
    if entries and value.get("complete") is False:
        value["items"] = []


def failure_called_ok(value):
    if value.get("status") == "failed":
        value.pop("error", None)
        outcome = {"kind": "stopped", "reason": "end_turn", "provenance": "agent"}
        value.update(status="terminal_ok", outcome=outcome)


def falsified(value, fault):
    """Apply a fault to every object, also to those in JSON that is inside a string."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            changed = falsified(json.loads(value), fault)
            # A cursor is JSON too, and must come back byte for byte.
            return value if changed == json.loads(value) else json.dumps(changed)
        except ValueError:
            return value
    if isinstance(value, list):
        return [falsified(item, fault) for item in value]
    if isinstance(value, dict):
        fault(value)
        return {key: falsified(item, fault) for key, item in value.items()}
    return value


if __name__ == "__main__":
    fault = globals()[sys.argv[1]]
    child = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, encoding="utf-8")
    for line in child.stdout:
        print(falsified(line.rstrip("\n"), fault), flush=True)
    os._exit(child.wait())
