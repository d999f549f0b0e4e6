"""What holds at every listener, with and without TLS."""

import hashlib
import random
import uuid

import pytest

from support.listeners import LISTENERS, output_of, read_until, verdict_of
from support.product import ROLES
from support.wire import Refused


@pytest.fixture(params=["plain", "secure"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=LISTENERS)
def enter(request, site):
    return lambda token=site.agent: site.enter(request.param, token)


def test_run(enter):
    result = enter().call("Jobs/Run", id="é", shell="cat; printf '\\377' >&2; exit 3", stdin="ü\n")
    assert (result.id, result.verdict, result.exit_code) == ("é", "failed", 3)
    assert (result.stdout, result.stderr, result.stderr_bytes) == ("ü\n", "\ufffd", b"\xff")


def test_output_is_streamed_while_the_job_runs(enter):
    messages = enter().stream("Jobs/Stream", shell="echo first; cat; echo oh >&2", stdin_open=True)
    seen = read_until(messages, b"first\n")
    assert not seen[-1].HasField("result")
    enter().call("Jobs/Write", job_id=seen[0].job_id, data=b"\0second", close=True)
    seen += messages
    assert (output_of(seen), output_of(seen, "stderr")) == (b"first\n\0second", b"oh\n")
    assert [message.result.verdict for message in seen] == [""] * (len(seen) - 1) + ["ok"]


def test_a_stream_is_resumed_from_its_offset_on_another_connection(enter):
    first = enter()
    messages = first.stream("Jobs/Stream", shell="echo first; cat", stdin_open=True,
                            idempotency_key=str(uuid.uuid4()))
    last = read_until(messages, b"first\n")[-1]
    first.close()

    enter().call("Jobs/Write", job_id=last.job_id, data=b"second", close=True)
    rest = list(enter().stream("Jobs/Watch", job_id=last.job_id, offsets=last.next))
    assert (output_of(rest), rest[-1].result.verdict) == (b"second", "ok")


def test_a_key_names_one_job(enter):
    job = {"shell": "od -N8 /dev/urandom", "idempotency_key": str(uuid.uuid4())}
    result = enter().call("Jobs/Run", **job)
    again = list(enter().stream("Jobs/Stream", **job))
    assert (again[0].job_id, output_of(again).decode()) == (result.job_id, result.stdout)


def test_cancel(enter):
    messages = enter().stream("Jobs/Stream", shell="echo up; sleep 100")
    enter().call("Jobs/Cancel", job_id=read_until(messages, b"up")[0].job_id)
    assert list(messages)[-1].result.verdict == "cancelled"


def test_a_job_goes_with_its_caller_unless_it_was_submitted(enter):
    caller = enter()
    submitted = caller.call("Jobs/Submit", shell="cat", stdin_open=True).job_id
    attached = caller.call("Jobs/Submit", shell="sleep 100", attached=True).job_id
    messages = caller.stream("Jobs/Stream", shell="sleep 100")
    streamed = next(messages).job_id
    messages.close()
    caller.close()

    other = enter()
    assert [verdict_of(other, job_id) for job_id in (attached, streamed)] == ["cancelled"] * 2
    other.call("Jobs/Write", job_id=submitted, close=True)
    assert verdict_of(other, submitted) == "ok"


@pytest.mark.parametrize("method", ["Jobs/Run", "Jobs/Stream"])
def test_a_denial_is_friendly_and_leaves_the_connection_usable(enter, site, method):
    caller = enter(site.guest)
    error = caller.refusal(method, shell="true")
    assert (error.code, error.category, error.target) == ("authz.denied", "denied", "sandbox")
    assert error.message == "Sandbox execution is not permitted for your role (guest)."
    assert error.resolution and not error.retryable
    assert caller.call("Authz/WhoAmI").role == "guest"


def test_a_stream_ends_when_its_token_is_revoked(enter, site):
    name = f"t{uuid.uuid4().hex}"
    messages = enter(site.token("agent", name)).stream("Jobs/Stream", shell="echo up; sleep 100")
    read_until(messages, b"up")
    site.output("token", "revoke", name)
    with pytest.raises(Refused, match="auth.invalid_token"):
        list(messages)


@pytest.mark.parametrize("body, code", [
    (b"\xff\xff\xff", "request.malformed"),
    (b"\xf8\x7f\x01", "request.unknown_field"),
    (b"\x1a\x03a\0b", "request.invalid"),
    (b"", "request.invalid"),
], ids=["garbage", "unknown field", "NUL", "empty"])
def test_bad_input(enter, body, code):
    caller = enter()
    assert caller.refusal("Jobs/Run", body=body).code == code
    assert caller.call("Jobs/Run", shell="echo fine").stdout == "fine\n"


def test_large_input_and_output(enter):
    data = random.Random(7).randbytes(3 << 20)
    messages = list(enter().stream("Jobs/Stream", shell="cat > f; cat f f f f", stdin_bytes=data))
    assert hashlib.sha256(output_of(messages)).digest() == hashlib.sha256(data * 4).digest()
    assert messages[-1].result.stdout_size == 12 << 20


def test_a_held_sandbox(enter):
    caller, key = enter(), uuid.uuid4().hex
    caller.call("Sandboxes/WriteFile", sandbox=key, path="f", content="kept")
    assert caller.call("Jobs/Run", sandbox=key, shell="cat f").stdout == "kept"
    assert caller.refusal("Sandboxes/ReadFile", sandbox=key, path="missing").error_number == 2
    caller.call("Sandboxes/Release", sandbox=key)


def test_a_caller_may_come_back_before_its_going_is_noticed(fresh):
    fresh.open(ROLES + "bounds: {reconnect: 1ms}")
    token = fresh.token("agent")
    first = fresh.enter("nng", token)
    job_id = first.call("Jobs/Stream", shell="cat", stdin_open=True, idempotency_key="k").job_id
    witness = first.call("Jobs/Stream", shell="sleep 100", idempotency_key="w").job_id
    messages = fresh.enter("grpc", token).stream("Jobs/Watch", job_id=job_id)
    next(messages)
    first.close()

    other = fresh.enter("http", token)
    assert verdict_of(other, witness) == "cancelled"
    other.call("Jobs/Write", job_id=job_id, close=True)
    assert list(messages)[-1].result.verdict == "ok"
