"""One function masks credentials in all that we report. What was asked for arrives whole."""

import pytest

from gjc_sdk import GjcError
from gjc_sdk._base.text import scrub
from gjc_sdk.coordinator.refusals import successful
from gjc_sdk.inspect.records import ToolCall
from gjc_sdk.transport import envelope

SAID, SHOWN = "No login with password=hunter2", "No login with password=[redacted]"


def test_keys_and_text_are_masked_at_any_depth_but_counts_and_cursors_are_not():
    kept = {"tokens": {"input": 3}, "checkpointToken": "abc", "apiKey": None}
    given = kept | {"a": [{"secret": [1], "answer_binding": "b", "note": SAID}]}

    hidden = {"secret": ["[redacted]"], "answer_binding": "[redacted]"}
    assert scrub(given) == kept | {"a": [hidden | {"note": SHOWN}]}
    assert scrub(given, keep_text=True) == kept | {"a": [hidden | {"note": SAID}]}


@pytest.mark.parametrize("judge", [envelope.successful, successful])
def test_an_errors_details_are_masked_like_its_message(judge):
    reply = {"ok": False, "error": {"code": "spawn_failed", "message": SAID, "diagnostic": SAID}}
    with pytest.raises(GjcError) as caught:
        judge(reply, "start_session")

    assert caught.value.details["diagnostic"] == SHOWN
    assert "hunter2" not in str(caught.value.to_dict())


def test_a_tools_summary_is_masked_and_its_arguments_are_whole():
    call = ToolCall(id="1", name="bash", arguments={"command": SAID})
    assert (call.summary, call.arguments["command"]) == (SHOWN, SAID)


def test_a_reply_arrives_whole(connect, session):
    session.say(SAID)
    assert connect().last_reply().require() == SAID
