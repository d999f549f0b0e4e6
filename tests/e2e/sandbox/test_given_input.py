"""What is given to a job arrives as it was on the host: standard input, and files' times."""

import hashlib
import json
import os

import pytest

from support.held import Held
from support.product import wait_for

MIB = 1 << 20
MEASURE = """import hashlib, mmap, os, sys
whole = os.read(0, os.fstat(0).st_size)
assert mmap.mmap(0, 0, prot=mmap.PROT_READ)[:] == whole == open("/dev/stdin", "rb").read()
sys.stdin.seek(0)
assert sys.stdin.read().encode() == whole
print(hashlib.md5(whole).hexdigest())
"""


def text_of(size):
    return "".join(f"{number:7}\n" for number in range(size // 8))


def digest(text):
    return hashlib.md5(text.encode()).hexdigest() + "\n"


@pytest.mark.parametrize("size", [8, 3 * MIB])
def test_input_that_was_given_whole_is_a_file(served, size):
    text = text_of(size)
    job = {"language": "python", "code": MEASURE, "files": [{"path": "f", "content": text[1:]}]}
    results = served.batch([
        {**job, "stdin": text},
        {**job, "stdin": text, "sandbox": Held(served).key},
        {**job, "cases": [{"stdin": part, "expected_stdout": digest(part)}
                          for part in (text, text[1:])]},
    ])
    assert [result["verdict"] for result in results] == ["ok"] * 3, results
    assert results[0]["stdout"] == results[1]["stdout"] == digest(text)

    program = served.write(f"measure-{size}.py", MEASURE)
    with served.write(f"input-{size}", text).open() as file:
        process = served.start("run", "--file", file.name, "--lang=python", program, stdin=file)
    assert process.communicate()[0].decode() == digest(text)


def test_a_warm_python_can_seek_in_it(shared):
    job = {"language": "python", "code": MEASURE, "stdin": "a\r\nb"}
    result = wait_for(lambda: [one for one in shared.batch([job]) if one["usage"]["warm"]])[0]
    assert result["stdout"] == digest("a\r\nb"), result


def test_a_job_cannot_write_to_it(served):
    script = "chmod 666 /dev/stdin; echo b >> /dev/stdin; echo c >&0; cat"
    assert served.batch([{"shell": script, "stdin": "a"}])[0]["stdout"] == "a"


def test_a_process_that_is_left_behind_does_not_keep_a_large_input(held):
    held.shell("sleep 600 <&0 > /dev/null 2>&1 & echo $! > pid", stdin=text_of(MIB))
    assert held.shell("stat -Lc %s /proc/$(cat pid)/fd/0") == "0\n"


@pytest.fixture
def project(site):
    site.write("p/Makefile", "out: in\n\t@cp in out\n")
    for name, seconds in [("out", 1000), ("in", 2000)]:
        os.utime(site.write(f"p/{name}", name), ns=(0, seconds * 10**9 + 5))
    os.utime(site.home / "p", (0, 3000))
    return site


def test_make_rebuilds_a_stale_file(project):
    assert project.shell("stat -c %Y p; make -sC p; cat p/out", "--file=p") == "3000\nin"


def test_cp_keeps_times_in_both_directions(project):
    project.serve()
    project.output("cp", "p", "key:p")
    assert project.shell("make -sC p; cat p/out", "--sandbox=key") == "in"
    project.output("cp", "key:p/in", "back")
    assert (project.home / "back").stat().st_mtime_ns == 2000 * 10**9 + 5


def test_a_file_that_was_only_touched_is_the_same_job(project):
    project.serve()
    first = project.submit("true", "--key=k", "--file=p")
    (project.home / "p/in").touch()
    assert project.submit("true", "--key=k", "--file=p") == first


@pytest.mark.parametrize("fields", [
    {"files": [{"path": "a", "modified_nanos": 10**9}]}, {"code_name": "../a.py"},
    {"code_name": "/a.py"}, {"code_bytes": "YQ=="}, {"stdin_size": 1},
], ids=json.dumps)
def test_an_invalid_field_is_refused(shared, fields):
    result = shared.batch([{"language": "python", "code": "1", **fields}])[0]
    assert result["error"]["code"] == "request.invalid"
