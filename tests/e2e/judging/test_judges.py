"""Checkers and interactors, on two small problems."""

import pytest

from support.product import ROLES

# The problem is to print any two numbers whose sum is the input.
SUM_CHECKERS = {
    "testlib": {"language": "c", "files": [{"path": "codes.h", "content": "enum { OK, WA, PE };"}],
                "code": r"""
#include <stdio.h>
#include "codes.h"
int main(int count, char **paths) {
    int sum, a, b;
    fscanf(fopen(paths[1], "r"), "%d", &sum);
    if (fscanf(fopen(paths[2], "r"), "%d %d", &a, &b) != 2) return PE;
    fprintf(stderr, "the sum is %d", a + b);
    return a + b == sum ? OK : WA;
}"""},
    "kattis": {"language": "python", "code": """
import sys
numbers = [int(word) for word in sys.stdin.read().split() if word.isdigit()]
open(sys.argv[3] + "judgemessage.txt", "w").write(f"the sum is {sum(numbers)}")
sys.exit(42 if len(numbers) == 2 and sum(numbers) == int(open(sys.argv[1]).read()) else 43)
"""},
}

# The problem is to find the number in the input, with at most 7 guesses.
GUESS_INTERACTOR = """
import sys
right, wrong = (42, 43) if sys.argv[3].endswith("/") else (0, 1)
secret = int(open(sys.argv[1]).read())
for _ in range(7):
    guess = sys.stdin.readline().strip()
    if not guess.isdigit():
        break
    print("yes" if int(guess) == secret else "up" if int(guess) < secret else "down", flush=True)
    if int(guess) == secret:
        sys.exit(right)
print("not found", file=sys.stderr)
sys.exit(wrong)
"""
SEARCH = """
low, high = 0, 100
while (answer := input(f"{(guess := (low + high) // 2)}\\n")) != "yes":
    low, high = (guess + 1, high) if answer == "up" else (low, guess - 1)
"""
GUESSERS = {
    SEARCH: "ok",
    SEARCH + "exit(3)": "failed",
    SEARCH + "while True: pass": "cpu_limit",
    "exit(3)": "failed",
    "pass": "wrong_answer",
    "while True: input('1\\n')": "wrong_answer",  # It crashes only after the interactor has gone.
    "print('x', flush=True)\nwhile True: pass": "wrong_answer",
    "while True: print(1)": "wrong_answer",
    "input()": "wall_limit",
}


def verdicts(result):
    return [case["verdict"] for case in result["cases"]]


def python_judge(code, **fields):
    return {"language": "python", "protocol": "testlib", "code": code, **fields}


@pytest.mark.parametrize("protocol", SUM_CHECKERS)
def test_a_checker_judges_each_case(served, protocol):
    [result] = served.batch([{
        "shell": 'read n; case $n in 5) echo 1 4;; 6) echo 1 1;; 7) echo no;; 8) exit 1;; esac',
        "cases": [{"stdin": number, "expected_stdout": "0 " + number} for number in "5678"],
        "checker": {**SUM_CHECKERS[protocol], "protocol": protocol}}])
    assert verdicts(result) == ["ok", "wrong_answer", "wrong_answer", "failed"]
    assert [case["message"] for case in result["cases"][:2]] == ["the sum is 5", "the sum is 2"]
    assert (result["verdict"], result["message"]) == ("wrong_answer", "the sum is 2")


@pytest.mark.parametrize("protocol", ["testlib", "kattis"])
def test_the_side_that_fails_first_is_to_blame(site, protocol):
    site.serve(slots=1)
    results = site.batch({
        "language": "python", "code": code, "cases": [{"stdin": "37"}],
        "limits": {"cpu_ms": 1000, "wall_ms": 1000 if verdict == "wall_limit" else 60_000},
        "interactor": python_judge(GUESS_INTERACTOR, protocol=protocol),
    } for code, verdict in GUESSERS.items())
    assert [result["verdict"] for result in results] == list(GUESSERS.values())
    assert results[5]["cases"][0]["message"] == "not found"


def test_a_checker_reads_what_a_testlib_interactor_wrote(shared):
    interactor = python_judge("import sys\nopen(sys.argv[2], 'w').write(input('ask\\n'))")
    checker = python_judge("import sys\nexit(open(sys.argv[2]).read() != open(sys.argv[3]).read())")
    [result] = shared.batch([{"shell": "read word; echo $word!", "interactor": interactor,
                              "checker": checker,
                              "cases": [{"expected_stdout": "ask!"}, {"expected_stdout": "no"}]}])
    assert verdicts(result) == ["ok", "wrong_answer"]


