"""Python's output is buffered in a test case, and unbuffered wherever someone may be watching."""

from support.product import ROLES, wait_for

LINES = 20_000
# It prints how many system calls its lines took.
COUNT_WRITES = f"""
import sys
def writes():
    return int(open("/proc/self/io").read().split("syscw:")[1].split()[0])
before = writes()
for number in range({LINES}):
    print(number)
print(writes() - before, file=sys.stderr)
"""
HANG = "import sys, time\nprint('out')\nprint('err', file=sys.stderr)\ntime.sleep(99)"
SHORT = {"wall_ms": 1500}


def test_a_case_prints_in_blocks_whether_it_starts_cold_or_warm(site):
    site.serve(ROLES)
    expected = "".join(f"{number}\n" for number in range(LINES))

    def is_warm(**more):
        result = site.batch([{"language": "python", "code": COUNT_WRITES, **more}])[0]
        assert result["verdict"] == "ok"
        writes = int(result["cases"][0]["stderr"] if "cases" in more else result["stderr"])
        assert writes < LINES / 100 if "cases" in more and "env" not in more else writes >= LINES
        return result["usage"].get("warm", False)

    cases = [{"expected_stdout": expected}]
    assert not is_warm(cases=cases)
    wait_for(lambda: is_warm(cases=cases))
    wait_for(is_warm)
    is_warm(cases=cases)
    is_warm(cases=cases, env={"PYTHONUNBUFFERED": "1"})


def test_what_was_printed_before_a_timeout_arrives(site):
    job = {"language": "python", "code": HANG, "limits": SHORT}
    plain, judged = site.batch([job, {**job, "cases": [{"expected_stdout": "out"}]}])
    assert (plain["verdict"], plain["stdout"], plain["stderr"]) == ("wall_limit", "out\n", "err\n")
    assert (judged["verdict"], judged["cases"][0]["stderr"]) == ("wall_limit", "err\n")


def test_an_interactor_hears_a_solution_that_does_not_flush(site):
    interactor = {"language": "python", "protocol": "testlib",
                  "code": "assert input() == 'hello'; print('bye')"}
    job = {"language": "python", "code": "import sys; print('hello'); sys.stdin.readline()",
           "interactor": interactor, "cases": [{"stdin": ""}]}
    assert site.batch([job])[0]["verdict"] == "ok"
