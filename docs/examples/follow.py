from pathlib import Path

import gjc_sdk

with gjc_sdk.Client(".") as gjc:
    session = gjc.select()
    saved = Path(f"{session.id}.position")
    transcript = gjc.transcript(session, after=saved.read_text() if saved.exists() else None)

    if transcript.gap:
        print("Some entries may have been missed.")
    for entry in transcript.entries.require():  # Raises unless every entry was read whole.
        print(entry.role, repr(entry.text))
    for file in gjc.diff(session).files.require():
        print(repr(file.path), f"+{file.added} -{file.removed}")
    if transcript.position:
        saved.write_text(transcript.position)
