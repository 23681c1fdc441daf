"""Choosing a model never changes the saved default, and a goal's change is judged by its answer."""

import pytest

from gjc_sdk.testing import Turn
from tests.support.checks import refused, told
from tests.support.versions import CURRENT, OLDEST, RESIDENT, on

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def current(gjc, session):
    return next(model for model in gjc.models(session).require() if model.current)


@on(CURRENT, RESIDENT)
def test_a_session_starts_with_its_model_and_level(gjc, sim):
    created = gjc.create_session(model="scripted/other", thinking="High")

    model = current(gjc, created)
    assert (model.selector, model.thinking) == ("scripted/other", "high")
    assert (sim.default_model, sim.calls("model.set")) == ("scripted/scripted", [])


@pytest.mark.slow
@on(RESIDENT)
def test_a_closed_session_resumes_with_another_model(gjc, session):
    session.say("Remember this.")
    session.close()

    assert current(gjc, gjc.resume_session(session.id, model="scripted/other")).id == "other"


@on(OLDEST, RESIDENT)
def test_a_model_that_gjc_would_save_is_not_set(gjc, sim, session):
    with refused("unsupported") as caught:
        gjc.set_model(session.id, "scripted/other")

    assert "gajae-code/PROFILE" in caught.value.message
    assert gjc.set_model(session.id, "gajae-code/other")
    assert sim.default_model == "scripted/scripted"


@on(OLDEST)
def test_a_profile_takes_a_thinking_level(gjc, sim):
    gjc.create_session(model="gajae-code/other", thinking="low")

    assert [call.input for call in sim.calls("thinking.set")] == [{"level": "low"}]


@on(OLDEST)
def test_a_gjc_that_would_ignore_the_model_starts_nothing(gjc, sim):
    with refused("unsupported"):
        gjc.create_session(model="scripted/other")

    assert sim.sessions() == []


@on(RESIDENT)
def test_a_model_that_is_not_seen_to_be_in_use_is_reported_with_its_session(gjc, sim):
    sim.fail("models.list/current")

    with refused("model_not_set") as caught:
        gjc.create_session(model="scripted/other")

    assert (caught.value.certainty, caught.value.session_id) == ("applied", sim.sessions()[0].id)


@on(RESIDENT)
def test_a_level_that_the_model_lacks_is_not_sent(gjc, sim, session):
    with refused("invalid_argument"):
        gjc.set_thinking(session.id, "high")

    assert sim.calls("thinking.set") == []


@on(OLDEST, RESIDENT)
def test_a_goal_goes_through_its_states(gjc, session):
    def status():
        return gjc.snapshot(session.id).goal.status.get()

    assert told(gjc.create_goal(session.id, "Ship it").applied) == ("confirmed", None, True)
    assert (gjc.pause_goal(session.id).ok, status()) == (True, "paused")
    assert (gjc.resume_goal(session.id).ok, status()) == (True, "active")
    assert (gjc.drop_goal(session.id).ok, status()) == (True, None)
    for receipt in (gjc.pause_goal(session.id), gjc.drop_goal(session.id)):
        assert (receipt.applied.require(), receipt.message) == (False, "The session has no goal.")


@on(RESIDENT)
def test_a_skill_and_a_follow_up_have_handles_that_wait_follows(gjc, sim, session):
    sim.script(Turn("The plan."), Turn("And more."))

    assert "ralplan" in [skill.name for skill in gjc.skills(session.id).require()]
    assert gjc.wait(gjc.invoke_skill(session.id, "ralplan", "Plan it")).text == "The plan."
    assert gjc.wait(gjc.follow_up(session.id, "More").handle).text == "And more."


@on(OLDEST)
def test_a_follow_up_that_gjc_keeps_no_record_of_has_no_handle(gjc, session):
    session.load("streaming")

    receipt = gjc.follow_up(session.id, "More")

    assert (receipt.ok, receipt.handle) == (True, None)
    assert [message.text for message in gjc.queue(session.id).require()] == ["More"]


@on(RESIDENT)
def test_only_a_plans_approval_can_be_approved(gjc, sim, session):
    with refused("invalid_argument"):
        gjc.approve_plan(session.id, session.ask("Drop the table?", ["Approve", "No"]))
    with refused("invalid_answer"):
        gjc.approve_plan(session.id, session.ask("Go?", ["Approve A", "Approve B"], approval=True))

    assert sim.calls("workflow.plan_approve") == []


@on(RESIDENT)
@pytest.mark.parametrize(
    ("data", "code"),
    [(PNG + bytes(200_000), "input_too_large"), (b"text", "invalid_argument")],
    ids=["large", "text"],
)
def test_an_image_is_sent_whole_or_not_at_all(gjc, sim, session, tmp_path, data, code):
    (tmp_path / "good.png").write_bytes(PNG)
    (tmp_path / "bad.png").write_bytes(data)

    with refused(code):
        gjc.send(session.id, "Look", images=[tmp_path / "bad.png"])
    gjc.send(session.id, "Look", images=[tmp_path / "good.png"])

    (call,) = sim.calls("turn.prompt")
    assert [image["mimeType"] for image in call.input["images"]] == ["image/png"]
