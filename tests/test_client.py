"""The blocking client is the async one, wherever it is used."""

import asyncio
import gc
import inspect
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gjc_sdk import AsyncClient, Client
from gjc_sdk._base.clients import Blocking, blocking_twin_of, call_back
from gjc_sdk.transport.process import Child
from tests.support.checks import is_reaped, refused, work


def verbs(cls):
    return {name for name in dir(cls) if not name.startswith("_")} - {"close", "aclose", "repo"}


def test_both_clients_have_the_same_verbs_and_arguments():
    assert verbs(Client) == verbs(AsyncClient)
    for name in (*verbs(Client), "__init__"):
        blocking, twin = (inspect.signature(getattr(cls, name)) for cls in (Client, AsyncClient))
        assert blocking.parameters == twin.parameters


def test_the_blocking_client_works_inside_a_running_loop(gjc, session, repo, transport):
    async def both():
        async with AsyncClient(repo, transport=transport) as twin:
            return (await twin.select()).id, gjc.select().id

    assert asyncio.run(both()) == (session.id, session.id)


def test_threads_share_one_client_and_one_child(sim, repo, connect):
    ids = [sim.add_session(repo).id for _ in range(4)] * 4
    gjc = connect(transport="resident")

    with ThreadPoolExecutor(8) as pool:
        snaps = list(pool.map(gjc.snapshot, ids))

    assert [snap.metadata.session_id.require() for snap in snaps] == ids
    assert len({call.pid for call in work(sim)}) == 1


def test_closing_ends_calls_in_flight_children_and_the_thread(sim, repo, transport):
    sim.hang("session.list")
    before = set(threading.enumerate())

    with ThreadPoolExecutor() as pool, Client(repo, transport=transport) as gjc:
        call = pool.submit(gjc.sessions)
        sim.wait_for("session.list", timeout=60)

    assert call.exception().code == "client_closed"
    assert is_reaped(sim.calls("session.list")[0].pid)
    assert not any(t.name == "gjc-sdk" for t in set(threading.enumerate()) - before)
    with refused("client_closed"):
        gjc.sessions()


def test_a_signal_that_another_thread_takes_ends_the_call(sim, connect, caplog, request):
    def signal_this_thread():
        sim.wait_for("session.list", timeout=60)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    caplog.set_level("DEBUG", logger="gjc_sdk")
    sim.hang("session.list")

    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        pool.submit(signal_this_thread)
        connect(transport="cli").sessions(timeout=20)

    assert "session.list: interrupted" in caplog.text


def test_an_interrupt_just_as_a_call_is_handed_over_ends_that_call(gjc, sim, session, monkeypatch):
    gjc.sessions()
    loop = gjc._portal._loop
    hand_over = loop.call_soon_threadsafe

    def interrupted(*arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            return hand_over(*arguments, **options)
        monkeypatch.setattr(loop, "call_soon_threadsafe", hand_over)
        hand_over(*arguments)
        sim.wait_for("context.get", timeout=60)
        raise KeyboardInterrupt

    sim.hang("context.get")
    monkeypatch.setattr(loop, "call_soon_threadsafe", interrupted)

    with pytest.raises(KeyboardInterrupt):
        next(gjc.tail(session.id))

    assert gjc.select().id == session.id


def test_a_call_that_fails_as_it_is_interrupted_logs_no_traceback(caplog):
    class Failing:
        def __init__(self):
            pass

        async def call(self, callback):
            try:
                await call_back(callback)
            finally:
                raise OSError

        async def aclose(self):
            pass

    @blocking_twin_of(Failing)
    class Twin(Blocking):
        pass

    with Twin() as twin, pytest.raises(KeyboardInterrupt):
        twin.call(lambda: signal.default_int_handler(signal.SIGINT, None))
    gc.collect()

    assert caplog.text == ""


def test_a_callback_may_use_the_client_again(session, connect):
    gjc = connect(transport="resident")

    assert gjc.wait_until(None, lambda snap: gjc.select().id == snap.session_id).met


def test_the_agent_directory_reaches_gjc(sim, connect, tmp_path):
    connect(agent_dir=tmp_path / "agent").sessions()

    assert f"--agent-dir={tmp_path / 'agent'}" in sim.calls("session.list")[0].argv


@pytest.mark.slow
def test_a_run_leaves_no_child_for_the_collector(sim, connect, request):
    def children():
        return sum(type(thing) is Child for thing in gc.get_objects())

    request.addfinalizer(gc.enable)
    gc.disable()
    before = children()

    with connect(transport="cli", approver=lambda _: True) as gjc:
        assert gjc.run("Go").ok

    assert children() <= before
