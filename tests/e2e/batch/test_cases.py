"""Test cases."""

import pytest

from support.product import ROLES, wait_for


def cases(*pairs):
    return [{"stdin": given, "expected_stdout": expected} for given, expected in pairs]


def verdicts(result):
    return [case["verdict"] for case in result["cases"]]


def test_each_case_starts_clean(served):
    [result] = served.batch([{
        "shell": "read n; test ! -e seen && touch seen && echo $((n*2)) && rm given",
        "files": [{"path": "given", "content": "x" * 600_000}],
        "cases": cases(("1", "2"), ("2", "4"), ("3", "6"))}])
    assert (result["verdict"], result["passed"], result["total"]) == ("ok", 3, 3)
    assert [case["stdout"] for case in result["cases"]] == ["2\n", "4\n", "6\n"]


@pytest.mark.parametrize("stops", [False, True])
def test_each_case_has_its_own_limits_and_the_first_failure_gives_the_verdict(shared, stops):
    [result] = shared.batch([{
        "argv": ["sh"], "limits": {"wall_ms": 1500, "output_kib": 1}, "stop_on_failure": stops,
        "cases": cases(("printf %1000s", ""), ("printf %1000s", ""), ("echo no", "yes"),
                       ("yes", ""), ("sleep 99", ""), ("exit 3", ""), ("echo a", ""))
        + [{"stdin": "echo anything"}]}])
    wanted = "ok ok wrong_answer output_limit wall_limit failed wrong_answer ok".split()
    assert verdicts(result) == (wanted[:3] if stops else wanted)
    assert (result["verdict"], result["passed"], result["total"]) == ("wrong_answer", 3 - stops, 8)


@pytest.mark.parametrize("settings, passes", [
    ({"compare": "exact"}, 1), ({}, 2), ({"compare": "tokens"}, 3),
    ({"compare": "tokens", "float_tolerance": 0.01}, 4),
])
def test_the_comparisons(shared, settings, passes):
    outputs = ["a 1.0\n", "a 1.0 \r\n\n", "a\n1.0", "a 1.001", "a 1.1"]
    [result] = shared.batch([{"argv": ["cat"], **settings,
                              "cases": cases(*((output, "a 1.0\n") for output in outputs))}])
    assert verdicts(result) == ["ok"] * passes + ["wrong_answer"] * (5 - passes)


def test_the_code_is_compiled_once(site):
    site.serve(ROLES + """languages:
      stamp: {source: a, compile: [sh, -c, "date +%N > {build}/at"], run: [cat, "{build}/at"]}""")
    result = site.caller().call("Jobs/Run", language="stamp", cases=[{}] * 3)
    assert len({case.stdout for case in result.cases}) == 1 and result.passed == 3


def test_a_set_larger_than_a_message_whose_answers_never_enter_the_sandbox(shared):
    search = "grep -rlE 'b{9}' /sandbox /tmp /dev/shm /proc/self/{environ,cmdline}; true"
    sizes = [10, 3_000_000, 0, 3_000_000, 3_000_000]
    [result] = shared.batch([{
        "shell": "tr a b; " + search, "files": [{"path": "f", "content": "f" * 600_000}],
        "cases": cases(*(("a" * size, "b" * size) for size in sizes), ("a", "b" * 999_999))}])
    assert verdicts(result) == ["ok"] * 5 + ["wrong_answer"]
    assert [case["stdout_size"] for case in result["cases"]] == [*sizes, 1]


def test_a_cancel_ends_the_rest(shared):
    caller = shared.caller()
    job_id = caller.call("Jobs/Submit", shell="echo x", cases=[{}] * 10_000).job_id
    # The first case has ended once the second has printed.
    wait_for(lambda: sum(len(chunk.data)
                         for chunk in caller.call("Jobs/Read", job_id=job_id).chunks) > 2)
    caller.call("Jobs/Cancel", job_id=job_id)
    result = caller.read_all(job_id)[1]
    assert result.verdict == "cancelled" and 0 < len(result.cases) < 10_000


@pytest.mark.parametrize("fields, target", [
    ({"stdin": "x"}, "cases"), ({"sandbox": "k"}, "cases"), ({"compare": "same"}, "compare"),
    ({"compare": "exact", "float_tolerance": 1}, "float_tolerance"),
    ({"cases": [{}] * 10_001}, "cases"), ({"cases": [{"stdin_size": 1}]}, "cases"),
])
def test_mistakes(shared, fields, target):
    error = shared.caller().refusal("Jobs/Run", **{"shell": "cat", "cases": [{}], **fields})
    assert (error.category, error.target) == ("invalid", target)
