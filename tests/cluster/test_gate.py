"""The real gate, with an echo server where the ps would be."""

import asyncio
import contextlib
import errno
import functools
import socket
import ssl
import threading
from types import SimpleNamespace

import pytest
from support import TOKEN, eventually, free_port

from tdleaf.cluster.gate import client, invitations, sockets, tokens
from tdleaf.cluster.gate import server as gate
from tdleaf.cluster.gate.client import GateClient
from tdleaf.cluster.protocol import ChiefState, RunInfo
from tdleaf.config.settings import Config
from tdleaf.errors import Error, InputError
from tdleaf.system.shared_state import SharedState

RUN = RunInfo(name="r", id="id", config=Config(), shards=1)


@pytest.fixture
def open_gate(tmp_path):
    """Returns the gate's address, and the list of what has reached the ps."""
    loop, reached = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)

    async def echo(reader, writer):
        reached.append(await reader.readexactly(5))
        writer.write(reached[-1])

    async def close():
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def open_gate(token=TOKEN, listed=()):
        ps = loop.run_until_complete(asyncio.start_server(echo, "127.0.0.1", 0))
        config = gate.GateConfig(sockets.listen_on(sockets.Address("127.0.0.1", 0)), token, tmp_path, frozenset(listed))
        server = gate.Gate(config, [ps.sockets[0].getsockname()[1]], [], RUN, SharedState(ChiefState))
        thread.start()
        asyncio.run_coroutine_threadsafe(server.serve(), loop)
        return sockets.Address(*config.listener.getsockname()), reached

    yield open_gate
    asyncio.run_coroutine_threadsafe(close(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def echoed(address, token):
    async def talk():
        (reader, writer), _ = await GateClient(address, token).dial("ps")
        writer.write(b"hello")
        return await reader.readexactly(5)

    return asyncio.run(talk())


def test_only_the_token_gets_through(open_gate, caplog):
    address, reached = open_gate()
    with pytest.raises(InputError, match="token is not that of"):
        echoed(address, TOKEN + "x")
    careless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it trusts any chief, and has no certificate
    careless.check_hostname, careless.verify_mode = False, ssl.CERT_NONE
    with (
        careless.wrap_socket(socket.create_connection(("127.0.0.1", address.port))) as stranger,
        contextlib.suppress(OSError),
    ):
        stranger.sendall(b'{"protocol": 3, "version": "%s", "wants": "ps"}\n' % gate.__version__.encode())
        assert stranger.recv(100) == b""
    assert reached == []
    assert echoed(address, TOKEN) == b"hello"
    assert "Refused 127.0.0.1: it does not have the token" in caplog.text


def test_an_invitation_gets_the_status_but_never_the_ps_and_ends_when_it_is_withdrawn(open_gate, tmp_path, caplog):
    address, reached = open_gate()
    ada, bob = (GateClient(address, invitations.invite(tmp_path, name)) for name in ("Ada", "Bob"))
    assert ada.ask().run == RUN
    with pytest.raises(Error, match="does not answer as a tdleaf chief"):
        echoed(address, ada.token)
    assert reached == [] and "Refused Ada: an invitation does not lead to the ps" in caplog.text

    async def listen_until_withdrawn():
        (reader, writer), _ = await ada.dial("end")
        with contextlib.closing(writer):  # a writer that is dropped would end the connection from this side
            assert await reader.readline()
            invitations.revoke(tmp_path, "Ada")
            with contextlib.suppress(ConnectionError):
                await asyncio.wait_for(reader.read(), 60)

    asyncio.run(listen_until_withdrawn())
    with pytest.raises(InputError, match="has been withdrawn"):
        ada.ask()
    assert bob.ask().run == RUN
    assert bob.token[-32:] not in (tmp_path / "invitations.json").read_text()
    assert (tmp_path / "invitations.json").stat().st_mode & 0o777 == 0o600


def test_an_invitation_cannot_pose_as_the_chief_or_as_a_holder_of_the_token(open_gate, tmp_path, caplog):
    """This gate has all that Ada knows, and invitations of its own."""
    (real := tmp_path / "real").mkdir()
    ada, bob = (invitations.invite(real, name) for name in ("Ada", "Bob"))
    address, reached = open_gate(token=ada)
    for _ in range(2):
        with pytest.raises(InputError, match="is not for the run at"):
            GateClient(address, bob).ask()
        invitations.invite(tmp_path, f"someone {_}")
    assert "invitation is unknown" not in caplog.text  # Bob has not told it his secret

    key = tokens.tls_context(invitations.read_invitations(tmp_path).key, server=False)
    with key.wrap_socket(socket.create_connection(("127.0.0.1", address.port)), server_hostname="volunteer") as thief:
        thief.sendall(b'{"wants": "ps"}\n')
        with contextlib.suppress(OSError):
            assert thief.recv(100) == b""
    assert reached == []
    with pytest.raises(InputError, match="cut short"):
        GateClient(address, bob[:-1]).ask()
    with pytest.raises(InputError, match="cannot be a chief's token"):
        tokens.run_token(tmp_path, ada)


def test_one_invitation_has_only_so_many_connections(open_gate, tmp_path, monkeypatch):
    monkeypatch.setattr(gate, "MAX_VOLUNTEER_CONNECTIONS", 3)
    address, _ = open_gate()
    ada, bob = (GateClient(address, invitations.invite(tmp_path, name)) for name in ("Ada", "Bob"))

    async def crowd():
        held = [await ada.dial("end") for _ in range(3)]
        with pytest.raises(Error, match="does not answer"):
            await ada.dial("end")
        return [*held, await bob.dial("end")]

    assert len(asyncio.run(crowd())) == 4


def test_a_connection_that_breaks_is_not_said_to_lack_the_token(open_gate, caplog):
    address, _ = open_gate(token=TOKEN)
    socket.create_connection(("127.0.0.1", address.port)).close()
    assert "its link broke" in eventually(lambda: caplog.text)


@pytest.mark.parametrize("listed", ["127.0.0.1", "127.0.0.2"])
def test_with_a_list_only_a_listed_address_gets_through(open_gate, listed):
    address, reached = open_gate(TOKEN, [listed])
    with (
        contextlib.nullcontext()
        if listed == "127.0.0.1"
        else pytest.raises(InputError, match=r"does not list this host, 127\.0")
    ):
        echoed(address, TOKEN)
    assert reached == [b"hello"] * (listed == "127.0.0.1")


def test_another_version_is_refused_by_name(open_gate, monkeypatch, caplog):
    address, reached = open_gate()
    monkeypatch.setattr(client, "Hello", functools.partial(client.Hello, protocol=1, version="0.9"))
    with pytest.raises(InputError, match=f"runs tdleaf {gate.__version__}.* and this host 0.9"):
        echoed(address, TOKEN)
    assert reached == []
    assert "it runs tdleaf 0.9" in caplog.text


def test_idle_and_junk_connections_starve_nobody(open_gate):
    address, _ = open_gate()
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", address.port)))
            for _ in range(gate.MAX_STRANGERS + 50)
        ]
        for junk in idle[-10:]:
            junk.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert echoed(address, TOKEN) == b"hello"
        idle[0].settimeout(60)
        assert eventually(lambda: idle[0].recv(1) == b"")


def test_a_token_is_long_private_and_stable(tmp_path):
    assert (
        tokens.run_token(tmp_path, None)
        == tokens.run_token(tmp_path, None)
        != tokens.run_token(tmp_path / "other", None)
    )
    assert (
        tokens.run_token(tmp_path, None)
        != tokens.run_token(tmp_path, None, renew=True)
        == tokens.run_token(tmp_path, None)
    )
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="too short"):
        tokens.run_token(tmp_path, "secret")


