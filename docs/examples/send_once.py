import uuid
from pathlib import Path

import gjc_sdk

saved = Path("prompt.json")

with gjc_sdk.Client(".", approver=gjc_sdk.AllowList("turn.prompt")) as gjc:
    if saved.exists():
        handle = gjc_sdk.Handle.from_json(saved.read_text())
    else:
        handle = gjc_sdk.Handle(gjc.select().id, uuid.uuid4().hex)
        saved.write_text(handle.to_json())  # Before the send, so that a crash cannot lose it.
        gjc.send(handle.session_id, "Round the totals to cents.", op_ref=handle.op_ref)

    outcome = gjc.wait(handle)
    print(outcome.status, repr(outcome.reply.get()))
