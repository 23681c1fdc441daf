"""What it takes to call each row of the table of verbs."""

from gjc_sdk import Answer, Phase, Task

TODOS = [Phase("Fix", (Task("Round totals", "pending"),))]


def busy(session):
    session.load("streaming")
    return session.id


def stopped(session):
    session.say("Remember this.")
    session.kill()
    return session.id


def long(session):
    for _ in range(3):
        session.say("Tell me.", "user")
        session.say("word " * 8000)
    return session.id


def with_goal(session, status):
    session.load("goal-continuing")
    session.finish_turn()
    (item,) = session.items("goal.list/get")
    session.update("goal.list/get", goal=item["goal"] | {"status": status})
    return session.id


# For each verb: put the session in a state that takes it, and give the arguments.
ARGUMENTS = {
    "send": lambda s: (s.id, "Go"),
    "answer": lambda s: (s.id, s.ask("Which?"), Answer.choose("No")),
    "answer_ask": lambda s: (s.id, s.ask("Which?"), {"selected": ["No"]}),
    "steer": lambda s: (busy(s), "Left"),
    "follow_up": lambda s: (busy(s), "Then right"),
    "abort_and_prompt": lambda s: (busy(s), "Instead"),
    "invoke_skill": lambda s: (s.id, "ralplan", "Plan it"),
    "approve_plan": lambda s: (s.id, s.ask("Go?", ["Approve", "Refine"], approval=True)),
    "set_model": lambda s: (s.id, "gajae-code/other"),
    "set_thinking": lambda s: (s.id, "off"),
    "compact": lambda s: (long(s),),
    "create_goal": lambda s: (s.id, "Ship it"),
    "pause_goal": lambda s: (with_goal(s, "active"),),
    "resume_goal": lambda s: (with_goal(s, "paused"),),
    "drop_goal": lambda s: (with_goal(s, "active"),),
    "abort": lambda s: (busy(s),),
    "replace_todos": lambda s: (s.id, TODOS),
    "rename": lambda s: (s.id, "Taxes"),
    "create_session": lambda s: (),
    "fork_session": lambda s: (stopped(s),),
    "resume_session": lambda s: (stopped(s),),
    "close_session": lambda s: (s.id,),
}
