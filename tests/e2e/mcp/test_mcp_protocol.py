"""JSON-RPC as written by hand: versions, bad input and bounds."""

import json

from support.mcp import META, STATELESS, Session, job_id_in
from support.product import wait_for


def test_the_handshake_agrees_on_a_version(session):
    assert session.ask("ping", meta={})["result"] == {}
    assert "initialize" in session.ask("tools/list", meta={})["error"]["message"]
    assert session.ask("initialize", meta={})["error"]["code"] == -32602
    for asked, agreed in [("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"),
                          ("1999-01-01", "2025-11-25")]:
        result = session.ask("initialize", meta={}, protocolVersion=asked)["result"]
        assert result["protocolVersion"] == agreed
    assert set(session.ask("tools/list", meta={})["result"]) == {"tools"}
    assert session.ask("server/discover", meta={})["error"]["code"] == -32601


def test_without_a_handshake_each_request_names_its_version(session):
    found = session.ask("server/discover")["result"]
    assert found["supportedVersions"] == ["2026-07-28"] and found["resultType"] == "complete"
    assert found["_meta"][f"{META}serverInfo"]["name"] == "sandgate"
    assert session.ask("tools/list")["result"]["cacheScope"] == "private"
    assert session.ask("ping")["error"]["code"] == -32601

    error = session.ask("tools/list", meta={**STATELESS, f"{META}protocolVersion": "2099"})["error"]
    assert error["code"] == -32022
    assert error["data"] == {"supported": ["2026-07-28"], "requested": "2099"}
    error = session.ask("tools/list", meta={f"{META}protocolVersion": "2026-07-28"})["error"]
    assert error["code"] == -32602 and "clientCapabilities" in error["message"]


def test_a_bad_line_is_refused_and_the_next_is_served(session):
    ping = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
    for line, request_id, code, cause in [
        (b"{", None, -32700, "JSON"),
        (b'"\xff"', None, -32700, "JSON"),
        (b"\0", None, -32700, "JSON"),
        (b"[" * 10_000, None, -32700, "nesting"),
        (b'{"id": 1, "id": 2}', None, -32700, "'id'"),
        (b"x" * (20 << 20), None, -32600, "8MiB"),
        ([ping], None, -32600, "batch"),
        ({**ping, "jsonrpc": "1.0"}, "p", -32600, "'jsonrpc'"),
        ({**ping, "method": 7}, "p", -32600, "'method'"),
        ({**ping, "id": None}, None, -32600, "'id'"),
        ({**ping, "id": "i" * 257}, None, -32600, "'id'"),
        ({**ping, "params": []}, "p", -32600, "'params'"),
        ({**ping, "method": "ping\0"}, "p", -32601, "method"),
        ({**ping, "method": "resources/list"}, "p", -32601, "resources/list"),
    ]:
        session.write(line)
        response = session.read()
        assert (response.get("id", "absent"), response["error"]["code"]) == (
            request_id or "absent", code)
        assert cause in response["error"]["message"]
    session.write(b"\xef\xbb\xbf" + json.dumps(ping).encode() + b"\r")
    assert session.read() == {"jsonrpc": "2.0", "id": "p", "result": {}}


def test_what_needs_no_answer_gets_none(session):
    session.write(b" \r")
    session.write({"jsonrpc": "2.0", "id": 5, "result": {}})
    session.write({"jsonrpc": "2.0", "method": "notifications/unheard_of"})
    session.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 3})
    session.cancel(999)
    assert session.ask("ping", meta={})["result"] == {}


