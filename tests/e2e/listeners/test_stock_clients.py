"""Clients that we did not write."""

import json
import subprocess
from pathlib import Path

import grpc
import pytest
from google.protobuf import json_format

from support.listeners import response_type
from support.product import wait_for
from support.tools import CONDA, node_environment, tool
from support.wire import PROTO, envelope, request_of, response_of, schema


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, timeout=100, **options)


def grpcurl(site, *arguments, data=None):
    trust = ["-cacert", site.ca_file] if site.ca_file else ["-plaintext"]
    return run(
        tool("grpcurl"),
        *trust,
        "-H",
        f"authorization: Bearer {site.agent}",
        *(["-d", json.dumps(data)] if data is not None else []),
        site.place("grpc"),
        *arguments,
        env={},
    )


def curl(site, path, *arguments):
    trust = ["--cacert", site.ca_file] if site.ca_file else []
    url = f"{'https' if site.ca_file else 'http'}://{site.place('http')}{path}"
    return run(
        "curl",
        "-sS",
        "--noproxy",
        "*",
        *trust,
        "-H",
        f"Authorization: Bearer {site.agent}",
        *arguments,
        url,
    ).stdout


@pytest.mark.parametrize("name", ["plain", "secure"])
def test_grpcurl_needs_only_reflection(request, name):
    site = request.getfixturevalue(name)
    assert {"sandgate.v1.Jobs", "grpc.health.v1.Health"} <= set(
        grpcurl(site, "list").stdout.split()
    )
    assert "// Runs a job and answers" in grpcurl(site, "describe", "sandgate.v1.Jobs.Run").stdout
    done = grpcurl(site, "sandgate.v1.Jobs/Run", data={"shell": "echo hi"})
    assert json.loads(done.stdout)["stdout"] == "hi\n"
    done = grpcurl(site, "sandgate.v1.Admin/Reload")
    assert "PermissionDenied" in done.stderr and '"code": "authz.denied"' in done.stderr
    assert '"SERVING"' in grpcurl(site, "grpc.health.v1.Health/Check").stdout
    assert "NotFound" in grpcurl(site, "grpc.health.v1.Health/Check", data={"service": "x"}).stderr


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_both_versions_of_reflection_answer_many_questions_in_order(plain, version):
    ask = plain.enter("grpc").channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
    )
    questions = [b"\x3a\x00", b"\x22\x0fsandgate.v1.Job", b"\x22\x01?"] * 20
    marks = [b"sandgate.v1.Sandboxes", b"sandgate/v1/common.proto", b"nothing of that name"] * 20
    answers = list(ask(iter(questions)))
    assert [mark in answer for mark, answer in zip(marks, answers, strict=True)] == [True] * 60


def test_grpc_js(plain):
    done = run(
        "node",
        Path(__file__).with_name("grpc_client.js"),
        PROTO,
        plain.place("grpc"),
        plain.agent,
        env={
            "PATH": plain.environment["PATH"],
            **node_environment("@grpc/grpc-js", "@grpc/proto-loader"),
        },
    )
    assert json.loads(done.stdout) == {"stdout": "42\n", "streamed": 3_000_000, "refusal": 16}


def test_pynng(plain):
    if not (CONDA / "python3").exists():
        pytest.skip("pynng is not installed; tests/run gets it from conda-forge with micromamba")
    script = (
        "import pynng, sys\n"
        "with pynng.Req0(dial=sys.argv[1]) as socket:\n"
        "    socket.send(bytes.fromhex(sys.argv[2]))\n"
        "    print(socket.recv().hex())"
    )
    packed = envelope("Jobs/Run", request_of("Jobs/Run", shell="echo hi"), plain.agent)
    done = run(CONDA / "python3", "-c", script, plain.place("nng"), packed.hex())
    assert response_of("Jobs/Run", bytes.fromhex(done.stdout)).stdout == "hi\n"


@pytest.mark.parametrize("name", ["plain", "secure"])
def test_curl(request, name):
    site = request.getfixturevalue(name)
    answer = curl(site, "/sandgate.v1.Jobs/Run", "-d", '{"shell": "echo hi"}')
    assert json.loads(answer)["stdout"] == "hi\n"
    events = curl(site, "/sandgate.v1.Jobs/Stream", "-N", "-d", '{"shell": "exit 4"}').split("\n\n")
    assert json.loads(events[-2].removeprefix("data: "))["result"]["exit_code"] == 4
    assert json.loads(curl(site, "/sandgate.v1.Authz/WhoAmI", "-X", "POST"))["role"] == "agent"


def test_our_json_is_protobufs_own(plain):
    job = {
        "id": '\u2028😀"',
        "shell": "printf 'a\\377'; echo x > f",
        "fetch": ["f"],
        "labels": {"k": "v"},
        "limits": {"wallMs": "9000", "cpus": 0.5},
        "idempotency_key": "json",
    }
    for method in ("Jobs/Run", "Jobs/Submit"):
        _, ours = plain.enter("http", plain.agent).fetch(f"/sandgate.v1.{method}", job)
        fields = json_format.ParseDict(job, schema().message("Job")()).SerializeToString()
        theirs = next(plain.enter("grpc", plain.agent).answers(method, fields))
        assert json_format.ParseDict(ours, response_type(method)()) == theirs
        assert ours == json_format.MessageToDict(theirs, True, preserving_proto_field_name=True)


