"""python-inline and python-expression."""

import builtins
import json
import keyword

import pytest

EXPRESSION_NAMES = set("abs all any bool dict enumerate float int isinstance len list max min "
                       "range round set sorted str sum tuple zip input_data".split())
INLINE_NAMES = EXPRESSION_NAMES | set("filter map reversed print Exception ValueError TypeError "
                                      "KeyError IndexError json read_file write_file".split())
# The table of names is no boundary, and this walks straight past it.
ESCAPE = "real = json.loads.__globals__['__builtins__']\nos = real['__import__']('os')\n"


def run(site, code, language="python-inline", **fields):
    return site.batch([{"language": language, "code": code, **fields}])[0]


@pytest.mark.parametrize("code", [
    "result = json.loads('[1]')",
    "import json\nresult = json.loads('[1]')",
    "import json as j\nresult = j.loads(j.dumps([1]))",
    "from json import loads as l\nresult = l('[1]')",
    "from json import *\nresult = loads('[1]')",
    "def f():\n    import json\n    return json.loads('[1]')\nresult = f()",
    "result = __import__('json').loads('[1]')",
    "try:\n    json.loads('{')\nexcept json.JSONDecodeError:\n    result = [1]",
])
def test_json_in_any_spelling(shared, code):
    assert run(shared, code)["stdout"] == "[1]\n"


@pytest.mark.parametrize("language", ["python-inline", "python-expression"])
@pytest.mark.parametrize("code, name", [
    ("import os", "os"), ("import subprocess", "subprocess"), ("import socket", "socket"),
    ("import os, json", "os"), ("from os import path", "os"), ("from . import json", "."),
    ("from ..json import loads", "..json"), ("__import__('os')", "os"),
    ("__import__", "__import__"), ("open('x')", "open"), ("nonsense", "nonsense"),
    ("__builtins__", "__builtins__"),
])
def test_other_imports_fail_as_an_unknown_name_does(shared, language, code, name):
    result = run(shared, f"\n{code}", language)
    assert (result["verdict"], result["exit_code"], result["stderr"]) == ("failed", 1, "")
    assert (result["error"]["code"], result["error"]["message"]) \
        == ("inline.not_permitted", f"'{name}', on line 2, is not available to inline Python.")


@pytest.mark.parametrize("language, code, name", [
    ("python-inline", "import json, os", "os"),
    ("python-inline", "from json import decoder", "json.decoder"),
    ("python-inline", "class A: pass", "class"),
    ("python-expression", "import json", "json"),
    ("python-expression", "__import__('json')", "json"),
])
def test_what_is_near_json_is_refused_too(shared, language, code, name):
    assert run(shared, code, language)["error"]["target"] == name


CANDIDATES = sorted({*dir(builtins), *INLINE_NAMES, "os", "sys", "ast", "__builtins__", "__file__"}
                    - {*keyword.kwlist, "__debug__"})


def test_the_names_that_exist_are_those_of_the_table(shared):
    code = "result = []\n" + "".join(
        f"try: {name}; result.append('{name}')\nexcept Exception: pass\n" for name in CANDIDATES)
    assert set(json.loads(run(shared, code)["stdout"])) == INLINE_NAMES

    # An expression cannot catch an error, but it can look at its own frame.
    code = "[name for name in (0 for _ in ()).gi_frame.f_builtins]"
    assert set(json.loads(run(shared, code, "python-expression")["stdout"])) == EXPRESSION_NAMES


def test_input_and_results_are_json(shared):
    assert run(shared, " {'s': set(input_data), 'n': sum(input_data), 'é': range(2)}",
               "python-expression", stdin="[3, 1]")["stdout"] \
        == '{"s": [1, 3], "n": 4, "é": [0, 1]}\n'
    assert run(shared, "print(input_data)")["stdout"] == "None\n"
    assert "must be JSON" in run(shared, "1", stdin="{")["stderr"]


def test_an_ordinary_error_shows_only_the_codes_own_lines(shared):
    result = run(shared, "x = 1\nx / 0")
    assert result["stderr"] == \
        '  File "<inline>", line 2, in <module>\nZeroDivisionError: division by zero\n'
    assert result["verdict"] == "failed" and "error" not in result
    assert "SyntaxError" in run(shared, "1 +")["stderr"]


def test_files_stay_inside_the_sandbox(shared):
    files = [{"path": "in", "content": "a\r\n"},
             {"path": "link", "kind": "link", "link_target": "/etc/passwd"}]
    result = run(shared, "write_file('d/out', read_file('in') * 2)", files=files, fetch=["d/out"])
    assert result["files"][0]["content_bytes"] == "YQ0KYQ0K"
    for call in ("read_file('link')", "read_file('../etc/passwd')", "write_file('/tmp/x', '')"):
        assert "is outside /sandbox" in run(shared, call, files=files)["stderr"]


@pytest.mark.parametrize("attempt", [
    "os.fork()", "os.posix_spawn('/bin/true', ['true'], {})",
    "real['__import__']('socket').socket()",
    "real['__import__']('socket').socketpair()", "real['open']('/tmp/x', 'w')",
    "real['open']('/dev/shm/x', 'w')"])
def test_the_kernel_alone_stops_processes_sockets_and_writes(shared, attempt):
    result = run(shared, f"{ESCAPE}real['open']('x', 'w')\nprint('escaped')\n{attempt}")
    if "open" in attempt and result["enforced"]["files"] != "landlock":
        pytest.skip("it takes Landlock to close the sandbox's own /tmp")
    assert result["stdout"] == "escaped\n" and "PermissionError" in result["stderr"]


def test_inline_code_gets_no_roots_secrets_or_network(site):
    site.write("project/repo/key", "secret")
    site.define("{workspaces: [repo], secrets: {KEY: {file: repo/key}}, network: {mode: public}}")
    site.output("policy", "confirm")
    code = (f"{ESCAPE}result = [os.path.exists('{site.home}'), "
            "*map(os.getenv, ['KEY', 'http_proxy'])]")
    assert run(site, code)["stdout"] == "[false, null, null]\n"
