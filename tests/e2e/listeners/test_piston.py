"""Piston's routes, as a chat bot calls them."""

import subprocess

import pytest

from support.product import PACKAGED_TOOLCHAINS, ROLES

PYTHON = subprocess.check_output(["/usr/bin/python3", "-V"], text=True).split()[1]
MINOR = int(PYTHON.split(".")[1])


@pytest.fixture
def execute(plain):
    def call(content, language="bash", version="*", more=(), **fields):
        return plain.enter("http").fetch(
            "/api/v2/execute",
            headers={"Authorization": plain.agent},
            body={
                "language": language,
                "version": version,
                "log": 0,
                "run_timeout": 60_000,
                "compile_timeout": 60_000,
                "files": [{"content": content}, *more],
                **fields,
            },
        )

    return call


def test_a_success_has_every_field(execute):
    status, reply = execute(
        "import sys, lib; print(sys.argv[1:], repr(sys.stdin.read()), lib.x)",
        "py",
        args=["a b"],
        stdin="in",
        more=[{"name": "lib.py", "content": "783d31", "encoding": "hex"}],
    )
    for figure in ("cpu_time", "wall_time", "memory"):
        assert isinstance(reply["run"].pop(figure), int)
    printed = "['a b'] 'in\\n' 1\n"
    assert (status, reply) == (
        200,
        {
            "language": "python",
            "version": PYTHON,
            "run": {
                "stdout": printed,
                "stderr": "",
                "output": printed,
                "code": 0,
                "signal": None,
                "status": None,
                "message": None,
            },
        },
    )


@pytest.mark.parametrize(
    "code, fields, ending",
    [
        ("exit 3", {"args": ""}, ("RE", 3, None)),
        ("kill -SEGV $$", {}, ("SG", None, "SIGSEGV")),
        ("sleep 100", {"run_timeout": 1500}, ("TO", None, "SIGKILL")),
        ("while :; do :; done", {"run_cpu_time": 100}, ("TO", None, "SIGKILL")),
        ("head -c 300M /dev/zero | tail", {"run_memory_limit": 32 << 20}, ("SG", None, "SIGKILL")),
    ],
)
def test_endings(execute, code, fields, ending):
    run = execute(f"echo a; echo b >&2; {code}", **fields)[1]["run"]
    assert (run["status"], run["code"], run["signal"]) == ending and run["message"]
    assert run["stdout"] == "a\n" and {"a", "b"} <= set(run["output"].split())


def test_run_repeats_a_compile_that_failed(execute):
    reply = execute("oops", "gcc")[1]
    assert reply["run"] == reply["compile"] and "oops" in reply["run"]["output"]
    reply = execute("int main(void) { return 5; }", "c")[1]
    assert (reply["compile"]["code"], reply["run"]["code"]) == (0, 5)


def test_version_selectors(execute):
    for selector in ("3", "3.x", PYTHON, f"3.{MINOR}.x", "^3.1", f"~3.{MINOR}.0", ">=2.7"):
        assert execute("", "python", selector)[0] == 200, selector
    for selector in ("2", "3.1", "^2.7", "~3.1.0", f">=3.{MINOR + 1}", "latest", f">{PYTHON}"):
        assert execute("", "python", selector) == (
            400,
            {"message": f"python-{selector} runtime is unknown; ask for {PYTHON}, or for *"},
        )


def test_bad_input(execute, plain):
    assert "cobol-* runtime is unknown" in execute("", "cobol")[1]["message"]
    for fields, words in (
        ({"files": []}, "'files' is missing"),
        ({"version": None}, "lacks"),
        ({"more": [{"content": "x", "encoding": "hex"}]}, "does not fit"),
        ({"stdin": 1}, "'stdin' is not a string"),
    ):
        status, reply = execute("true", **fields)
        assert status == 400 and words in reply["message"]
    assert (
        plain.enter("http").fetch("/api/v2/execute", "a=b", headers={"Content-Type": "text/plain"})[
            0
        ]
        == 415
    )


def test_runtimes_are_those_that_the_workers_have(fresh):
    fresh.open(ROLES + PACKAGED_TOOLCHAINS
               + "  lisp: {source: a.lisp, run: [no-such-lisp], package: sbcl}")
    _, runtimes = fresh.enter("http", fresh.token("agent")).fetch("/api/v2/runtimes", verb="GET")
    assert {"language": "python", "version": PYTHON, "aliases": ["python3", "py", "py3"]} \
        in runtimes
    assert "lisp" not in [runtime["language"] for runtime in runtimes]
    assert "0.0.0" not in [runtime["version"] for runtime in runtimes]


@pytest.mark.parametrize("language, name, code, helper", [
    ("py3", "app.py", "X = 42\nif __name__ == '__main__': import lib",
     {"name": "lib.py", "content": "import app; print(app.X)"}),
    ("node-js", "app", "exports.x = 42; require('./lib')",
     {"name": "lib.js", "content": "console.log(require('./app').x)"}),
])
def test_a_second_file_can_import_the_first(plain, language, name, code, helper):
    body = {"language": language, "version": "*", "run_timeout": 60_000,
            "files": [{"name": name, "content": code}, helper]}
    status, reply = plain.enter("http", plain.agent).fetch("/api/v2/execute/", body)
    assert (status, reply["run"]["output"]) == (200, "42\n")
