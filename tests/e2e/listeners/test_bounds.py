"""Callers who stall, trickle, flood or vanish, and callers in great numbers."""

import base64
import contextlib
import json
import resource
import socket

import pytest

from support.listeners import events_of
from support.product import ROLES, peak_mib, wait_for
from support.wire import request_of

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0"


def connect(site, listener, opening=b""):
    peer = site.cleanup.enter_context(
        socket.create_connection(("127.0.0.1", site.ports[listener]), 100)
    )
    peer.sendall(opening)
    return peer


def read_to_end(peer):
    seen = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := peer.recv(1 << 16):
            seen += piece
    return seen


def head(path, size, token=""):
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {token}\r\n"
        f"Content-Length: {size}\r\n\r\n"
    ).encode()


def frame(kind, flags, stream, payload):
    return (
        len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
    )


def grpc_head(stream):
    fields = {
        ":method": "POST",
        ":scheme": "http",
        ":authority": "x",
        ":path": "/sandgate.v1.Jobs/Run",
        "content-type": "application/grpc",
    }
    block = "".join(
        f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in fields.items()
    )
    return frame(1, 4, stream, block.encode())


@pytest.mark.parametrize("listener", ["grpc", "http"])
def test_stalled_readers_hold_little_and_lose_nothing(fresh, listener):
    fresh.open(ROLES)
    token = fresh.token("agent")
    streams = [
        fresh.enter(listener, token).stream("Jobs/Stream", shell="head -c 15M /dev/zero")
        for _ in range(6)
    ]
    job_ids = [next(stream).job_id for stream in streams]

    other = fresh.enter(listener, token)
    for job_id in job_ids:
        assert wait_for(lambda: other.call("Jobs/Get", job_id=job_id).result.verdict) == "ok"
    assert other.call("Jobs/Run", shell="echo hi").stdout == "hi\n"
    assert peak_mib(fresh.broker.pid) < 45
    assert sum(len(chunk.data) for message in streams[0] for chunk in message.chunks) == 15 << 20


def test_silent_and_slow_senders_are_closed_and_a_long_call_is_not(fresh):
    fresh.open(ROLES + "bounds: {connection_idle: 1s}")
    token = fresh.token("agent")
    streams = [
        fresh.enter(listener, token).stream("Jobs/Stream", shell="cat", stdin_open=True)
        for listener in ("grpc", "http")
    ]
    job_ids = [next(stream).job_id for stream in streams]
    idlers = [
        connect(fresh, "http"),
        connect(fresh, "http", head("/run_code", 9)),
        connect(fresh, "grpc"),
        connect(fresh, "grpc", PREFACE + grpc_head(1)),
    ]

    trickler = connect(fresh, "http", b"GET /")
    with pytest.raises(OSError):
        wait_for(lambda: trickler.sendall(b"x"))
    for peer in idlers:
        assert b"HTTP/1.1" not in read_to_end(peer)
    for job_id, stream in zip(job_ids, streams):
        fresh.caller(token).call("Jobs/Write", job_id=job_id, close=True)
        assert list(stream)[-1].result.verdict == "ok"


def test_oversized_requests_are_refused_before_they_are_sent(plain):
    assert b" 413 " in read_to_end(connect(plain, "http", head("/run_code", 1 << 40)))
    padded = b"GET /v1/ping HTTP/1.1\r\nX: " + b"x" * 20_000 + b"\r\n\r\n"
    assert b"pong" not in read_to_end(connect(plain, "http", padded))

    peer = connect(plain, "grpc", PREFACE + grpc_head(1) + frame(0, 0, 1, b"\0\xff\xff\xff\xff"))
    reset, seen = frame(3, 0, 1, b"\0" * 4), b""
    while reset not in seen:
        seen += (piece := peer.recv(1 << 16))
        assert piece

    caller = plain.enter("grpc", plain.agent)
    caller.metadata.append(("padding", "x" * 20_000))
    assert caller.refusal("Authz/WhoAmI").target == "metadata"


@pytest.mark.parametrize("listener", ["grpc", "http"])
def test_past_the_budget_the_largest_holder_is_closed(fresh, listener):
    fresh.open(ROLES + "bounds: {buffers: 16M}")
    bystander = fresh.enter(listener, fresh.token("agent"))
    stream = bystander.stream("Jobs/Stream", shell="cat", stdin_open=True)
    job_id = next(stream).job_id

    opening = PREFACE if listener == "grpc" else head("/run_code", 60 << 20)
    hoarder = connect(fresh, listener, opening)
    with pytest.raises(OSError):
        for number in range(1, 200, 2):
            piece = b"\0\0\x70\0\0" + b"x" * 16_000
            hoarder.sendall(
                grpc_head(number) + frame(0, 0, number, piece) * 36
                if listener == "grpc"
                else piece * 36
            )
    assert "bounds.buffers" in fresh.broker.log and peak_mib(fresh.broker.pid) < 60
    fresh.caller().call("Jobs/Write", job_id=job_id, close=True)
    assert list(stream)[-1].result.verdict == "ok"


