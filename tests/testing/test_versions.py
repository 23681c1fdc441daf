"""The command lines and replies of versions other than the default."""

import json
from pathlib import Path

import pytest

from gjc_sdk.testing import Simulator, Turn


@pytest.fixture
def version(tmp_path, shop, cli_of):
    def make(number):
        sim = Simulator(tmp_path / number, version=number)
        return sim, sim.add_session(shop), cli_of(sim)

    return make


@pytest.mark.slow
def test_0_16_prints_inner_codes_with_no_envelope(version):
    sim, session, cli = version("0.16.3")
    assert cli("inspect", "nobody", status=1)["error"]["code"] == "session_unavailable"
    gone = cli.query(session, "transcript.body", status=1, entryId="none")
    assert gone == {"ok": False, "error": {"code": "resource_gone", "message": "resource_gone"}}
    lookup = cli("raw", "global", "--op=session.lookup", "--idempotency-key=k", status=1)
    assert lookup["error"]["code"] == "unknown_operation"
    sim.script(Turn(error="No.", http_status=429))
    record = cli("send", session.id, "--text=Go.", "--wait")["result"]["statusDetail"]
    assert list(record["outcome"]) == ["kind", "code", "message", "provenance"]


def test_0_16_shares_its_flags_and_lacks_the_later_ones(version):
    _, session, cli = version("0.16.3")
    row = cli("inspect", session.id, "--scope=all", "--wait")["result"]["session"]
    assert row["activity"]["state"] == "active"
    for argv in (["close", session.id], ["raw", "global", "--op=session.list", "--page"]):
        done = cli.run("sdk", "session", *argv)
        assert (done.returncode, done.stdout[:5]) == (2, b"USAGE")


def test_0_15_has_neither_scope_nor_json(version, tmp_path):
    sim, session, cli = version("0.15.3")
    other = sim.add_session(tmp_path)
    for flag in ("--json", "--scope=all"):
        done = cli.run("sdk", "session", "list", flag)
        assert (done.returncode, done.stdout[:5]) == (2, b"USAGE")
        assert flag[:6].encode() in done.stderr
    rows = json.loads(cli.run("sdk", "session", "list").stdout)["result"]["sessions"]
    assert [row["locator"]["repo"] for row in rows] == [str(session.cwd), str(other.cwd)]


@pytest.mark.parametrize(("number", "named"), [("0.16.3", None), ("0.30.0", "0.30.0")])
def test_the_resident_adapter_names_its_version_only_if_current(version, serve, number, named):
    greeting = serve(version(number)[0]).request("initialize", {})
    assert greeting["serverInfo"].get("version") == named


@pytest.mark.slow
def test_a_world_that_the_first_release_wrote_goes_on(sim, cli, shop):
    text = Path(__file__).with_name("world-format-1.json").read_text()
    for name, value in json.loads(text.replace("/home/dev/shop", str(shop))).items():
        (sim.program.parent / name).write_text(json.dumps(value))
    (session,) = sim.sessions()
    given = json.dumps({"cwd": str(shop)})
    found = cli(
        "raw", "global", "--op=session.lookup", "--idempotency-key=k", "--json-input", given
    )
    assert found["result"]["sessionId"] == session.id
    session.finish_turn()
    cli("send", session.id, "--text=Go.", "--op-ref=3")
    records = [cli("status", session.id, ref)["result"]["status"] for ref in "123"]
    assert [record["content"]["text"] for record in records] == ["First.", "Second.", "Third."]
    assert session.open_cursors == 0
