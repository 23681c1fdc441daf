"""Programs that stand for the toolkit's two generations."""

import sys

# Up to 0.4: an MCP server, here with one tool that reads and one that does not.
BRIDGE = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    tools = [{"name": n, "inputSchema": {"type": "object"}} for n in ("mc_status", "mc_command")]
    hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bridge", "version": "0.4"}}
    result = {
        "initialize": hello | {"protocolVersion": "2025-06-18"},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "{}"}]},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""

# From 0.5.0: JSON on stdout, or an error on stderr. The file `down` stops its daemon.
AGENT = """
import json, pathlib, sys

def fail(status, code, message):
    print(json.dumps({"ok": False, "error": {"code": code, "message": message}}), file=sys.stderr)
    sys.exit(status)

options = [word for word in sys.argv[1:] if word.startswith("--")]
command, *rest = [word for word in sys.argv[1:] if word not in options]
if command == "version":
    print(json.dumps({"version": "0.5.0", "controlProtocol": 1, "mcp": False}, indent=2))
elif pathlib.Path(__file__).with_name("down").exists():
    fail(4, "daemon_not_running", "no daemon is running")
else:
    print(json.dumps({"found": True, "asked": [*options, command, *rest]}))
"""


def write_program(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable} -S\n{source}")
    path.chmod(0o755)
    return str(path)
