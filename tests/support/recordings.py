"""The recordings of real GJC output, and their way through the real decoders."""

import json
from pathlib import Path

import gjc_sdk.testing
from gjc_sdk.transport import envelope
from gjc_sdk.transport.process import Finished

ROOT = Path(gjc_sdk.testing.__file__).parent / "recordings"


def recording(name):
    return json.loads((ROOT / name).read_text(encoding="utf-8"))


def decoded(name):
    """Return a recording's successful reply, or raise its failure, as a transport would."""
    recorded = recording(name)
    stdout = recorded.get("stdout", recorded)
    if isinstance(stdout, dict) and "jsonrpc" in stdout:
        return envelope.successful(json.loads(stdout["result"]["content"][0]["text"]), "a call")
    text = stdout if isinstance(stdout, str) else json.dumps(stdout)
    status = recorded.get("exit", recorded.get("exitCode", 1))
    return envelope.decode(Finished(status, text.encode(), ""), "a call", set())
