"""SandboxFusion's /run_code, as a training harness calls it."""

import base64
import json

import pytest

from support.product import ROLES, wait_for
from support.spy import Spy


def request(code, language="python", **fields):
    return {
        "compile_timeout": 30,
        "run_timeout": 30,
        "code": code,
        "stdin": None,
        "memory_limit_MB": 1024,
        "language": language,
        "files": {},
        "fetch_files": [],
        **fields,
    }


@pytest.fixture
def run_code(plain):
    def call(*arguments, **fields):
        status, reply = plain.enter("http").fetch(
            f"/{plain.agent}/run_code", request(*arguments, **fields)
        )
        assert status == 200, reply
        return reply

    return call


def test_a_success_has_every_field(run_code, plain):
    reply = run_code(
        "import sys; print(repr(input())); print('é', file=sys.stderr)", stdin="a\0b\n"
    )
    assert reply.pop("job_id") and 0 < reply["run_result"].pop("execution_time") < 30
    assert reply == {
        "status": "Success",
        "message": "",
        "compile_result": None,
        "executor_pod_name": None,
        "files": {},
        "run_result": {
            "status": "Finished",
            "return_code": 0,
            "verdict": "ok",
            "stdout": "'a\\x00b'\n",
            "stderr": "é\n",
        },
    }
    assert plain.agent.encode() not in plain.stored_bytes()
    assert plain.enter("http").fetch(f"/{plain.agent}/v1/ping", verb="GET") == (200, "pong")


@pytest.mark.parametrize(
    "code, fields, status, return_code",
    [
        ("echo part; exit 3", {}, "Finished", 3),
        ("echo part; kill -SEGV $$", {}, "Finished", 139),
        ("echo part; sleep 100", {"run_timeout": 1.5}, "TimeLimitExceeded", None),
        ("echo part; head -c 300M /dev/zero | tail", {"memory_limit_MB": 32}, "Finished", 137),
    ],
)
def test_a_failure_keeps_its_output(run_code, code, fields, status, return_code):
    reply = run_code(code, "bash", **fields)
    run = reply["run_result"]
    assert (reply["status"], run["status"], run["return_code"], run["stdout"]) == (
        "Failed",
        status,
        return_code,
        "part\n",
    )


def test_python_starts_warm(run_code):
    code = "import gc; print(gc.get_freeze_count() > 1000, open('a').read(), input())"
    wait_for(lambda: run_code(code, stdin="in", files={"a": "Yg=="})["run_result"]["stdout"]
             == "True b in\n")


def test_compiling(run_code):
    reply = run_code('extern "C" int puts(const char *); int main() { puts("hi"); }', "cpp")
    assert (reply["status"], reply["compile_result"]["return_code"]) == ("Success", 0)
    assert reply["run_result"]["stdout"] == "hi\n"
    reply = run_code("oops", "cpp")
    assert (reply["status"], reply["run_result"]) == ("Failed", None)
    assert (
        reply["compile_result"]["return_code"] == 1 and "oops" in reply["compile_result"]["stderr"]
    )


def test_files_go_in_and_come_out_past_the_usual_message_size(run_code):
    content = base64.b64encode(bytes(range(256)) * 40_000).decode()
    reply = run_code(
        "cp d/in /tmp/out; ls d > list; head -c 2M /dev/zero | tr '\\0' x",
        "bash",
        files={"d/in": content, "d/skipped": None},
        fetch_files=["/tmp/out", "missing", "list"],
        memory_limit_MB=-1,
    )
    assert reply["files"] == {"/tmp/out": content, "list": base64.b64encode(b"in\n").decode()}
    assert reply["run_result"]["stdout"] == "x" * (2 << 20)


@pytest.mark.parametrize(
    "body, words",
    [
        ("[", "cannot be read"),
        ("[]", "is not an object"),
        ({"language": "python"}, "lacks 'code' or 'language'"),
        (request("1", "racket"), "no language named 'racket'"),
        (request("1", run_timeout="3"), "'run_timeout' is not a number"),
        (request("1", files={"f": "!"}), "'f' is not base64"),
        (request("1", fetch_files="f"), "is not a list"),
    ],
)
def test_bad_input(plain, body, words):
    status, reply = plain.enter("http", plain.agent).fetch("/run_code", body)
    assert (status, reply["status"]) == (400, "SandboxError") and words in reply["message"]


def test_the_gate_guards_every_compat_route(fresh):
    fresh.open(ROLES, slots=0)
    spy = Spy(fresh)
    piston = {"language": "bash", "version": "*", "files": [{"content": "true"}]}
    for token, status in (("", 401), ("/sg_wrong", 401), (f"/{fresh.token('guest')}", 403)):
        caller = fresh.enter("http")
        for answer in (
            caller.fetch(f"{token}/run_code", request("1")),
            caller.fetch(f"{token}/api/v2/execute", piston),
            caller.fetch(f"{token}/api/v2/runtimes", verb="GET"),
        ):
            assert answer[0] == status and answer[1]["error"]["message"] in answer[1]["message"]
    spy.assert_heard_nothing()


def test_256_callers_on_two_slots_wait_and_get_their_own_answers(fresh):
    fresh.open(ROLES + "bounds: {waiting_jobs: 64}")
    token = fresh.token("agent")
    connections = [fresh.enter("http").connection for _ in range(256)]
    for n, connection in enumerate(connections):
        connection.request(
            "POST", f"/{token}/run_code", json.dumps(request("cat", "bash", stdin=str(n)))
        )
    for n, connection in enumerate(connections):
        reply = json.load(connection.getresponse())
        assert (reply["status"], reply["run_result"]["stdout"]) == ("Success", str(n))
    assert "broker.overloaded" in json.dumps(fresh.listing("audit", "--outcome", "denied"))


def test_a_deadline_that_cannot_be_met_is_answered_with_504(fresh):
    fresh.open(ROLES + "bounds: {waiting_jobs: 1}", slots=0)
    token = fresh.token("agent")
    connections = [fresh.enter("http").connection for _ in range(2)]
    for connection in connections:
        connection.request(
            "POST",
            f"/{token}/run_code",
            json.dumps(request("1", compile_timeout=0.01, run_timeout=0.01)),
        )
    assert [connection.getresponse().status for connection in connections] == [504, 504]
    wait_for(lambda: {job["state"] for job in fresh.listing("jobs", token=token)} == {"finished"})


@pytest.mark.parametrize("code", ["x=\0", "x=\ud83d", None])
def test_code_that_cannot_be_valid_is_a_failed_run(run_code, code):
    reply = run_code(code)
    assert (reply["status"], reply["run_result"]["status"], reply["run_result"]["return_code"]) \
        == ("Failed", "Finished", 1)


def test_the_stack_is_as_large_as_the_memory(run_code):
    code = ("import functools, sys; sys.setrecursionlimit(10**6)\n@functools.lru_cache(None)\n"
            "def f(n): return n and f(n - 1) + 1\nprint(f(100_000))")
    assert run_code(code)["run_result"]["stdout"] == "100000\n"


def test_base64_may_have_line_breaks(run_code):
    files = {"a": base64.encodebytes(b"a" * 200).decode().replace("\n", "\r\n")}
    assert run_code("wc -c < a", "bash", files=files)["run_result"]["stdout"] == "200\n"
