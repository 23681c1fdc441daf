import gjc_sdk

with gjc_sdk.Client(".", approver=gjc_sdk.AllowList("workflow.gate_answer")) as gjc:
    waited = gjc.wait_until(None, lambda snap: bool(snap.gates.pending.require()))

    for gate in waited.snapshot.gates.pending.get(()):
        choice = input(f"{gate.prompt!r} {[option.label for option in gate.options]} ")
        # Sent only if the gate is still pending, and its schema takes this answer.
        receipt = gjc.answer(waited.snapshot.session_id, gate, gjc_sdk.Answer.choose(choice))
        print("applied:", receipt.applied.get("not known"))
