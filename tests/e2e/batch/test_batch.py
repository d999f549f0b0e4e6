"""sandgate batch."""

import collections
import gzip
import json
import os
import pty
import random
import time

import pytest

from support.product import ROLES, wait_for


def test_waiting_is_not_charged_to_the_job(site):
    site.serve(slots=4)
    jobs = [{"shell": "sleep 0.1; cat", "stdin": str(number), "limits": {"wall_ms": 1000}}
            for number in range(256)]
    results = site.batch(jobs, "--parallel", "256")
    assert [result["stdout"] for result in results] == [job["stdin"] for job in jobs]
    assert max(result["usage"]["queue_ms"] for result in results) > 1000


def test_a_bad_line_is_named_and_the_rest_run(shared):
    lines = [b'{"id": "good", "argv": ["true"]}', b"not json", b'{"id": "typo", "agrv": ["true"]}',
             b'{"shell": "a", "shell": "b"}', b'{"cwd": "\xff"}', b'{"cwd": "a\\u0000b"}',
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


def lines_of(jobs):
    return "".join(json.dumps(job) + "\n" for job in jobs).encode()


def results_in(path):
    return sorted(map(json.loads, path.read_text().splitlines()), key=lambda result: result["line"])


def test_gzipped_from_a_file_or_a_pipe_and_in_several_members(shared):
    text = lines_of({"shell": f"echo {n} # {'x' * 40_000}"} for n in range(8))
    packed = gzip.compress(text[:100]) + gzip.compress(text[100:])
    for done in [shared.command("batch", "-", stdin=packed),
                 shared.command("batch", shared.write("jobs.gz", packed))]:
        assert sorted(json.loads(line)["stdout"] for line in done.stdout.splitlines()) \
            == [f"{n}\n" for n in range(8)]
    cut = shared.command("batch", "-", stdin=packed[:-9])
    assert (cut.returncode, "cut short" in cut.err) == (125, True)


@pytest.mark.parametrize("text", [
    b"```json", b"// a note", b'{"shell": "true",}', b'{"shell": "true"}\r{"shell": "true"}',
    '{"env": {"é": ""}}'.encode("latin-1"),
])
def test_a_line_that_is_not_json_is_explained(shared, text):
    done = shared.command("batch", "-", stdin=text)
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (125, "error")
    assert "line 1: The line is not JSON" in done.err and "UTF-8, with one JSON object" in done.err


def test_a_repeated_id_is_refused(shared):
    long = "x" * 200
    names = ["a", long, "a", long, "", ""]
    results = shared.batch({"id": name, "argv": ["true"]} for name in names)
    assert [result["verdict"] for result in results] == ["ok", "ok", "error", "error", "ok", "ok"]
    assert "line 2" in results[3]["error"]["message"]


def test_options_are_defaults_for_lines_that_lack_them(shared):
    results = shared.batch([{"shell": "echo $A"}, {"shell": "echo $A", "env": {"A": "own"},
                                                   "limits": {"wall_ms": 9000}}],
                           "--timeout=1m", "--cpus=1", "--env=A=given")
    assert [(result["stdout"], result["limits"]["wall_ms"], result["limits"]["cpus"])
            for result in results] == [("given\n", 60_000, 1), ("own\n", 9000, 1)]


def test_only_our_own_faults_are_retried(site):
    site.serve(slots=0)
    worker = site.worker()
    jobs = site.write("jobs", lines_of([{"shell": "echo up; sleep 1; exit 3"},
                                        {"shell": "echo up; sleep 99", "retries": 0}]))
    batch = site.start("batch", jobs, "-o", "results")
    wait_for(lambda: len(site.listing("jobs", "--status=running")) == 2)
    worker.kill()
    site.worker()
    assert batch.wait() == 125
    results = results_in(site.home / "results")
    assert [(result["verdict"], result["attempts"]) for result in results] \
        == [("failed", 2), ("lost", 1)]


def test_killed_at_random_and_resumed_it_has_one_result_for_each_line(site):
    site.serve(ROLES + "bounds: {reconnect: 100ms}")
    jobs = [{"shell": f"printf %020000d {n}; exit {n % 2}", **({"id": f"j{n}"} if n % 3 else {})}
            for n in range(400)]
    command = ["batch", site.write("jobs", lines_of(jobs)), "-o", "results", "--resume"]
    results = site.write("results", "")
    chance = random.Random(6)
    for _ in range(8):
        batch, size = site.start(*command), results.stat().st_size
        wait_for(lambda: results.stat().st_size > size or batch.poll() is not None)
        time.sleep(chance.random() * 0.05)
        chance.choice([batch.kill, batch.terminate])()
        batch.wait()
        os.truncate(results, results.stat().st_size - chance.choice([0, 1, 2, 5000]))

    assert site.command(*command).returncode == 0
    assert [(result["line"], int(result["stdout"].lstrip("0") or 0), result["exit_code"])
            for result in results_in(results)] == [(n + 1, n, n % 2) for n in range(400)]
    assert "400 of them from before" in site.command(*command).err


def test_resume_runs_again_only_what_was_not_judged(site):
    verdicts = ["ok", "wall_limit", "lost", "error", "cancelled"]
    jobs = site.write("jobs", lines_of({"id": name, "shell": "echo new"} for name in verdicts))
    results = site.home / "results"
    site.output("batch", jobs, "-o", results)
    results.write_bytes(lines_of({**result, "verdict": result["id"], "stdout": "old"}
                                 for result in results_in(results)))
    site.output("batch", jobs, "-o", results, "--resume")
    assert [result["stdout"] for result in results_in(results)] == ["old"] * 2 + ["new\n"] * 3

    other = site.write("notes", "not results\n")
    assert "line 1" in site.command("batch", jobs, "-o", other, "--resume").err
    assert other.read_text() == "not results\n"


def test_verdicts_are_the_same_at_any_load(site):
    site.serve(slots=8)
    spin = "import time\nwhile time.process_time() < {}: sum(range(9999))"
    jobs = [{"language": "python", "code": spin.format(seconds), "limits": {"cpu_ms": 200}}
            for seconds in [0.16, 0.26] * 8]
    for window in ("1", "64"):
        assert [result["verdict"] for result in site.batch(jobs, "--parallel", window)] \
            == ["ok", "cpu_limit"] * 8
