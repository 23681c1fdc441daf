"""The controls that act on a session or on its running turn."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gjc_sdk.selftest.case import ENDLESS, Case, check, expect, known, refused
from gjc_sdk.testing import ModelRequest, Say


@check("rename, and @name wherever a session is named", series="controls")
def name(case: Case) -> None:
    """A session takes a title, and @name finds it by that title or by the start of its id."""
    expect("renamed", case.gjc.rename(case.session, "Fix the tax").applied, True)
    expect("metadata.name", case.snapshot().metadata.name, "Fix the tax")
    expect("the session of @fix-the-tax", case.gjc.select("@fix-the-tax").id, case.session)
    expect(
        "the session of its id's start", case.gjc.select(f"@{case.session[:-4]}").id, case.session
    )
    with refused("another title", "no_such_session"):
        case.gjc.select("@ship-it")


def _expect_choice(case: Case, session: str) -> None:
    """Fail unless the session, and nothing else, has the model `other` and thinks little."""

    def describe(request: ModelRequest) -> Say:
        return Say(f"{request.body['model']}, {request.body.get('reasoning_effort')}")

    outcome = case.gjc.send_and_wait(session, case.prompt(describe), timeout=case.timeout)
    expect("what the provider was asked for", outcome.text, "other, low")
    # GJC is free to rewrite the file, so it is searched and not compared.
    saved = (case.scratch.agent_dir / "config.yml").read_text(encoding="utf-8")
    expect("the choices in GJC's settings", re.findall(r"\b(?:other|low)\b", saved), [])


@check("models, set_model, set_thinking", series="controls")
def profile(case: Case) -> None:
    """A model profile and a thinking level reach the provider, and the saved default stays."""
    models = known("the models", case.gjc.models(case.session))
    expect("the current model", [m.selector for m in models if m.current], ["scripted/scripted"])
    case.gjc.set_model(case.session, "gajae-code/other")
    case.gjc.set_thinking(case.session, "low")
    _expect_choice(case, case.session)


@check("set_model, with a single model")
def select_model(case: Case) -> None:
    """A single model is set for one session if its host says that it can be, and else refused."""
    operations = known("the capabilities", case.gjc.query(case.session, "runtime.capabilities"))
    if "model.select" in operations[0]["operations"]:
        case.gjc.set_model(case.session, "scripted/other")
        case.gjc.set_thinking(case.session, "low")
        _expect_choice(case, case.session)
    else:
        with refused("a single model", "unsupported"):
            case.gjc.set_model(case.session, "scripted/other")


@check("the model of create_session, run and afk", needs="starts_with_model", alone=True)
def model(case: Case) -> None:
    """A session starts with a chosen model and thinking level, and the saved default stays."""
    made = case.gjc.create_session(model="scripted/other", thinking="low")
    _expect_choice(case, case.gjc.select(made).id)
    with _default_profile(case, "other") as saved:
        before = saved()
        if case.dialect.model_replaces_profile:
            with refused("a model in place of the default profile", "unsupported"):
                case.gjc.create_session(model="scripted/scripted")
        else:
            case.gjc.close_session(case.gjc.create_session(model="scripted/scripted"))
        expect("the saved profile and models", saved(), before)


@contextmanager
def _default_profile(case: Case, name: str) -> Iterator[Callable[[], object]]:
    """Save a default profile for a while, and give a reader of the choices that are saved."""
    with case.settings({"modelProfile": {"default": name}}):
        yield lambda: [case.saved().get(key) for key in ("modelProfile", "modelRoles")]


@check("steer", series="controls")
def steer(case: Case) -> None:
    """A steering message reaches the model within the running turn."""
    handle = case.start(case.long_tool())
    case.await_tool()
    expect("steered", case.gjc.steer(case.session, case.prompt(Say("Steered."))).applied, True)
    case.finish_tool()
    expect("the turn's reply", case.wait(handle).text, "Steered.")


@check("the goal's controls, wait(until_rest=True), run", series="controls")
def goal_controls(case: Case) -> None:
    """A goal can be set, paused, resumed and dropped, and keeps the agent running after a turn."""
    gjc, session = case.gjc, case.session
    gjc.create_goal(session, "Round the totals")
    expect("goal.objective", case.snapshot().goal.objective, "Round the totals")
    gjc.pause_goal(session)
    expect("goal.status after a pause", case.snapshot().goal.status, "paused")
    gjc.resume_goal(session)
    expect("goal.status after resuming", case.snapshot().goal.status, "active")
    handle = case.start(Say("Begun."), case.long_tool(), Say("Stopping."))
    case.await_tool()
    expect("the goal keeps the agent running", gjc.status(handle).goal_continues, True)
    gjc.drop_goal(session)
    case.finish_tool()
    outcome = gjc.wait(handle, until_rest=True, timeout=case.timeout)
    expect("the agent is at work", outcome.working, False)
    expect("the last reply", gjc.last_reply(session), "Stopping.")


@check("abort", series="controls", needs="stops_any_turn")
def abort(case: Case) -> None:
    """An abort stops a turn that another connection started."""
    handle = case.start(ENDLESS)
    receipt = case.gjc.abort(case.session)
    expect("aborted", receipt.applied, True)
    expect("still_running", receipt.still_running, False)
    expect("the turn's status", case.wait(handle).status, "cancelled")


@check("abort_and_prompt", series="controls")
def abort_and_prompt(case: Case) -> None:
    """One call stops the running turn and starts another."""
    case.start(ENDLESS)
    receipt = case.gjc.abort_and_prompt(case.session, case.prompt(Say("Instead.")))
    expect("applied", receipt.applied, True)
    case.eventually("the last reply", lambda: case.gjc.last_reply(case.session), "Instead.")
    case.await_idle()


# GJC 0.12 refuses every prompt after a follow-up, so this comes last.
@check("follow_up and its handle, queue, wait(until_rest=True)", series="controls")
def follow_up(case: Case) -> None:
    """A follow-up is queued and runs after the turn, and a wait for rest outlasts it."""
    first = case.start(case.long_tool(), Say("First."))
    case.await_tool()
    prompt = case.prompt(Say("Second.", seconds=1))
    receipt = case.gjc.follow_up(case.session, prompt)
    queued = known("the queue", case.gjc.queue(case.session))
    expect("the queue", [message.text for message in queued], [prompt])
    case.finish_tool()
    outcome = case.gjc.wait(first, until_rest=True, timeout=case.timeout)
    expect("the agent is at work", outcome.working, False)
    entries = known("the entries", case.gjc.transcript(case.session).entries)
    expect("the last messages", [e.text for e in entries[-3:]], ["First.", prompt, "Second."])
    if receipt.handle is not None:
        expect("the reply by its handle", case.wait(receipt.handle).text, "Second.")
