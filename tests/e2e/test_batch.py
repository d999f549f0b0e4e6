"""sandgate batch."""

import collections
import gzip
import json
import os
import pty

import pytest

from support.product import PROJECT, ROLES

HUMAN_EVAL = PROJECT.parent / "shared/data/humaneval/HumanEval.jsonl.gz"


def program_of(problem, solution):
    return {"id": problem["task_id"], "language": "python",
            "code": f"{problem['prompt']}{solution}\n{problem['test']}\n"
                    f"check({problem['entry_point']})\n"}


def test_human_eval(site):
    if not HUMAN_EVAL.exists():
        pytest.skip(f"the HumanEval data set is not at {HUMAN_EVAL}")
    problems = list(map(json.loads, gzip.decompress(HUMAN_EVAL.read_bytes()).splitlines()))
    jobs = [program_of(problem, problem["canonical_solution"]) for problem in problems]
    results = site.batch([*jobs, program_of(problems[0], "    return False")])
    assert [result["verdict"] for result in results] == ["ok"] * 164 + ["failed"]
    assert [result["id"] for result in results[:164]] == [job["id"] for job in jobs]
    assert "AssertionError" in results[164]["stderr"]


def test_waiting_is_not_charged_to_the_job(site):
    site.serve(slots=4)
    jobs = [{"shell": "sleep 0.1; cat", "stdin": str(number), "limits": {"wall_ms": 1000}}
            for number in range(256)]
    results = site.batch(jobs, "--parallel", "256")
    assert [result["stdout"] for result in results] == [job["stdin"] for job in jobs]
    assert max(result["usage"]["queue_ms"] for result in results) > 1000


def test_a_bad_line_is_named_and_the_rest_run(shared):
    lines = [b'{"id": "good", "argv": ["true"]}', b"not json", b'{"id": "typo", "agrv": ["true"]}',
             b'{"shell": "a", "shell": "b"}', b'{"shell": "\xff"}', b'{"shell": "a\\u0000b"}',
             b"[" * 100_000, b'{"shell": "true", "limits": {"wallMs": 9000}}']
    done = shared.command("batch", "-", stdin=b"\n".join(lines))
    results = sorted(map(json.loads, done.stdout.splitlines()), key=lambda result: result["line"])
    assert [result["verdict"] for result in results] == ["ok"] + ["error"] * 6 + ["ok"]
    assert results[2]["id"] == "typo" and "'argv'" in results[2]["error"]["resolution"]
    assert done.returncode == 125
    assert "8 jobs" in done.err and "6 error, 2 ok" in done.err


def test_files_as_editors_save_them(shared):
    text = b'\xef\xbb\xbf{"shell": "exit 1"}\r\n\r\n \n{"shell": "true"}'
    done = shared.command("batch", shared.write("saved.jsonl", text))
    assert done.returncode == 0
    assert sorted(json.loads(line)["line"] for line in done.stdout.splitlines()) == [1, 4]


def test_results_are_never_overwritten_unasked(shared):
    jobs = shared.write("jobs.jsonl", '{"argv": ["true"]}\n')
    results = shared.write("results.jsonl", "earlier\n")
    assert shared.command("batch", jobs, "-o", results).returncode == 125
    assert shared.command("batch", jobs, "-o", jobs, "--overwrite").returncode == 125
    assert results.read_text() == "earlier\n"
    shared.output("batch", jobs, "-o", results, "--overwrite")
    assert json.loads(results.read_text())["verdict"] == "ok"


def test_a_line_larger_than_a_message(shared):
    job = {"shell": "wc -c; wc -c < big", "stdin": "i" * 9_000_000,
           "files": [{"path": "big", "content": "f" * 10_000_000}]}
    assert shared.batch([job])[0]["stdout"] == "9000000\n10000000\n"


def test_the_bar_shows_only_on_a_terminal(shared):
    jobs = shared.write("two.jsonl", '{"argv": ["true"]}\n' * 2)
    assert "\r" not in shared.command("batch", jobs).err
    terminal, far_end = pty.openpty()
    assert shared.start("batch", jobs, stderr=far_end).wait() == 0
    assert b"1/2" in os.read(terminal, 4096)
    os.close(terminal)
    os.close(far_end)


def test_a_full_queue_is_waited_out(site):
    site.serve(ROLES + "bounds: {waiting_jobs: 2}")
    results = site.batch([{"argv": ["true"]}] * 12)
    assert collections.Counter(result["verdict"] for result in results) == {"ok": 12}


def test_denied_lines_exit_77(site):
    site.serve(ROLES, slots=0)
    done = site.command("batch", "-", stdin=b'{"id": "a", "argv": ["true"]}',
                        token=site.token("guest"))
    result = json.loads(done.stdout)
    assert (done.returncode, result["id"], result["verdict"]) == (77, "a", "denied")
    assert "exit_code" not in result
