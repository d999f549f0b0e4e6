"""Cases whose data is in files, which the broker keeps as blobs."""

import hashlib
import json

import pytest

from support.product import ROLES


def put(caller, content, **fields):
    return caller.call("Jobs/PutBlob", **blob_fields(content, **fields))


def blob_fields(content, **fields):
    return {"digest": hashlib.sha256(content).hexdigest(), "size": len(content), "data": content,
            **fields}


@pytest.mark.both_stores
def test_data_is_stored_once_however_many_jobs_use_it(site):
    site.serve()
    size = 3_000_000
    site.write("set/1.in", "a" * size)
    site.write("set/1.ans", "b" * size)
    site.write("set/empty", "")
    cases = [{"stdin_path": "1.in", "expected_path": "1.ans"},
             {"stdin_path": "empty", "expected_path": "empty"}]
    site.write("set/jobs.jsonl", "".join(
        json.dumps({"id": f"{letter}{number}", "argv": ["tr", "a", letter], "cases": cases}) + "\n"
        for number, letter in enumerate("bbbbc")))
    lines = site.output("batch", "set/jobs.jsonl", "--omit-passing-output").splitlines()
    results = {result["id"]: result for result in map(json.loads, lines)}

    assert [results[name]["passed"] for name in sorted(results)] == [2, 2, 2, 2, 1]
    assert results["b0"]["cases"][0]["stdout"] == ""
    assert results["c4"]["cases"][0]["stdout"] == "c" * size
    assert sum(map(len, lines)) < size * 1.1
    [row] = site.query("SELECT sum(length(data)) AS size FROM blob_parts")
    assert int(row["size"]) == 2 * size


def test_resuming_notices_a_changed_file(site):
    site.write("answer", "1")
    site.write("jobs.jsonl", '{"shell": "echo 1", "cases": [{"expected_path": "answer"}]}')
    site.output("batch", "jobs.jsonl", "-o", "results.jsonl")
    site.write("answer", "2")
    site.output("batch", "jobs.jsonl", "-o", "results.jsonl", "--resume")
    assert json.loads((site.home / "results.jsonl").read_text())["verdict"] == "wrong_answer"


def test_code_that_is_not_utf8_is_refused_and_never_altered(shared):
    shared.write("latin.py", b"# coding: latin-1\nprint('\xe9')")
    [result] = shared.batch([{"language": "python", "code_path": "latin.py"}])
    assert result["verdict"] == "error" and "not UTF-8" in result["error"]["message"]


def test_code_and_files_may_be_named_by_path_too(shared):
    shared.write("paths/sample.py", "def read():\n    return open('data', 'rb').read()")
    shared.write("paths/tests.py", "assert read() == b'\\xff'")
    shared.write("paths/data", b"\xff")
    [result, missing] = shared.batch([
        {"language": "python", "code_path": "paths/sample.py", "test_code_path": "paths/tests.py",
         "files": [{"path": "data", "content_path": "paths/data"}]},
        {"argv": ["true"], "cases": [{"expected_path": "paths/none"}]}])
    assert result["verdict"] == "ok"
    assert missing["verdict"] == "error" and "paths/none" in missing["error"]["message"]


@pytest.mark.both_stores
def test_a_blob_is_checked_bounded_and_its_owners_alone(site):
    site.serve(ROLES + "bounds: {blobs: 64KiB}")
    first, second = (site.caller(site.token("agent", name)) for name in ("first", "second"))
    job = {"argv": ["cat"], "cases": [{"stdin_digest": blob_fields(b"hello")["digest"]}]}

    assert put(first, b"hello", data=b"he").next_offset == 2
    assert first.refusal("Jobs/Run", **job).code == "blob.not_found"
    assert put(first, b"hello", data=b"he").next_offset == 2
    assert put(first, b"hello", offset=2, data=b"llo").closed
    assert first.call("Jobs/Run", **job).cases[0].stdout == "hello"

    assert second.refusal("Jobs/Run", **job).code == "blob.not_found"
    assert not put(second, b"hello", data=b"").closed
    assert second.refusal("Jobs/PutBlob", **blob_fields(b"hello", data=b"jello")).target == "digest"
    assert second.refusal("Jobs/PutBlob", **blob_fields(b"x" * 99_999)).code \
        == "blob.quota_exceeded"