def test_idle_connections_make_way_for_new_ones(fresh):
    fresh.open(ROLES + "bounds: {connections: 4}", slots=0)
    idlers = [connect(fresh, "http") for _ in range(6)]
    assert fresh.enter("grpc", fresh.token("agent")).call("Authz/WhoAmI").role == "agent"
    assert read_to_end(idlers[0]) == b""


def test_pipelined_requests_are_answered_in_order(plain):
    bodies = [json.dumps({"shell": f"echo answer{n} # {'x' * 100_000}"}).encode() for n in range(3)]
    peer = connect(
        plain,
        "http",
        b"".join(head("/sandgate.v1.Jobs/Run", len(body), plain.agent) + body for body in bodies),
    )
    seen = b""
    while b"answer2" not in seen:
        seen += (piece := peer.recv(1 << 16))
        assert piece
    assert seen.index(b"answer0") < seen.index(b"answer1") < seen.index(b"answer2")


def test_a_caller_who_vanishes_before_the_answer_loses_its_job(plain):
    body = b'{"id": "vanished", "shell": "sleep 100"}'
    peer = connect(plain, "http", head("/sandgate.v1.Jobs/Run", len(body), plain.agent) + body)
    caller = plain.enter("http", plain.agent)

    def jobs():
        return [job for job in caller.call("Jobs/List").jobs if job.id == "vanished"]

    wait_for(jobs)
    peer.close()
    assert wait_for(lambda: jobs()[0].result.verdict) == "cancelled"


def test_a_thousand_streams_at_once_each_get_their_own(fresh):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    fresh.open(ROLES, slots=0)
    token = fresh.token("agent")
    shared = fresh.enter("grpc", token)
    calls = [
        shared.start("Jobs/Stream", request_of("Jobs/Stream", argv=["echo", f"g{n}"]))
        for n in range(500)
    ]
    responses = [
        fresh.enter("http", token).send("/sandgate.v1.Jobs/Stream", {"argv": ["echo", f"h{n}"]})
        for n in range(500)
    ]
    assert {next(call).state for call in calls} == {"queued"}

    fresh.worker()
    for n, call in enumerate(calls):
        assert b"".join(chunk.data for message in call for chunk in message.chunks) == b"g%d\n" % n
    for n, response in enumerate(responses):
        chunks = [chunk for _, data in events_of(response) for chunk in json.loads(data)["chunks"]]
        assert b"".join(base64.b64decode(chunk["data"]) for chunk in chunks) == b"h%d\n" % n
    assert peak_mib(fresh.broker.pid) < 80


def test_what_needs_no_token_must_be_small(plain):
    call = plain.enter("grpc").channel.unary_stream("/grpc.health.v1.Health/Check")
    assert call(b"\x10\0" * 40_000).code().name == "INVALID_ARGUMENT"


def test_strangers_go_before_a_known_caller_who_holds_more(fresh):
    fresh.open(ROLES + "bounds: {buffers: 16M}", slots=0)
    known = fresh.enter("grpc", fresh.token("agent"))
    streams = [known.start("Jobs/Stream", request_of("Jobs/Run", shell="true")) for _ in range(99)]
    for stream in streams:
        next(stream)
    for _ in range(20):
        with contextlib.suppress(OSError):
            connect(fresh, "http", head("/run_code", 9 << 20) + b"x" * (1 << 20))
    fresh.broker.await_log("bounds.buffers")
    assert known.call("Authz/WhoAmI").role == "agent"
    assert not any(stream.done() for stream in streams)


def test_a_stranger_keeps_no_connection_by_asking_for_nothing(fresh):
    fresh.open(ROLES + "bounds: {connection_idle: 300ms}", slots=0)
    stranger = fresh.enter("http")
    with pytest.raises(OSError):
        wait_for(lambda: not stranger.send("/healthz", verb="GET").read())


def test_only_so_many_calls_wait_under_one_key(fresh):
    fresh.open(ROLES, slots=0)
    caller = fresh.enter("grpc", fresh.token("agent"))
    job = {"shell": "true", "idempotency_key": "k"}
    streams = [caller.stream("Jobs/Stream", **job) for _ in range(16)]
    assert len({next(stream).job_id for stream in streams}) == 1
    assert caller.refusal("Jobs/Stream", **job).code == "broker.overloaded"
