import sys

import gjc_sdk

session, seconds = sys.argv[1], float(sys.argv[2])

with gjc_sdk.Client(".") as gjc:
    try:
        waited = gjc.wait_until(session, lambda s: s.state.require() != "working", timeout=seconds)
    except gjc_sdk.SelectionError as refusal:
        sys.exit("gone" if refusal.code == "not_live" else f"not known: {refusal.code}")

state, since = waited.snapshot.state.get(), waited.unchanged_since.get()
if state == "working" and since:
    quiet = waited.snapshot.finished_at - since
    print("perhaps stuck" if quiet.total_seconds() > seconds / 2 else "working")
else:
    print(state or f"not known: {waited.snapshot.state.reason}")
