from gjc_sdk import AllowList, Answer, Client


def answer_questions(gjc: Client) -> None:
    for question in gjc.snapshot().gates.pending.require():
        menu = {str(n): option.label for n, option in enumerate(question.options, 1)}
        while (typed := input(f"{question.prompt!r} {menu} ").strip()) not in menu:
            print("Please type one of the numbers.")
        if question.id in [still.id for still in gjc.snapshot().gates.pending.require()]:
            gjc.answer(None, question, Answer.choose(menu[typed]))  # Nobody else has meanwhile.


with Client(".", approver=AllowList("turn.prompt", "workflow.gate_answer")) as gjc:
    answer_questions(gjc)  # An earlier run may have left one open.
    gjc.wait_until(None, lambda snap: snap.state.require() != "working")
    # None stands for the repository's only live session.
    handle = gjc.send(None, "Ask me whether to round prices up or down.")
    while (outcome := gjc.wait(handle)).questions:
        answer_questions(gjc)
    print(outcome.status, repr(outcome.text or outcome.message))
