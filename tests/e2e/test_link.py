"""The traps in NNG and protobuf-c."""

import contextlib
import json
import os
import random
import signal
import socket
import struct
import subprocess

import pytest
from google.protobuf import json_format

from support.product import BUILD, IS_SANITIZED, PATIENCE, ROLES, free_port, wait_for
from support.raw_peer import REP_GREETING, REQ_GREETING, RawPeer
from support.wire import envelope, request_of, response_of, schema


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_peer_that_hangs_up_before_the_greeting_does_not_stop_the_listener(site, transport):
    port = free_port()
    broker = site.serve(ROLES + f"listen: {{nng: 'tcp://127.0.0.1:{port}'}}", slots=0)
    token = site.token("agent")
    broker.process.send_signal(signal.SIGSTOP)
    for _ in range(3):
        with socket.socket(socket.AF_UNIX if transport == "ipc" else socket.AF_INET) as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            peer.connect(str(site.state / "broker.sock") if transport == "ipc"
                         else ("127.0.0.1", port))
    broker.process.send_signal(signal.SIGCONT)
    named = ["--broker", f"tcp://127.0.0.1:{port}"] if transport == "tcp" else []
    assert site.listing("whoami", *named, token=token)[0]["role"] == "agent"


@pytest.mark.parametrize("program", ["sandgate", "sandgate-broker", "sandgate-worker"])
def test_no_program_replaces_a_function_of_libc_or_nng(program):
    defined = subprocess.check_output(["nm", "--defined-only", BUILD / program], text=True).split()
    assert "main" in defined
    assert not [name for name in defined if name == "sendmsg" or name.startswith("nng_stream")]


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_connections_that_close_in_the_middle_of_a_message_are_freed(site):
    broker = site.serve()
    job_id = site.submit("head -c 4M /dev/zero")
    site.wait(job_id)
    request = envelope("Jobs/Read", request_of("Jobs/Read", job_id=job_id, max_bytes=4 << 20))
    before = descriptor_count(broker.pid)
    for number in range(100):
        peer = RawPeer.dial(site)
        peer.send(0, request)
        peer.reader.read(1 + number * 10_000)
        with contextlib.suppress(ConnectionError):
            peer.connection.sendall(b"no header")
            peer.reader.read()
        peer.close()
    wait_for(lambda: descriptor_count(broker.pid) <= before)


def test_garbage_ends_only_its_own_connection(site):
    broker = site.serve(slots=0)
    request = envelope("Authz/WhoAmI", b"x" * 20_000, "sg_wrong")
    frame = REQ_GREETING + struct.pack(">BQI", 1, len(request) + 4, 1 << 31) + request
    chance = random.Random(21)
    before = descriptor_count(broker.pid)
    for _ in range(300):
        damaged = bytearray(frame[:chance.choice([5, 12, 19, 40, 17_000, len(frame)])])
        for _ in range(chance.randrange(3)):
            damaged[chance.randrange(min(len(damaged), 48))] = chance.randrange(256)
        with socket.socket(socket.AF_UNIX) as peer, contextlib.suppress(ConnectionError):
            peer.connect(str(site.state / "broker.sock"))
            peer.sendall(damaged)
            peer.shutdown(socket.SHUT_WR)
            while peer.recv(1 << 16):
                pass
    assert site.listing("whoami")[0]["role"] == "owner"
    wait_for(lambda: descriptor_count(broker.pid) <= before)


def test_a_reply_goes_back_through_the_devices_that_its_request_passed(shared):
    peer = RawPeer.dial(shared)
    content = struct.pack(">III", 7, 9, 1 << 31 | 5) + envelope("Authz/WhoAmI", b"")
    for byte in struct.pack(">BQ", 1, len(content)) + content:
        peer.connection.sendall(bytes([byte]))
    first, rest = peer.receive()
    assert (first, rest[:8]) == (7, content[4:12])
    assert response_of("Authz/WhoAmI", rest[8:]).role == "owner"


def test_a_stalled_reader_gets_every_answer_and_requests_keep_their_order(site):
    site.serve(slots=0)
    job_id = site.caller().call("Jobs/Submit", argv=["cat"], stdin_open=True).job_id
    peer = RawPeer.dial(site)
    for number in range(500):
        peer.send(number, envelope("Jobs/Write", request_of("Jobs/Write", job_id=job_id,
                                                            offset=number, data=b"x")))
    answers = dict(peer.receive() for _ in range(500))
    assert [response_of("Jobs/Write", answers[number]).next_offset for number in range(500)] \
        == list(range(1, 501))


def test_one_peers_parked_calls_are_bounded(site):
    site.serve(slots=0)
    job_id = site.submit("true")
    peer = RawPeer.dial(site)
    wait = envelope("Jobs/Read", request_of("Jobs/Read", job_id=job_id, wait_ms=30_000))
    for number in range(4097):
        peer.send(number, wait)
    assert schema().message("Reply").FromString(peer.receive()[1]).error.code \
        == "broker.overloaded"
    assert site.listing("jobs")[0]["state"] == "queued"