def test_openapi_describes_every_call_and_what_it_answers(plain):
    jsonschema = pytest.importorskip("jsonschema")
    caller = plain.enter("http", plain.agent)
    _, document = caller.fetch("/openapi.json", verb="GET")
    assert set(document["paths"]) == {
        f"/sandgate.v1.{name}" for name in schema().methods if not name.startswith("Workers/")
    }
    schemas = document["components"]["schemas"]
    for described in schemas.values():
        jsonschema.Draft202012Validator.check_schema(described)
    assert schemas["Job"]["properties"]["cwd"]["description"].startswith("Where the job starts")

    responses = document["paths"]["/sandgate.v1.Jobs/Run"]["post"]["responses"]
    for job, status in (({"shell": "echo hi"}, "200"), ({}, "default")):
        wanted = {**responses[status]["content"]["application/json"]["schema"], **document}
        answer = caller.fetch("/sandgate.v1.Jobs/Run", job)[1]
        jsonschema.Draft202012Validator(wanted).validate(answer)
        assert set(answer) <= set(schemas[wanted["$ref"].rpartition("/")[2]]["properties"])


def running_job(caller, label):
    return wait_for(
        lambda: [job.job_id for job in caller.call("Jobs/List").jobs if job.id == label]
    )[0]


def test_a_grpc_cancel_or_deadline_ends_only_its_own_job(plain):
    caller = plain.enter("grpc", plain.agent)
    kept = caller.stream("Jobs/Stream", shell="cat", stdin_open=True)
    kept_id = next(kept).job_id
    cancelled = caller.start("Jobs/Run", request_of("Jobs/Run", id="dropped", shell="sleep 100"))
    job_ids = [running_job(caller, "dropped")]
    cancelled.cancel()
    overdue = caller.start("Jobs/Stream", request_of("Jobs/Run", shell="sleep 100"), timeout=3)
    job_ids.append(next(overdue).job_id)
    assert overdue.code() == grpc.StatusCode.DEADLINE_EXCEEDED

    for job_id in job_ids:
        assert (
            wait_for(lambda: caller.call("Jobs/Get", job_id=job_id).result.verdict) == "cancelled"
        )
    caller.call("Jobs/Write", job_id=kept_id, close=True)
    assert list(kept)[-1].result.verdict == "ok"


def test_the_broker_keeps_a_deadline_that_the_client_only_states(plain):
    message = request_of("Jobs/Run", shell="sleep 100")
    body = plain.write("frame", b"\0" + len(message).to_bytes(4, "big") + message)
    done = run(
        "curl",
        "-sS",
        "--noproxy",
        "*",
        "--http2-prior-knowledge",
        "-D",
        "-",
        "--data-binary",
        f"@{body}",
        "-H",
        "content-type: application/grpc",
        "-H",
        "grpc-timeout: 50m",
        "-H",
        f"authorization: Bearer {plain.agent}",
        f"http://{plain.place('grpc')}/sandgate.v1.Jobs/Run",
    )
    assert "grpc-status: 4" in done.stdout


@pytest.mark.parametrize(
    "token, fields, grpc_status, http_status",
    [
        ("agent", {}, "INVALID_ARGUMENT", 400),
        (None, {}, "UNAUTHENTICATED", 401),
        ("guest", {"shell": "true"}, "PERMISSION_DENIED", 403),
        ("agent", {"shell": "true", "profile": "none"}, "NOT_FOUND", 404),
    ],
)
def test_each_category_has_its_status(plain, token, fields, grpc_status, http_status):
    token = getattr(plain, token) if token else ""
    call = plain.enter("grpc", token).start("Jobs/Run", request_of("Jobs/Run", **fields))
    assert call.code().name == grpc_status
    assert plain.enter("http", token).fetch("/sandgate.v1.Jobs/Run", fields)[0] == http_status


def test_what_is_not_served_is_explained(plain):
    caller = plain.enter("http", plain.agent)
    assert caller.fetch("/sandgate.v1.Jobs/Rn")[1]["code"] == "request.unknown_method"
    assert caller.fetch("/sandgate.v1.Jobs/Run", verb="GET")[0] == 405
    assert caller.send("/", verb="HEAD").read() == b""
    status, error = caller.fetch(f"/x/{plain.agent}/run_code")
    assert (status, error["target"]) == (404, "/x/...")
    assert caller.fetch("/sandgate.v1.Jobs/Run", {"shel": "x"})[1]["target"] == "shel"

    channel = plain.enter("grpc").channel
    for call in (
        channel.unary_stream("/other.Service/Call")(b""),
        channel.unary_stream("/sandgate.v1.Jobs/Run")(
            b"\0" * 9999, compression=grpc.Compression.Gzip
        ),
    ):
        assert call.code() == grpc.StatusCode.UNIMPLEMENTED
    assert (
        "only gRPC"
        in run(
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "--http2-prior-knowledge",
            f"http://{plain.place('grpc')}/",
        ).stdout
    )


def test_a_stopping_broker_says_so_and_finishes_its_streams(fresh):
    fresh.open("schema_version: 1\nenforcement: best_effort")
    caller = fresh.enter("grpc", fresh.token("owner"))
    health = caller.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
    assert next(health) == b"\x08\x01"
    assert fresh.broker.stop() == 0
    assert list(health) == [b"\x08\x02"]
