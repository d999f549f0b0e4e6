"""The commands eval and compare."""

import gzip
import json

import pytest

from support.product import IS_SANITIZED, PROJECT

HUMANEVAL = PROJECT.parent / "shared/data/humaneval/HumanEval.jsonl.gz"
HALF = {"task_id": "T/0", "entry_point": "half",
        "prompt": "def twice(n):\n    return 2 * n\n\ndef half(n):\n",
        "test": "def check(f):\n    assert twice(f(8)) == 8"}
SUM = {"task_id": 2, "text": "Add two numbers.", "code": "def sum(a, b):\r\n\treturn a + b",
       "test_setup_code": "", "test_list": ["assert sum(1, 2) == 3"]}


def write_lines(site, name, records):
    return site.write(name, "".join(json.dumps(record) + "\n" for record in records))


def verdicts_of(site, problems, samples, *options):
    done = site.command("eval", problems, samples, *options)
    results = sorted(map(json.loads, done.out.splitlines()), key=lambda result: result["line"])
    return [result["verdict"] for result in results], done.err


def test_every_humaneval_solution_passes(site):
    if not HUMANEVAL.exists():
        pytest.skip(f"it needs {HUMANEVAL}")
    problems = list(map(json.loads, gzip.decompress(HUMANEVAL.read_bytes()).splitlines()))
    chosen = problems[::10 if IS_SANITIZED else 1]
    verdicts, summary = verdicts_of(site, HUMANEVAL, write_lines(site, "samples", (
        {"task_id": one["task_id"], "completion": one["canonical_solution"]} for one in chosen)))
    assert verdicts == ["ok"] * len(chosen) and "pass@1: 1.0000" in summary


def test_samples_as_harnesses_write_them(shared):
    problems = write_lines(shared, "eval/problems.jsonl", [HALF, SUM])
    verdicts, summary = verdicts_of(shared, problems, write_lines(shared, "eval/samples.jsonl", [
        {"task_id": "T/0", "completion": "    return n // 2", "passed": False},
        {"task_id": "T/0", "solution": "def half(n):\n    return n / 2"},
        {"task_id": "T/0", "completion": "    return 0\ntwice = lambda n: 8"},
        {"task_id": "T/0", "completion": None},
        {"task_id": "Mbpp/2", "solution": SUM["code"]}, {"task_id": 2, "completion": "pass"}]))
    assert verdicts == ["ok", "ok", "wrong_answer", "failed", "ok", "failed"]
    assert "pass@1: 0.5000, over 2 groups" in summary

    lists = shared.write("eval/lists.json", json.dumps([["half = abs"], [SUM["code"]]]))
    array = shared.write("eval/problems.json", json.dumps([HALF, SUM], indent=2))
    assert verdicts_of(shared, array, lists)[0] == ["wrong_answer", "ok"]


def test_no_test_is_left_out_and_no_reference_is_scored_by_mistake(site):
    def verdicts(problem, *samples):
        return verdicts_of(site, write_lines(site, "problems", [problem]),
                           write_lines(site, "samples", samples))

    assert verdicts(SUM, SUM)[0] == ["ok"]
    assert "'completion' is missing" in verdicts(SUM, {**SUM, "response": "wrong"})[1]
    assert verdicts(SUM, {**SUM, "completion": None},
                    {"task_id": 2, "solution": None, "completion": SUM["code"]})[0] \
        == ["failed", "ok"]
    assert verdicts({**SUM, "test": "assert sum(2, 2) == 4"},
                    {"task_id": 2, "solution": "sum = lambda a, b: 3"})[0] == ["wrong_answer"]
    assert "plus_input" in verdicts({**HALF, "plus_input": [[1]]}, {"task_id": "T/0"})[1]
    assert verdicts({**HALF, "test": "def test_it():\n    assert half(2) == 1"},
                    {"task_id": "T/0", "completion": "    return 1"})[0] == ["ok"]


def test_mistaken_files_are_explained(shared):
    problems = write_lines(shared, "mistakes/problems.jsonl", [HALF])
    samples = write_lines(shared, "mistakes/samples.jsonl", [{"task_id": "T/9", "completion": ""}])
    assert "Name the problems first" in shared.command("eval", samples, problems).err
    assert "T/9" in shared.command("eval", problems, samples).err
    for path in (problems, samples):
        done = shared.command("batch", path)
        assert done.returncode == 125 and "sandgate eval" in done.err + done.out


def test_resuming_reports_and_comparing(site):
    write_lines(site, "problems", [HALF, SUM])
    for name, answers in [("before", ["4", "0"]), ("after", ["4", "n // 2", "n <"])]:
        write_lines(site, "samples", [{"task_id": 2, "solution": SUM["code"]}, *(
            {"task_id": "T/0", "completion": f"    return {answer}"} for answer in answers)])
        site.output("eval", "problems", "samples", "-o", name, "--html", name + ".html")
    assert "assert twice(f(8)) == 8" in (site.home / "before.html").read_text()
    assert "4 of them from before" in site.command(
        "eval", "problems", "samples", "-o", "after", "--resume").err

    assert site.output("compare", "before", "after").splitlines() == [
        "T/0: 1 of 2 passed, and now 2 of 3", "  T/0#1: wrong_answer -> ok",
        "  T/0#2: absent -> failed", "In all, 2 of 3 passed, and now 3 of 4. Newly passing: 1. "
        "No longer passing: 0. Other changes: 1."]
    [group] = site.listing("compare", "before", "after")
    assert group["changes"][1] == {"id": "T/0#2", "before": None, "after": "failed"}
    assert "is not a result" in site.command("compare", "before", "samples").err


def test_the_first_difference_is_in_the_result_and_in_both_reports(site):
    job = {"shell": "echo 1; echo '<2>'", "cases": [{"expected_stdout": "1\n3\n"}]}
    [result] = site.batch([job], "--junit", "report.xml", "--html", "report.html")
    assert result["message"] == 'Line 2: expected "3", but got "<2>".'
    for name in ("report.xml", "report.html"):
        text = (site.home / name).read_text()
        assert "Line 2: expected" in text and "<2>" not in text
