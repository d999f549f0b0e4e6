"""Public benchmark programs get the same outcome in the sandbox as outside it."""

import gzip
import json
import shutil
import subprocess

import pytest

from support.product import IS_SANITIZED, PROJECT

DATA = PROJECT.parent / "shared/data"
HEADERS = "stdlib.h algorithm math.h stdio.h vector string climits cstring iostream".split()
JOBS_AT_ONCE = 16
SETS = {
    "python": ("humaneval/HumanEval.jsonl.gz", "python3", "main.py", "python3 main.py"),
    "javascript": ("humaneval-x/humaneval_js.jsonl.gz", "node", "main.js", "node main.js"),
    "cpp": ("humaneval-x/humaneval_cpp.jsonl.gz", "g++", "main.cpp",
            "g++ -std=gnu++17 -O2 main.cpp 2> /dev/null && ./a.out"),
}


def program_of(language, problem):
    code = f"{problem['prompt']}{problem['canonical_solution']}\n{problem['test']}"
    if language == "python":
        return f"{code}\ncheck({problem['entry_point']})\n"
    return "".join(f"#include <{name}>\n" for name in HEADERS if language == "cpp") + code


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("language", SETS)
def test_same_outcome(site, language, pytestconfig):
    path, tool, source, command = SETS[language]
    if not (DATA / path).exists() or not shutil.which(tool, path=site.environment["PATH"]):
        pytest.skip(f"it needs {DATA / path} and {tool}")
    if IS_SANITIZED and language == "cpp" and not pytestconfig.getoption("full"):
        pytest.skip("nearly all of it is the compiler's work; --full runs it")
    problems = list(map(json.loads, gzip.decompress((DATA / path).read_bytes()).splitlines()))
    if not pytestconfig.getoption("full") and (language == "cpp" or IS_SANITIZED):
        problems = problems[2::20]
    programs = [program_of(language, problem) for problem in problems]

    # A failed console.assert only writes to standard error.
    def outside(code):
        site.write(source, code)
        done = subprocess.run(command, shell=True, cwd=site.home, env=site.environment,
                              capture_output=True)
        return done.returncode == 0 and not done.stderr

    # In parts, since one command may not take as long as all the C++ does.
    jobs = [{"language": language, "code": code} for code in programs]
    results = [result for start in range(0, len(jobs), JOBS_AT_ONCE)
               for result in site.batch(jobs[start:start + JOBS_AT_ONCE])]
    inside = [result["verdict"] == "ok" and not result["stderr"] for result in results]
    assert inside == list(map(outside, programs))
    assert sum(inside) >= len(programs) - (0 if language == "python" else 6) > 0
