"""One message, at every listener, and one reply."""

import json
import os

import pytest

from limits.trial import KIB, MIB, assert_names
from support.listeners import LISTENERS
from support.wire import request_of, schema

READ_BYTES_MAX = 96 * MIB
# A tag, and a length of 2 to 256 MiB.
FIELD_HEAD_BYTES = 5
JSON_ROUTES = {
    "/sandgate.v1.Jobs/Run": (8, {"shell": "wc -c"}, lambda answer: answer["stdout"]),
    "/run_code": (64, {"language": "bash", "code": "wc -c", "run_timeout": 100},
                  lambda answer: answer["run_result"]["stdout"]),
    "/api/v2/execute": (64, {"language": "bash", "version": "*", "run_timeout": 100_000,
                             "files": [{"content": "wc -c"}]},
                        lambda answer: answer["run"]["stdout"]),
}


def job_of_size(size):
    """A packed job of exactly that size, and how much of it is standard input."""
    stdin_size = size - len(request_of("Jobs/Run", shell="wc -c")) - FIELD_HEAD_BYTES
    packed = request_of("Jobs/Run", shell="wc -c", stdin_bytes=bytes(stdin_size))
    assert len(packed) == size
    return packed, stdin_size


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_message(trial, listener):
    limit = trial.bound("message", 8 * MIB, 4 * MIB)
    site = trial.open()
    caller = site.enter(listener, site.agent)
    packed, stdin_size = job_of_size(trial.amount(limit))
    if trial.fits:
        assert caller.call_packed("Jobs/Run", packed).stdout == f"{stdin_size}\n"
    else:
        assert_names(caller.refusal("Jobs/Run", body=packed), "message", f"{limit // MIB}MiB")
    assert caller.call("Authz/WhoAmI").role == "agent"


@pytest.mark.parametrize("path", JSON_ROUTES)
def test_a_json_body(trial, path):
    limit_mib, fields, stdout_of = JSON_ROUTES[path]
    size = trial.amount(limit_mib * MIB)
    if 64 * MIB <= size <= READ_BYTES_MAX and not trial.is_full:
        pytest.skip("it is slow; give --full")
    site = trial.open(memory=max(256, 16 * limit_mib) * MIB)
    caller = site.enter("http", site.agent)
    if size > READ_BYTES_MAX:
        # libevent refuses this by its announced length, with no word of ours.
        assert caller.send(path, headers={"Content-Length": size}).status == 413
        return

    start, end = json.dumps(fields)[:-1].encode() + b', "stdin": "', b'\\n"}'
    padding = size - len(start) - len(end)
    status, answer = caller.fetch(path, b"".join([start, b"x" * padding, end]))
    if trial.fits:
        assert stdout_of(answer) == f"{padding + 1}\n"
    else:
        assert status >= 400 and f"'message' is over its limit of {limit_mib}MiB" in str(answer)


def test_code_from_the_command(trial, usual):
    # The rest of the request takes a few bytes too.
    size = trial.amount(8 * MIB) - (KIB if trial.fits else 0)
    code = b"\nprint('whole')".rjust(min(size, 9 * MIB), b"#")
    os.truncate(usual.write("main.py", code), size)
    done = usual.command("run", "--lang", "python", "main.py")
    if trial.fits:
        assert done.out == "whole\n"
    else:
        assert done.returncode == 125 and "[request.too_large]" in done.err


def test_code_in_a_batch_that_no_broker_would_read(shared, pytestconfig):
    if not pytestconfig.getoption("full"):
        pytest.skip("it is slow; give --full")
    results = shared.batch([{"shell": "#" * 100 * MIB}, {"shell": "true"}])
    assert (results[0]["error"]["target"], results[1]["verdict"]) == ("message", "ok")


@pytest.mark.parametrize("max_bytes, reply_max", [(0, MIB), (1500 * KIB, 1501 * KIB)],
                         ids=["by default", "as asked"])
def test_a_reply(trial, usual, max_bytes, reply_max):
    caller = usual.caller()
    # The output has what the rest of the result leaves.
    size = trial.amount(max_bytes or 960 * KIB) - (KIB if trial.fits else 0)
    result = caller.call("Jobs/Run", shell=f"yes | head -c {size}", max_bytes=max_bytes)
    assert schema().message("Reply")(body=result.SerializeToString()).ByteSize() < reply_max
    assert (result.truncated, result.stdout_size) == (not trial.fits, size)
    rest, _ = caller.read_all(result.job_id, offsets={"stdout": len(result.stdout)})
    is_whole = result.stdout.encode() + rest == (b"y\n" * size)[:size]
    assert is_whole
