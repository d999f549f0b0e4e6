"""Connections that have shown no identity get little, and give way first."""

import contextlib
import resource
import socket
import struct

import pytest

from support.listeners import LISTENERS
from support.product import ROLES, peak_mib, wait_for
from support.raw_peer import REQ_GREETING

MIB = 1 << 20


@pytest.fixture(autouse=True)
def many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)


def connect(site, listener, opening=b""):
    peer = site.cleanup.enter_context(socket.socket())
    peer.settimeout(100)
    peer.connect(("127.0.0.1", site.ports[listener]))
    with contextlib.suppress(ConnectionError):
        peer.sendall(opening)
    return peer


def is_closed(peer):
    peer.setblocking(False)
    try:
        while peer.recv(1 << 16):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


@pytest.mark.parametrize("listener, opening", [
    ("nng", REQ_GREETING + struct.pack(">QI", 95 * MIB, 1 << 31)),
    ("http", b"POST /run_code HTTP/1.1\r\nContent-Length: 60000000\r\n\r\n"),
], ids=["nng", "http"])
def test_stalled_large_messages_hold_little_and_not_for_good(fresh, listener, opening):
    fresh.open(ROLES + "bounds: {connection_idle: 3s}", slots=0)
    peers = [connect(fresh, listener, opening + bytes(20 * MIB)) for _ in range(20)]
    assert peak_mib(fresh.broker.pid) < 100
    wait_for(lambda: all(map(is_closed, peers)))


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_large_first_request_is_known_by_its_token(fresh, listener):
    fresh.open(ROLES + "bounds: {message: 60M}", slots=0)
    job = {"shell": "cat", "stdin": "x" * 40 * MIB}
    assert fresh.enter(listener, fresh.token("agent")).call("Jobs/Submit", **job).job_id


def test_a_large_request_with_a_wrong_token_is_told_so(fresh):
    fresh.open(ROLES, slots=0)
    error = fresh.enter("nng", "sg_wrong").refusal("Jobs/Submit", stdin="x" * 50 * MIB)
    assert error.code == "auth.invalid_token" and peak_mib(fresh.broker.pid) < 40


@pytest.mark.parametrize("listener, count", [("nng", 8400), ("http", 5000)])
def test_a_crowd_of_strangers_keeps_nobody_out(fresh, listener, count):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < count + 500:
        pytest.skip("it needs a higher limit on open files")
    fresh.open(ROLES, slots=0)
    token = fresh.token("agent")
    early = fresh.enter("nng", token)
    assert early.call("Authz/WhoAmI").role == "agent"
    for _ in range(count):
        connect(fresh, listener, REQ_GREETING if listener == "nng" else b"POST /")

    for caller in (early, fresh.caller(token), *(fresh.enter(each, token) for each in LISTENERS)):
        assert caller.call("Authz/WhoAmI").role == "agent"
    assert "give way" in fresh.broker.log


def test_many_small_stalled_requests_cost_their_own_caller_its_connections(fresh):
    fresh.open(ROLES + "bounds: {buffers: 32M}")
    token = fresh.token("guest").encode()
    opening = REQ_GREETING + struct.pack(">QI", MIB, 1 << 31) \
        + b"\x0a\x01x\x12" + bytes([len(token)]) + token + b"\x1a\x80\x80\x30" + bytes(300 << 10)
    peers = [connect(fresh, "nng", opening) for _ in range(150)]
    wait_for(lambda: any(map(is_closed, peers)))

    result = fresh.enter("http", fresh.token("agent")).call(
        "Jobs/Run", shell="wc -c", stdin="x" * 4 * MIB)
    assert (result.verdict, result.stdout) == ("ok", f"{4 * MIB}\n")


def test_a_known_caller_with_every_place_gives_way_to_another(fresh):
    fresh.open(ROLES + "bounds: {connections: 8}", slots=0)
    greedy = fresh.token("agent", "greedy")
    streams = [fresh.enter("http", greedy).stream("Jobs/Stream", shell="true") for _ in range(8)]
    assert all(next(stream).state == "queued" for stream in streams)
    assert fresh.enter("http", fresh.token("agent")).call("Authz/WhoAmI").name == "agent"


def test_a_health_watch_is_not_idle(fresh):
    fresh.open(ROLES + "bounds: {connection_idle: 1s}")
    health = fresh.enter("grpc").channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
    assert next(health) == b"\x08\x01"
    later = connect(fresh, "grpc")
    wait_for(lambda: is_closed(later))
    fresh.broker.stop()
    assert list(health) == [b"\x08\x02"]
