"""Broken connections, lost answers, restarts, other brokers and TLS."""

import concurrent.futures
import random
import subprocess

import pytest

import sandgate
from python_rig import Broker, Wire
from support.product import free_port, wait_for


@pytest.fixture
def wire(broker):
    with Wire(broker) as made:
        yield made


@pytest.mark.parametrize("call", [
    lambda sandbox: sandbox.run(shell="printf x >> log").check(),
    lambda sandbox: sandbox.write_file("log", "x", append=True),
], ids=["run", "append"])
def test_a_call_whose_answer_was_lost_happens_once(broker, wire, sandbox, call):
    with broker.client(address=wire.address) as client:
        far = client.sandbox(sandbox.key)
        far.write_file("log", "")
        wire.loses_answers = True
        with concurrent.futures.ThreadPoolExecutor() as pool:
            answer = pool.submit(call, far)
            wait_for(lambda: sandbox.read_text("log"))
            wire.cut()
            answer.result()
    assert (sandbox.read_text("log"), wire.connections) == ("x", 2)


def test_input_and_output_resume_by_offset(broker, wire):
    data = random.randbytes(8_000_000)
    wire.cuts_after_bytes = 3_000_000
    with broker.client(address=wire.address) as client, client.stream(["cat"], stdin=data) as job:
        assert b"".join(output.data for output in job) == data
        assert job.result().attempts == 1
    assert wire.connections > 2


def test_a_background_job_is_read_on_from_beyond_what_was_dropped(broker, wire, sandbox):
    whole = "".join(f"{number}\n" for number in range(1, 2_000_001)).encode()
    kept = 8 << 20
    job_id = sandbox.submit(["seq", "2000000"], background=True,
                            limits=sandgate.Limits(output_kib=kept >> 10))
    with broker.client() as client, client.watch(job_id) as stream:
        stream.result()

    wire.cuts_after_bytes = 3_000_000
    with broker.client(address=wire.address) as client, client.watch(job_id) as stream:
        result = stream.result()
    assert (result.dropped_bytes, wire.connections > 1) == (len(whole) - kept, True)
    assert result.stdout_bytes == whole[-kept:]


def test_a_stream_moves_to_the_next_address(broker, wire, sandbox):
    addresses = f"127.0.0.1:{free_port()}, {wire.address}, {broker.address}"
    script = "echo one; until [ -e go ]; do sleep 0.02; done; echo two"
    with broker.client(address=addresses) as client:
        with client.stream(shell=script, sandbox=sandbox.key) as stream:
            assert (next(stream).text, wire.connections) == ("one\n", 1)
            wire.close()
            sandbox.write_file("go", "")
            assert [output.text for output in stream] == ["two\n"]


def test_a_stream_outlives_its_broker_and_its_worker(site):
    broker = Broker(site, slots=0)
    worker = site.worker()
    script = "trap 'echo bye; exit' USR1; echo hello; while :; do sleep 0.02; done 2> /dev/null"
    with broker.client() as client, client.stream(shell=script, retries=1) as stream:
        assert next(stream).attempt == 1
        broker.daemon.kill()
        site.serve(slots=0)
        wait_for(lambda: "running" in site.output("jobs", token=broker.token("agent")))
        worker.stop()
        site.worker()
        again = next(stream)
        assert (again.text, again.attempt) == ("hello\n", 2)
        stream.cancel()
        assert (stream.result().stdout, stream.result().attempts) == ("hello\n", 2)


def test_a_stream_that_resumed_keeps_its_job_alive(site):
    broker = Broker(site, "bounds: {reconnect: 1s}")
    with Wire(broker) as wire, broker.client(address=wire.address) as client:
        with client.stream(shell="echo one; sleep 1.5; echo two") as stream:
            next(stream)
            wire.cut()
            assert stream.result().check().stdout == "one\ntwo\n"


def test_a_job_never_sees_the_end_of_input_that_was_refused(site):
    broker = Broker(site, "bounds: {input: 1M}")
    with broker.client() as client, client.stream(["wc", "-c"], stdin=bytes(65 << 20)) as stream:
        with pytest.raises(sandgate.InvalidError, match="'stdin' is over its limit"):
            stream.result()
    result = site.wait(stream.job_id)
    assert (result["verdict"], result["stdout"]) == ("cancelled", "")


def test_patience_ends(broker, wire):
    with broker.client(address=wire.address, retry_for=0.2) as client:
        client.whoami()
        wire.close()
        with pytest.raises(sandgate.UnavailableError, match=wire.address):
            client.run(["true"])


def test_an_address_that_never_worked_is_not_waited_for():
    with sandgate.Client(f"127.0.0.1:{free_port()}", token="any", retry_for=1e6) as client:
        with pytest.raises(sandgate.UnavailableError) as raised:
            client.whoami()
    assert raised.value.code == "broker.unreachable"


def certificate(site, name):
    paths = site.home / f"{name}.pem", site.home / f"{name}.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]],
                   check=True, capture_output=True)
    return paths


def test_tls(site, monkeypatch):
    cert, key = certificate(site, "broker")
    broker = Broker(site, f"tls: {{cert: {cert}, key: {key}}}")
    with broker.client(ca_file=certificate(site, "other")[0]) as client:
        with pytest.raises(sandgate.UnavailableError, match="ca_file"):
            client.whoami()
    monkeypatch.setenv("SANDGATE_CA_FILE", str(cert))
    with broker.client() as client:
        assert client.run(["echo", "private"]).stdout == "private\n"


@pytest.mark.parametrize("settings, words", [
    ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
    ({"address": []}, "HOST:PORT"),
    ({"token": "sécret"}, "copied whole"),
    ({"ca_file": "/nonexistent/ca.pem"}, "cannot be read"),
    ({"ca_file": "/dev/null"}, "no certificate"),
])
def test_bad_settings_are_refused_at_once(settings, words):
    with pytest.raises(sandgate.InvalidError, match=words):
        sandgate.Client(**settings)
