import gjc_sdk

with gjc_sdk.Client(".") as gjc:
    for session in gjc.sessions():
        try:
            gjc.select(session.id)
        except gjc_sdk.SelectionError as refusal:
            print(session.id, "may not be driven:", refusal.code)
        else:
            name = gjc.snapshot(session).metadata.name.get("no known title")
            print(session.id, "may be driven:", repr(name))