def test_bad_arguments_are_tool_errors_that_name_the_argument(session):
    for tool, arguments, cause in [
        ("run_command", {}, "'command' is missing"),
        ("run_command", {"comand": "true"}, "nearest valid key is 'command'"),
        ("run_command", {"command": ["true"]}, "'command' must be text"),
        ("run_command", {"command": "a\0b"}, "'command' holds a NUL"),
        ("run_command", {"command": "true", "timeout_seconds": -1}, "'timeout_seconds' must"),
        ("run_command", {"command": "true", "env": {"A": 1}}, "'env.A' must be text"),
        ("run_command", {"command": "true", "profile": "other"}, "no key named 'profile'"),
        ("run_program", {"argv": ["echo", 1]}, "'argv[1]' must be text"),
        ("run_code", {"language": "pyton", "code": "1"}, "python"),
        ("read_file", {"path": "a", "sandbox": "other"}, "no key named 'sandbox'"),
        ("read_file", {"path": "a", "start_line": 1.5}, "'start_line' must be a whole number"),
        ("poll_job", {"job_id": "j_unknown"}, "'job_id' is not one of"),
    ]:
        assert cause in session.failure(tool, **arguments)
    assert session.ask("tools/call", name="glob", arguments=[])["result"]["isError"]
    assert session.ask("tools/call")["error"]["code"] == -32602
    assert session.call("run_command", command="true", stdin=None) == "[Exit code 0.]"


def test_requests_in_flight_are_bounded_and_have_ids_of_their_own(session):
    job_id = job_id_in(session.call("run_command", command="sleep 1000", background=True))
    polls = [session.begin("poll_job", job_id=job_id, wait_seconds=50) for _ in range(128)]
    assert "128 requests" in session.ask("tools/list")["error"]["message"]
    session.write({"jsonrpc": "2.0", "id": polls[0], "method": "ping"})
    assert "still in flight" in session.read()["error"]["message"]

    for request_id in polls:
        session.cancel(request_id)
    assert "has not ended" in session.call("poll_job", job_id=job_id, wait_seconds=0)


def test_jobs_are_bounded_and_ended_ones_make_room(site):
    site.serve()
    session = Session(site)
    for _ in range(64):
        session.begin("run_program", argv=["sleep", "1000"], background=True)
    first = min(job_id_in(session.read()["result"]["content"][0]["text"]) for _ in range(64))
    assert "limit of 64" in session.failure("run_command", command="true")

    session.call("cancel_job", job_id=first)
    assert session.call("run_command", command="true") == "[Exit code 0.]"
    assert "latest jobs" in session.failure("poll_job", job_id=first)
    assert session.close() == (0, [])


def test_a_client_that_is_not_reading_can_still_cancel(site):
    site.serve()
    session = Session(site)
    request_id = session.begin("run_command", command="sleep 1000")
    job_id = wait_for(lambda: site.listing("jobs"))[0]["job_id"]
    # Their answers are several times what a pipe holds.
    for _ in range(1000):
        session.send("server/discover")
    session.cancel(request_id)
    assert site.wait(job_id)["verdict"] == "cancelled"
    code, rest = session.close()
    assert code == 0 and [response["id"] for response in rest] == list(range(2, 1002))


def test_files_serve_as_input_and_output(shared, tmp_path):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": STATELESS}}
    (tmp_path / "in").write_text(json.dumps(request))
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as target:
        assert shared.start("mcp", stdin=source, stdout=target).wait() == 0
    assert json.loads((tmp_path / "out").read_text())["result"]["tools"]
    assert shared.output("mcp") == ""


def test_the_revision_that_has_batches_takes_them(session):
    def message(method, **fields):
        return {"jsonrpc": "2.0", "method": method, **fields}

    session.write(message("initialize", id=0, params={"protocolVersion": "2025-03-26"}))
    session.read()
    call = {"name": "run_command", "arguments": {"command": "echo hi"}}
    session.write([message("notifications/initialized")])
    session.write([message("tools/call", id=1, params=call), message("ping", id=2), 7])
    responses = {response.get("id", "none"): response for response in session.read()}
    assert "hi" in responses[1]["result"]["content"][0]["text"] and responses[2]["result"] == {}
    assert responses["none"]["error"]["code"] == -32600 and len(responses) == 3
    session.write([])
    assert "id" not in session.read()