def test_a_request_that_is_sent_again_carries_the_same_key(site):
    def request_hear(listener):
        """An empty message is the client's probe of a new connection."""
        with contextlib.closing(RawPeer(listener.accept()[0], REP_GREETING)) as peer:
            return peer.receive()[1] or peer.receive()[1]

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(site.home / "fake.sock"))
        listener.listen()
        listener.settimeout(PATIENCE)
        client = site.start("submit", "--broker", f"ipc://{site.home}/fake.sock", "true")
        heard = [request_hear(listener), request_hear(listener)]
        client.kill()
    assert heard[0] == heard[1]
    body = schema().message("Envelope").FromString(heard[0]).body
    assert schema().message("Job").FromString(body).idempotency_key


def test_nngcat_can_run_a_job(shared):
    request = shared.write("request.bin", envelope("sandgate.v1.Jobs/Run",
                                                   request_of("Jobs/Run", shell="echo hi")))
    reply = subprocess.check_output(["nngcat", "--req", "--raw", "--file", request,
                                     "--dial", f"ipc://{shared.state}/broker.sock"], timeout=100)
    assert response_of("Jobs/Run", reply).stdout == "hi\n"


@pytest.mark.parametrize("body, code", [
    (b"\x12\x06true\0x", "request.invalid"),
    (b"\x12\x02\xc3\x28", "request.invalid"),
    (b"\x12\x04true\xf8\x06\x01", "request.unknown_field"),
    (b"\x1a\x01a\x1a\x01b", "request.duplicate_key"),
    (b"\x12\x04true" + b"\x52\x06\x0a\x01A\x12\x01b" * 2, "request.duplicate_key"),
    (b"\x12\x04true\x72\x02\x08\x01\x72\x02\x18\x01", "request.duplicate_key"),
    (b"\x12\x7ftrue", "request.malformed"),
    (b"\x12\x04true" + b"\x62\x00" * 3_000_000, "request.too_large"),
], ids=["nul", "utf-8", "unknown", "field-twice", "key-twice", "message-twice", "cut", "bomb"])
def test_what_protobuf_c_would_pass_is_refused(shared, body, code):
    caller = shared.caller()
    assert caller.refusal("Jobs/Run", body).code == code
    assert caller.call("Authz/WhoAmI").role == "owner"


def test_an_unknown_call_names_the_nearest(shared):
    assert "Jobs/Run" in shared.caller().refusal("Jobs/Rnu", b"").resolution


def test_the_call_list_is_that_of_the_services():
    listed = subprocess.check_output([BUILD / "tests/catalogues", "calls"], text=True)
    assert sorted(listed.splitlines()) == sorted(
        f"{name} {method.input_type.full_name} {method.output_type.full_name}"
        for name, method in schema().methods.items())


def test_our_json_is_protobufs_json(shared):
    ours = shared.result("--label", "é=\"\n", "--fetch", "f", "--shell",
                         r"printf '\377' | tee f; exit 3")
    message = json_format.ParseDict(ours, schema().message("Result")())
    assert ours == json_format.MessageToDict(message, True, preserving_proto_field_name=True)

    job = schema().message("Job")(argv=["cat"], stdin_bytes=b"\xfb\xff", limits={"wall_ms": 9000})
    echoed = shared.batch([json.loads(json_format.MessageToJson(job))])[0]
    assert (echoed["stdout_bytes"], echoed["limits"]["wall_ms"]) == ("+/8=", 9000)


@pytest.mark.skipif(IS_SANITIZED or os.geteuid() != 0, reason="it traces a running worker")
@pytest.mark.parametrize("transport", ["ipc", "tcp"])
def test_a_worker_dials_again_after_its_greeting_met_a_closed_connection(site, transport):
    """strace fails the greeting with EPIPE, as a broker that has just been killed would."""
    url = f"tcp://127.0.0.1:{free_port()}"
    config = ROLES + f"listen: {{nng: '{url}'}}"
    broker = site.serve(config, slots=0)
    worker = site.worker(*(["--broker", url] if transport == "tcp" else []),
                         token=site.output("token", "create", "--name=w",
                                           "--worker=default").strip())
    job_id = site.submit("echo up; sleep 600")
    site.await_output(job_id, "up")
    broker.kill()

    tracer = site.spawn(["strace", "-f", "-p", str(worker.pid), "-e", "trace=sendmsg,sendto",
                         "-e", "inject=sendmsg,sendto:error=EPIPE", "-e", "signal=none"])
    assert b"attached" in tracer.stderr.readline()
    site.serve(config, slots=0)
    # One of them may come from the socket that the worker has just left.
    greetings = (line for line in tracer.stderr if b"INJECTED" in line)
    assert next(greetings) and next(greetings)
    tracer.terminate()
    tracer.communicate()

    assert site.shell("echo back") == "back\n"
    assert site.caller().call("Jobs/Get", job_id=job_id).state == "running"
