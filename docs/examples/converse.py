from gjc_sdk import AllowList, Answer, Client

consent = AllowList("turn.prompt", "workflow.gate_answer")

with Client(".", approver=consent) as gjc:
    session = gjc.select()  # The repository's only live session.
    handle = gjc.send(session, "Ask me whether to round prices up or down.")
    outcome = gjc.wait(handle)

    while outcome.questions:
        for question in outcome.questions:
            labels = [option.label for option in question.options]
            choice = input(f"{question.prompt} {labels} ")
            gjc.answer(session, question, Answer.choose(choice))
        outcome = gjc.wait(handle)

    print(outcome.status, outcome.text or outcome.message)
