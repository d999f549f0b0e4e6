"""A batch file gives the same results however it was saved, or an error that names the cause."""

import gzip
import json
import subprocess

import pandas
import pytest

from support.saving import WAYS

JOBS = [{"id": 1, "shell": "echo é😀 ']}\\\"'"}, {"id": 2, "argv": ["echo", 2]}]
OUTPUTS = {"1": "é😀 ]}\\\"\n", "2": "2\n"}
LAYOUTS = {
    "lines": "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS),
    "array": json.dumps(JOBS, ensure_ascii=False) + "\n",
    "indented-array": "\n" + json.dumps(JOBS, indent=2) + "\n",
    "indented-objects": "".join(json.dumps(job, indent=2) + "\n" for job in JOBS),
    "pandas-lines": pandas.DataFrame(JOBS).to_json(orient="records", lines=True),
    "pandas-array": pandas.DataFrame(JOBS).to_json(orient="records"),
    "nan": "".join(json.dumps(row) + "\n" for row in pandas.DataFrame(JOBS).to_dict("records")),
}


def run(site, content, *arguments):
    done = site.command("batch", "-", *arguments, stdin=content)
    done.results = sorted(map(json.loads, done.stdout.splitlines()), key=lambda one: one["line"])
    return done


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_encoding(shared, layout):
    for save in [*WAYS.values(), lambda text: gzip.compress(text.encode("utf-16"))]:
        done = run(shared, save(LAYOUTS[layout]))
        assert done.returncode == 0, done.err
        assert {result["id"]: result["stdout"] for result in done.results} == OUTPUTS
        assert [result["line"] for result in done.results] == [1, 2]


@pytest.mark.parametrize("layout", ["lines", "indented-array"])
def test_a_file_that_arrives_a_byte_at_a_time(shared, layout):
    process = shared.start("batch", "-", stdin=subprocess.PIPE, bufsize=0)
    for byte in LAYOUTS[layout].encode("utf-16"):
        process.stdin.write(bytes([byte]))
    results = map(json.loads, process.communicate()[0].splitlines())
    assert {result["id"]: result["stdout"] for result in results} == OUTPUTS


def test_numbers_keep_their_digits(shared):
    line = b"""{"id": 12345678901234567890123, "labels": {"t": 0.10, "ok": true, "no": null},
        "env": {"A": -1e5, "B": null}, "shell": "echo $A ${B-unset} >&2; cat", "retries": null,
        "limits": {"wall_ms": 6e4}, "float_tolerance": 1.0000000000000001e-06,
        "cases": [{"stdin": 3.10, "expected_stdout": 3.10}]}""".replace(b"\n", b"")
    result, = run(shared, line).results
    assert (result["verdict"], result["id"]) == ("ok", "12345678901234567890123")
    assert (result["stdout"], result["stderr"]) == ("3.10", "-1e5 unset\n")
    assert result["labels"] == {"t": "0.10", "ok": "true"} and result["limits"]["wall_ms"] == 60000


@pytest.mark.parametrize("compare", ["lines", "tokens", "exact"])
def test_a_mark_in_expected_output_is_ignored(shared, compare):
    cases = [{"stdin": "a", "expected_stdout": "\ufeff" + text} for text in "ab"]
    result, = shared.batch([{"shell": "cat", "compare": compare, "cases": cases}])
    assert [case["verdict"] for case in result["cases"]] == ["ok", "wrong_answer"]


@pytest.mark.parametrize("content, words", [
    (b"", "holds no jobs"), (b"\xef\xbb\xbf\r\n", "holds no jobs"), (b"[ ]", "holds no jobs"),
    (b'{"shell": "true", "cases": []}', "any program would pass"),
    (b'{"shell": "true", "cases": [{"expected_stdout": null}]}', "any output would pass"),
    (b'[{"shell": "true"}, {"shell": "tr', "cut short"),
    (b'[{"shell": "true"}, null, {"shell": "true"}]', "entry 2"),
    (LAYOUTS["lines"].encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    (LAYOUTS["lines"].encode("utf-16")[:-1], "does not keep to the encoding"),
    *[(pandas.DataFrame(JOBS).to_json(orient=orient).encode(), "orient='records'")
      for orient in ["columns", "index", "split", "table"]],
    (b'{"command": "true"}', "'shell'"), (b'{"timeout": 1}', "'limits.wall_ms'"),
    (b'{"model": "a"}', "'labels'"), (b'{"cpu_ms": 1}', "'limits.cpu_ms'"),
    (b'{"shlel": "a"}', "'shell'"), (b'{"expected_stdout": ""}', "'cases[].expected_stdout'"),
    (b'{"limits": {"colour": 1}}', "wall_ms, cpu_ms"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_the_cause_is_named(shared, content, words):
    done = run(shared, content)
    assert done.returncode == 125 and words in done.err


def test_gzipped_results_resume_after_a_cut_write(site):
    jobs = [{"id": str(number), "argv": ["echo", str(number)]} for number in range(4)]
    path = site.home / "r.jsonl.gz"
    site.batch(jobs, "-o", path, "--parallel=1")
    before = pandas.read_json(path, lines=True)
    path.write_bytes(path.read_bytes()[:-100])

    site.batch(jobs[:0:-1], "-o", path, "--resume")
    after = pandas.read_json(path, lines=True).sort_values("id")
    assert list(zip(after.id, after.line)) == [(1, 3), (2, 2), (3, 1)]
    assert [job_id in set(before.job_id) for job_id in after.job_id] == [True, True, False]
    assert json.loads((site.home / "r.jsonl.gz.unused").read_text())["id"] == "0"


def test_plain_results_under_a_gzip_name_are_kept(site):
    """That is what 0.1.0 wrote."""
    site.batch(JOBS, "-o", "r")
    plain = (site.home / "r").read_bytes()
    path = site.write("r.gz", plain)
    site.batch(JOBS, "-o", path, "--resume")
    assert gzip.decompress(path.read_bytes()) == plain
