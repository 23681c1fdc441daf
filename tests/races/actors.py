"""The process of one actor: the `gjc-sdk` command, or a script that uses the library."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import gjc_sdk
from gjc_sdk.cli.main import main
from gjc_sdk.testing._program import calls, cli, envelope, resident, stream, verbs  # noqa: F401
from gjc_sdk.testing._program.main import main as simulator_main

CLOSE_CLIENT = signal.SIGUSR1
CRASHED = 70

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_COMMANDS = {"send_and_wait": "send", "stream": "send", "replace_todos": "todos"}
_KEYED = ("send", "send_and_wait", "stream", "invoke_skill")


def start(actor, sim, session, gate, output):
    """Fork the actor, and return its pid. It prints to `output` with `.out` and `.err` added."""
    output.with_suffix(".in").write_text(
        json.dumps(_todos(actor)) if actor.verb == "replace_todos" else actor.text
    )
    output.with_suffix(".out").touch()
    if pid := os.fork():
        return pid
    code = CRASHED
    try:
        _redirect(actor, output)
        os.chdir(session.cwd)
        os.environ["GJC_BIN"] = str(sim.program)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if actor.cold:
            argv = [sys.executable, "-m", "gjc_sdk", *_command_line(actor, session.id, gate)]
            os.execv(sys.executable, argv)
        _fork_simulator(sim)
        if actor.kind == "command":
            code = main(_command_line(actor, session.id, gate))
        else:
            code = _script(actor, session.id, gate)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        code = _flushed(code)
    except KeyboardInterrupt:  # As Python ends when nothing catches it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    except BaseException:  # noqa: BLE001
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(code)


def _redirect(actor, output):
    out = os.open(output.with_suffix(".out"), os.O_WRONLY)
    if actor.interruption == "closed pipe":
        reader, out = os.pipe()
        os.close(reader)
    elif actor.interruption == "full disk" and Path("/dev/full").exists():
        out = os.open("/dev/full", os.O_WRONLY)
    os.dup2(os.open(output.with_suffix(".in"), os.O_RDONLY), 0)
    os.dup2(out, 1)
    os.dup2(os.open(output.with_suffix(".err"), os.O_WRONLY | os.O_CREAT), 2)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", 1, closefd=False)


def _flushed(code):
    try:
        sys.stdout.flush()
    except OSError:
        return 120  # Python's own exit code for this.
    return code


def _fork_simulator(sim):
    """Have each `gjc` child run the simulator that is loaded already, in place of its `exec`.

    It is still a process of its own, with the same pipes and process group.
    """
    calls._CALLER = os.getpid()
    start = subprocess.Popen.__init__

    def forking(self, argv, *arguments, **options):
        def simulate():
            os.closerange(3, 256)
            signal.set_wakeup_fd(-1)
            for number in _ENDING_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            os.environ, sys.argv = options["env"], list(argv)
            sys.stdin = os.fdopen(0, closefd=False)
            try:
                simulator_main(str(sim.program.parent))
            finally:
                os._exit(1)

        if argv[0] == str(sim.program):
            options["preexec_fn"] = simulate
        start(self, argv, *arguments, **options)

    subprocess.Popen.__init__ = forking


def _todos(actor):
    return [{"name": "Work", "tasks": [{"content": actor.text, "status": "pending"}]}]


def has_reference(actor):
    return actor.op_ref and (actor.verb in _KEYED or actor.verb.endswith("_session"))


def _command_line(actor, session_id, gate):
    verb = actor.verb
    own = {
        "send_and_wait": [session_id, "--wait"],
        "stream": [session_id, "--follow"],
        "answer": [session_id, gate, "--choose", actor.choice],
        "rename": [session_id, actor.text],
        "invoke_skill": [session_id, "team"],
        "create_session": [],
    }
    return [
        _COMMANDS.get(verb, verb.removesuffix("_session").replace("_", "-")),
        *own.get(verb, [session_id]),
        *(["--op-ref", actor.op_ref] if has_reference(actor) else []),
        *("--allow", actor.operation, "--transport", actor.transport),
        *("--timeout", str(actor.timeout), "--json"),
    ]


def _script(actor, session_id, gate):
    """Make the write, and print its result or error."""
    arguments = {
        "answer": [session_id, gate, gjc_sdk.Answer.choose(actor.choice)],
        "replace_todos": [session_id, _todos(actor)],
        "invoke_skill": [session_id, "team", actor.text],
        "create_session": [],
        "run": [actor.text],
        **{verb: [session_id] for verb in ("abort", "close_session", "resume_session")},
    }.get(actor.verb, [session_id, actor.text])
    options = {"op_ref": actor.op_ref} if has_reference(actor) else {}
    approver = gjc_sdk.AllowList(actor.operation)
    if actor.verb == "run":
        options, approver = {"session": session_id}, gjc_sdk.AllowList("turn.prompt", "turn.abort")
    with gjc_sdk.Client(".", approver=approver, transport=actor.transport) as gjc:
        signal.signal(CLOSE_CLIENT, lambda *_: threading.Thread(target=gjc.close).start())
        try:
            result = getattr(gjc, actor.verb)(*arguments, timeout=actor.timeout, **options)
            for update in result if actor.verb == "stream" else ():
                print(update.to_json(), flush=True)
                result = update
        except gjc_sdk.GjcError as error:
            result = error
        print(json.dumps(result.to_dict()), flush=True)
    return 0


def warm_up(sim, repo):
    """Load and build what an actor needs, so that no fork has to."""
    session = sim.add_session(repo)
    gate, handlers = session.ask("Ready?"), {n: signal.getsignal(n) for n in _ENDING_SIGNALS}
    lines = [["answer", session.id, gate, "--choose", "Yes"], ["send", session.id, "--wait"]]
    for line in (*lines, ["close", session.id]):
        sys.stdin = io.TextIOWrapper(io.BytesIO(b"Go."))
        allowed = ["--allow", "workflow.gate_answer,turn.prompt,session.close"]
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(out):
            main([*line, *allowed, "--gjc", str(sim.program), "--transport=resident", "--json"])
    for number, handler in handlers.items():
        signal.signal(number, handler)
