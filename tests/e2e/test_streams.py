"""No output or input is lost or altered."""

import base64
import json
import subprocess

import pytest

from support.product import BUILD, wait_for

LONG_OUTPUTS = {
    "long": ("print('x'*5000000+'END')", b"x" * 5_000_000 + b"END\n"),
    "one-line": ("print('y'*8000000,end='')", b"y" * 8_000_000),
}


def through_run(site, argv):
    return site.command("run", *argv).stdout


def through_json(site, argv):
    return site.result(*argv)["stdout"].encode()


def through_batch(site, argv):
    return site.batch([{"argv": argv}])[0]["stdout"].encode()


def through_logs(site, argv):
    return site.command("logs", "-f", site.output("submit", *argv).strip()).stdout


def through_library(site, argv):
    return site.spawn([BUILD / "tests/library_user", "run", json.dumps({"argv": argv})]) \
        .communicate()[0]


def through_stock_client(site, argv):
    caller = site.caller()
    result = caller.call("Jobs/Run", argv=argv)
    assert result.truncated and result.ByteSize() < 1 << 20
    return result.stdout.encode() + caller.read_all(
        result.job_id, offsets={"stdout": len(result.stdout)})[0]


@pytest.mark.parametrize("name", LONG_OUTPUTS)
@pytest.mark.parametrize("client", [through_run, through_json, through_batch, through_logs,
                                    through_library, through_stock_client])
def test_long_output_is_whole_through_every_client(shared, client, name):
    code, expected = LONG_OUTPUTS[name]
    is_whole = client(shared, ["python3", "-c", code]) == expected
    assert is_whole


def test_the_output_limit_keeps_the_start_and_says_so(shared):
    result = shared.result("--max-output", "1K", "seq", "1", "3000")
    assert result["verdict"] == "output_limit"
    assert result["stdout"] == "".join(f"{number}\n" for number in range(1, 3001))[:1024]


def test_output_before_a_timeout_is_kept(shared):
    result = shared.result("--timeout", "3s", "python3", "-c",
                           "import time; print('before'); time.sleep(30)")
    assert (result["verdict"], result["stdout"]) == ("wall_limit", "before\n")


def test_streams_stay_apart(shared):
    result = shared.result("--timeout", "1s", "--shell", "echo one; echo two >&2; sleep 30")
    assert (result["stdout"], result["stderr"]) == ("one\n", "two\n")


def test_streams_can_be_opened_by_name(shared):
    done = shared.command("run", "--shell", "cat /dev/stdin > /dev/stderr", stdin=b"x")
    assert done.stderr.endswith(b"x") and done.returncode == 0


def test_binary_output(shared):
    assert shared.command("run", "printf", r"a\377\000b").stdout == b"a\xff\x00b"
    result = shared.result("printf", r"a\377\000b")
    assert base64.b64decode(result["stdout_bytes"]) == b"a\xff\x00b"
    assert result["stdout"].startswith("a\ufffd")


def test_line_ends_are_untouched(shared):
    assert shared.command("run", "printf", r"p\n\n\nq\r\nz").stdout == b"p\n\n\nq\r\nz"


def test_the_locale_is_utf8(shared):
    assert shared.output("run", "python3", "-c", "print(len(input()))", stdin="中".encode()) == "1\n"


def test_a_slow_reader_gets_every_line_and_then_one_result(shared):
    caller = shared.caller()
    job_id = caller.call("Jobs/Submit", shell="seq 1 200000; exit 9").job_id
    wait_for(lambda: caller.call("Jobs/Get", job_id=job_id).state == "finished")
    output, result = caller.read_all(job_id, max_bytes=4096)
    assert output.split() == [b"%d" % number for number in range(1, 200_001)]
    assert result.exit_code == 9


def test_stdin_that_the_job_never_reads(shared):
    assert shared.output("run", "echo", "done", stdin=bytes(20 << 20)) == "done\n"


def test_no_stdin_means_its_end(shared):
    assert shared.batch([{"shell": "cat; echo eof"}])[0]["stdout"] == "eof\n"
    assert shared.shell("cat; echo eof") == "eof\n"


def test_here_document(shared):
    assert shared.shell("cat <<T\nits text\nT") == "its text\n"


def test_input_and_output_flow_while_the_job_runs(account_site):
    client = account_site.start("run", "python3", "-c", "while True: print(int(input()) * 7)",
                                stdin=subprocess.PIPE, bufsize=0)
    for number in (6, 7):
        client.stdin.write(b"%d\n" % number)
        assert client.stdout.readline() == b"%d\n" % (number * 7)


def test_a_reader_that_returns_gets_each_line_once(shared):
    job_id = shared.submit("for i in $(seq 30); do echo $i; sleep 0.1; done; exit 4")
    expected = b"".join(b"%d\n" % number for number in range(1, 31))
    with shared.caller() as caller:
        first = caller.call("Jobs/Read", job_id=job_id, wait_ms=30_000)
    rest, result = shared.caller().read_all(job_id, offsets=first.next)
    assert (first.chunks[0].data + rest, result.exit_code) == (expected, 4)
    assert shared.command("logs", job_id).stdout == expected
    assert shared.command("wait", job_id).returncode == 4


def test_writes_are_safe_to_repeat(shared):
    caller = shared.caller()
    job_id = caller.call("Jobs/Submit", argv=["cat"], stdin="<", stdin_open=True).job_id
    for offset, data, expected in [(0, b"abc", 3), (0, b"abc", 3), (2, b"cde", 5), (9, b"z", 5)]:
        assert caller.call("Jobs/Write", job_id=job_id, offset=offset, data=data).next_offset \
            == expected
    assert caller.call("Jobs/Write", job_id=job_id, offset=5, close=True).closed
    assert caller.read_all(job_id)[0] == b"<abcde"


def test_a_signal_reaches_the_job(shared):
    caller = shared.caller()
    job_id = shared.submit("trap 'echo caught; exit 5' USR1; echo ready; sleep 100 & wait")
    shared.await_output(job_id, "ready")
    caller.call("Jobs/Signal", job_id=job_id, signal=10)
    output, result = caller.read_all(job_id)
    assert (output, result.exit_code) == (b"ready\ncaught\n", 5)
    assert caller.refusal("Jobs/Signal", job_id=job_id, signal=10).code == "job.not_running"