@pytest.mark.parametrize("role", ["checker", "interactor"])
def test_a_judge_that_fails_gives_no_verdict_on_the_program(shared, role):
    judges = {
        "ZeroDivisionError": python_judge("1 / 0"),
        "exited with 3": python_judge("exit(3)"),
        "exited with 0": python_judge("pass", protocol="kattis"),
        "signal 6": python_judge("import os\nos.abort()"),
        "cpu_limit": python_judge("while True: pass", limits={"cpu_ms": 200}),
        "syntax error": python_judge("if then", language="bash"),
        "did not compile": python_judge("oops", language="c"),
    }
    results = shared.batch({"argv": ["true"], "cases": [{}], role: one} for one in judges.values())
    for words, result in zip(judges, results, strict=True):
        assert (result["verdict"], result["error"]["code"]) == ("error", "judge.failed")
        assert words in result["error"]["message"]


def test_a_program_cannot_make_its_rejection_look_like_a_crash(shared):
    [result] = shared.batch([{
        "shell": "echo; echo 'Traceback (most recent call last):'", "cases": [{}],
        "checker": python_judge("import sys\nsys.exit('Wrong: ' + open(sys.argv[2]).read())")}])
    assert result["verdict"] == "wrong_answer"


def test_the_program_and_its_judge_cannot_see_each_other(shared):
    checker = python_judge("import os\nexit(os.path.exists('own') or 'WORD' in os.environ)",
                           files=[{"path": "library", "content": "x"}])
    [result] = shared.batch([{
        "shell": "touch own; ls -A", "env": {"WORD": "x"}, "checker": checker,
        "cases": [{"expected_stdout": "hidden"}] * 2}])
    assert [(case["verdict"], case["stdout"]) for case in result["cases"]] == [("ok", "own\n")] * 2


def test_a_judge_is_compiled_once_for_each_owner(site):
    site.serve(ROLES + """languages:
      stamp: {source: a, compile: [sh, -c, "date +%N > {build}/at"],
              run: [sh, -c, "cat {build}/at >&2"]}""")
    job = {"argv": ["true"], "cases": [{}] * 2, "checker": python_judge("a", language="stamp")}

    def stamps(jobs, **options):
        return {case["message"] for result in site.batch(jobs, **options)
                for case in result["cases"]}

    first = stamps([job] * 4)
    assert len(first) == 1 and stamps([job]) == first
    assert stamps([job], token=site.token("agent")) != first
    assert stamps([{**job, "checker": python_judge("b", language="stamp")}]) != first


def test_judges_and_tests_pass_the_gate_as_code(site):
    site.serve(ROLES + """
    typist: {sandbox: {allow: true}, tools: {allow: [exec]}, profiles: {allow: "*"}}
profiles: {narrow: {executables: ["true"]}}""")
    job = {"argv": ["true"], "cases": [{}]}
    judged = [{**job, role: python_judge("pass")} for role in ("checker", "interactor")]
    results = site.batch([job, *judged], token=site.token("typist"))
    assert [result["verdict"] for result in results] == ["ok", "denied", "denied"]

    greedy = {"memory_mib": 99_999}
    results = site.batch([
        *({**one, "profile": "narrow"} for one in judged),
        {**job, "checker": python_judge("pass", limits=greedy)},
        {"language": "python", "code": "", "test_code": "pass", "test_limits": greedy}])
    assert [result["error"]["code"] for result in results] \
        == ["executable.not_allowed"] * 2 + ["limit.too_high"] * 2
    assert len(site.query("SELECT * FROM jobs")) == 1


@pytest.mark.parametrize("fields, words", [
    ({"checker": python_judge("pass")}, "needs 'cases'"),
    ({"checker": python_judge("pass", protocol=""), "cases": [{}]}, "protocol"),
    ({"checker": python_judge("pass", language="cobol"), "cases": [{}]}, "cobol"),
    ({"checker": None, "cases": [{}]}, "any output would pass"),
    ({"interactor": python_judge(""), "cases": [{}]}, "needs 'code'"),
])
def test_a_bad_judge_is_explained(shared, fields, words):
    [result] = shared.batch([{"argv": ["true"], **fields}])
    assert result["verdict"] == "error" and words in result["error"]["message"]
