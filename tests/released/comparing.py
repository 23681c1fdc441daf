"""Comparing what a release stored with what is read of it today."""

# What version 2 calls the keys of the Coordinator's turn.
TURN_KEYS = {
    "status": "recorded",
    "error_code": "reason",
    "error_message": "message",
    "questions": "pending",
    "streaming": "working",
    "created_at": "accepted_at",
}
STATES = {
    "completed": ("succeeded", None),
    "planned": ("succeeded", "planned"),
    "stalled": ("unknown", "stalled"),
    "queued": ("running", "queued"),
}
# These say nothing of their own, or only guide the runner, which `test_work_goes_on.py` covers.
NOT_IN_A_RESULT = {"version", "reply_whole", "digest", "create_ref", "made_session", "cost_before"}


def cut_to(old, new):
    """Drop the keys that a later release added, so that the rest can be compared."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def assert_whole(stored, written_again):
    if stored.get("schema") == "gjc-sdk.diff":  # Its note was one fixed sentence.
        stored = {key: stored[key] for key in stored.keys() - {"note"}} | {"version": 2}
    is_upgraded = stored["version"] != written_again["version"]
    expected = in_todays_words(stored, is_spent(stored)) if is_upgraded else stored
    if stored.get("schema") == "gjc-sdk.question":  # It has moved under a key.
        written_again = written_again["question"] | {"schema": written_again["schema"]}
    assert cut_to(expected, written_again) == expected


def is_spent(value):
    if isinstance(value, dict):
        return value.get("quota_spent") is True or any(map(is_spent, value.values()))
    return False


def in_todays_words(old, spent):
    if isinstance(old, list):
        return [in_todays_words(item, spent) for item in old]
    if not isinstance(old, dict):
        return old
    new = {key: in_todays_words(old[key], spent) for key in old.keys() - NOT_IN_A_RESULT}
    if "recommended" in new:  # An option of the Coordinator's.
        new["value"] = new.pop("id")
    if "answerable" in new:  # Its question.
        new["tag"] = new.pop("status")
        new["extra"] = new.get("extra", {}) | {"session_id": new.pop("session_id")}
    if "state" in new and "turn_id" in new:
        new = {TURN_KEYS.get(key, key): value for key, value in new.items()}
    if "state" in new and ("turn_id" in new or "cursor" in new):  # A session keeps its `state`.
        new["status"], reason = STATES.get(new["state"], (new["state"], None))
        new |= {"reason": reason} if reason else {}
        del new["state"]
    return new | {"status": "exhausted"} if spent and new.get("status") == "failed" else new