def test_each_failure_has_its_own_message(monkeypatch):
    with pytest.raises(Error, match="refused the connection"):
        GateClient(sockets.Address("127.0.0.1", free_port()), TOKEN).ask()
    with pytest.raises(Error, match="does not resolve"):
        GateClient(sockets.Address("no..name", 1), TOKEN).ask()  # malformed, so no name server is asked
    monkeypatch.setattr(client, "_ANSWER_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Error, match="open but silent"):
        GateClient(sockets.Address(*silent.getsockname()), TOKEN).ask()


def test_a_port_that_a_killed_chief_still_holds_is_waited_for(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as held:
        address = sockets.Address(*held.getsockname())
        monkeypatch.setattr(sockets, "time", SimpleNamespace(sleep=lambda _: held.close()))
        with sockets.listen_on(address) as listener:
            assert listener.getsockname()[1] == address.port


def test_an_invitation_is_withdrawn_even_on_a_full_disk(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    for name in ("Ada", "Eve"):
        invitations.invite(tmp_path, name)
    monkeypatch.setattr(invitations, "write_whole", full)
    invitations.revoke(tmp_path, "Eve")
    assert list(invitations.read_invitations(tmp_path).names.values()) == ["Ada"]


def test_macos_is_told_to_probe_a_silent_link_soon(monkeypatch):
    options = {}
    for name in ("TCP_KEEPIDLE", "TCP_USER_TIMEOUT"):
        monkeypatch.delattr(socket, name)
    monkeypatch.setattr(socket, "TCP_KEEPALIVE", 0x10, raising=False)
    sockets.notice_dead_peer(SimpleNamespace(setsockopt=lambda level, name, value: options.update({name: value})))
    assert options[0x10] < 60
