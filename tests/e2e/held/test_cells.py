"""Code in a session runs in a real Jupyter kernel, one cell for each job."""

import base64
import json
import uuid
from pathlib import Path

import pytest

from support.held import Held
from support.product import Site
from support.tools import NODE_MODULES, node_environment, tool


def cell(held, code, language="python", **fields):
    return held.caller.call("Jobs/Run", sandbox=held.key, language=language, code=code,
                            idempotency_key=uuid.uuid4().hex, **{"session": "main", **fields})


def value(held, code, *language, **fields):
    result = cell(held, code, *language, **fields)
    assert result.verdict == "ok", result
    return result.cell.value.formats["text/plain"]


LATE_INPUT_SOCKET = """
import threading
from ipykernel.kernelapp import IPKernelApp

def bind_input_late(app, socket, port, bind=IPKernelApp._bind_socket):
    if port != app.stdin_port:
        return bind(app, socket, port)
    start = app.start
    app.start = lambda: (threading.Timer(1, bind, (app, socket, port)).start(), start())
    return port

IPKernelApp._bind_socket = bind_input_late
"""


def test_a_first_cell_gets_its_input_although_that_socket_connects_last(held):
    held.call("WriteFile", path=".ipython/profile_default/ipython_kernel_config.py",
              content=LATE_INPUT_SOCKET)
    assert value(held, "input()", stdin="given") == "'given'"


SLOW_START_THAT_COUNTS_PROBES = """
import builtins, time
from ipykernel.kernelbase import Kernel

def answer_and_count(*arguments, answer=Kernel.kernel_info_request):
    builtins.probes += 1
    return answer(*arguments)

builtins.probes = 0
Kernel.kernel_info_request = answer_and_count
time.sleep(4)
"""


def test_a_slow_kernel_leaves_no_backlog_of_probes_to_be_charged_to_the_next_cell(held):
    held.call("WriteFile", path=".ipython/profile_default/ipython_kernel_config.py",
              content=SLOW_START_THAT_COUNTS_PROBES)
    after_start = int(value(held, "import signal, time; probes"))
    assert 0 < after_start < 20

    deaf = cell(held, "signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
                      "print('x' * 99999); time.sleep(3)", limits={"output_kib": 64})
    assert deaf.verdict == "output_limit"
    assert 0 < int(value(held, "probes")) - after_start <= 10


def test_variables_last_and_each_cell_has_its_own_result(held):
    first = cell(held, "import asyncio, os, sys\nx = 20\nprint('out')\nx + 1")
    assert (first.stdout, first.stderr, first.new_session) == ("out\n", "", True), first
    assert (first.cell.value.formats["text/plain"], first.cell.execution_count) == ("21", 1)

    second = cell(held, "print('a'); os.system('echo b; echo c >&2'); print('d')\n"
                        "sys.stdout.buffer.write(b'\\xff');")
    assert (second.stdout_bytes, second.stderr) == (b"a\nb\nd\n\xff", "c\n")
    assert not second.new_session and not second.cell.HasField("value")

    assert value(held, "await asyncio.sleep(0, x)") == "20"
    assert value(held, "lines = !echo $x\n%cd -q /tmp\nlines, os.getcwd()") == "(['20'], '/tmp')"
    assert value(held, "input('? '), input()", stdin="é\r\nlast") == "('é', 'last')"
    assert value(held, "os.getcwd(), os.environ['A']", cwd="/usr", env={"A": "'\"\n"}) \
        == repr(("/usr", "'\"\n"))

    failed = cell(held, "x += 1\nprint('before')\nmissing")
    assert (failed.verdict, failed.exit_code, failed.stdout) == ("failed", 1, "before\n")
    assert failed.message == "NameError: name 'missing' is not defined"
    assert failed.cell.exception.name == "NameError"
    assert "----> 3 missing" in failed.cell.exception.traceback
    for code, name in {"if": "SyntaxError", "input()": "EOFError", "sys.exit(2)": "SystemExit",
                       "%nothing": "UsageError"}.items():
        assert cell(held, code).cell.exception.name == name
    for code in ["sys.stdout = __import__('io').TextIOWrapper(sys.stdout.buffer)"] * 2 + [
            "sys.stderr.close()", "sys.stdout.detach();",
            "try: 1 / 0\nexcept ArithmeticError: get_ipython().showtraceback()"]:
        assert cell(held, code).verdict == "ok"
    for code, name in {"with open('/tmp/log', 'w') as sys.stdout: 1 / 0": "ZeroDivisionError",
                       "raise OSError('x' * 30_000_000)": "OSError"}.items():
        raised = cell(held, code)
        assert raised.cell.exception.name == name, str(raised)[:1000]
    assert cell(held, "raise OSError('\\ud83d')").verdict == "failed"
    assert cell(held, "print(x)").stdout == "21\n"
    assert cell(held, "x", session="other").cell.exception.name == "NameError"


def test_displays_and_files(shared):
    held = Held(shared)
    shown = cell(held, """
from IPython.display import HTML, JSON, Image, clear_output, display
display("gone"); clear_output()
handle = display("old", display_id=True)
display(HTML("<b>\\0</b>"), JSON({"a": [1]}), Image(open("in.png", "rb").read(), format="png"))
handle.update("new")
open("out", "w").write("fetched");""",
                 files=[{"path": "in.png", "content_bytes": bytes(range(256))}], fetch=["out"])
    text, html, data, picture = (display.formats for display in shown.cell.displays)
    assert (text["text/plain"], html["text/html"]) == ("'new'", "<b>\ufffd</b>")
    assert json.loads(data["application/json"]) == {"a": [1]}
    assert base64.b64decode(picture["image/png"]) == bytes(range(256))
    assert shown.files[0].content_bytes == b"fetched"
    assert "Return the number of items" in cell(held, "len?").cell.displays[0].formats["text/plain"]

    printed = shared.command("run", f"--sandbox={held.key}", "--session=main", "--lang=python",
                             shared.write("cell.py", "\ufeffdisplay(1); print(2)\r\n3\r\n"))
    assert (printed.out, printed.returncode) == ("2\n1\n3\n", 0)
    assert shared.output("logs", shown.job_id).startswith("'new'\n")
    held.call("Release")


@pytest.mark.parametrize("code, limits, verdict", [
    ("while True: pass", {"wall_ms": 500}, "wall_limit"),
    ("import asyncio; await asyncio.sleep(600)", {"wall_ms": 500}, "wall_limit"),
    ("import subprocess; subprocess.run('while :; do :; done', shell=True)", {"cpu_ms": 200},
     "cpu_limit"),
    ("while True: print('x' * 999)", {"output_kib": 64}, "output_limit"),
    ("while True: display('x' * 9999)", {"output_kib": 64}, "output_limit"),
])
def test_a_limit_interrupts_even_the_first_cell_and_keeps_its_variables(shared, code, limits,
                                                                        verdict):
    held = Held(shared)
    if shared.isolation == "gvisor" and "output_kib" not in limits:
        limits = {name: 10 * value for name, value in limits.items()}
    result = cell(held, f"x = 1; display('early')\n{code}", limits=limits)
    assert result.verdict == verdict
    assert result.cell.displays[0].formats["text/plain"] == "'early'"
    after = cell(held, "x")
    assert (after.cell.value.formats["text/plain"], after.stdout, after.new_session) \
        == ("1", "", False)
    held.call("Release")


def test_a_display_that_is_still_on_its_way_outlasts_the_output_limit(shared):
    held = Held(shared)
    result = cell(held, """import time
get_ipython().kernel.iopub_thread.schedule(lambda: time.sleep(0.3))
display('early')
print('x' * 99999)""", limits={"output_kib": 64})
    assert (result.verdict, result.stdout) == ("output_limit", "x" * 65536)
    assert [shown.formats["text/plain"] for shown in result.cell.displays] == ["'early'"]
    held.call("Release")


def test_the_next_result_tells_of_a_new_kernel(shared):
    held = Held(shared)
    died = cell(held, "import os; print('last'); os.kill(os.getpid(), 9)")
    assert (died.verdict, died.exit_code, died.error.code, died.stdout) \
        == ("failed", 137, "kernel.died", "last\n")
    leaving = cell(held, "exit()")
    assert (leaving.verdict, leaving.new_session) == ("ok", True)
    assert cell(held, "1").new_session
    held.call("Stop")
    assert cell(held, "1").new_session == (shared.isolation != "gvisor")
    held.call("Release")


def test_cells_take_turns_and_one_can_be_cancelled(shared):
    held = Held(shared)

    def submit(code):
        return held.caller.call("Jobs/Submit", sandbox=held.key, session="main", language="python",
                                code=code).job_id

    sleeping = submit("n = 0; open('began', 'w'); import time; time.sleep(600)")
    counting = [submit("n += 1") for _ in range(3)]
    held.await_file("began")
    assert held.shell("echo its own turn", session="main") == "its own turn\n"
    held.caller.call("Jobs/Cancel", job_id=sleeping)
    assert [held.result_of(job).verdict for job in (sleeping, *counting)] \
        == ["cancelled", "ok", "ok", "ok"]
    assert value(held, "n") == "3"
    held.call("Release")


def test_a_package_that_a_cell_installs_can_be_imported_at_once(shared):
    held = Held(shared)
    held.shell("mkdir -p w/tiny-1.dist-info && cd w && echo 'N = 7' > tiny.py && cd tiny-1.* && "
               "printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' > METADATA && "
               "printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL && touch RECORD && "
               "cd .. && python3 -m zipfile -c ../tiny-1-py3-none-any.whl * && rm -r ../w")
    assert value(held, "!pip install -q --break-system-packages --no-index *.whl\n"
                       "import tiny; tiny.N") == "7"
    held.call("Release")


def test_a_missing_or_broken_kernel_is_explained(shared):
    held = Held(shared)
    missing = cell(held, "1", "javascript")
    assert (missing.verdict, missing.error.code) == ("error", "kernel.missing")
    assert "deno jupyter --install" in missing.error.resolution
    held.call("WriteFile", path=".local/share/jupyter/kernels/any/kernel.json", content=json.dumps(
        {"argv": ["sh", "-c", "echo no luck >&2"], "language": "JavaScript", "display_name": "x"}))
    broken = cell(held, "1", "js")
    assert broken.error.code == "kernel.start_failed" and "no luck\n" in broken.stderr
    held.call("Release")


def test_javascript_in_deno(shared):
    held = Held(shared)
    deno = Path(tool("deno"))
    held.call("Acquire", runtimes=[str(deno.parents[1])], env={"PATH": "/usr/bin:/bin"})
    held.shell(f"{deno} jupyter --install")
    first = cell(held, "let x = await Promise.resolve(20)\n"
                       "for (let n = 0; n < 20000; n++) console.log(n)", "javascript")
    assert first.stdout.split() == [str(n) for n in range(20000)]
    assert cell(held, "while (true) {}", "js", limits={"wall_ms": 500}).verdict == "wall_limit"
    shown = cell(held, "await Deno.jupyter.display(Deno.jupyter.html`<i>`); x + 1", "js")
    assert shown.cell.displays[0].formats["text/html"] == "<i>"
    assert shown.cell.value.formats["text/plain"] == "21"
    assert value(held, "process.env.A + process.cwd()", "js", env={"A": "b"}, cwd="/usr") \
        == '"b/usr"'
    failed = cell(held, "throw new RangeError('far')", "js").cell.exception
    assert (failed.name, failed.value) == ("RangeError", "far") and "at " in failed.traceback
    held.call("Release")


def test_a_kernel_that_only_prints_errors_and_refuses_the_next_cell(shared):
    node_environment("tslab")
    held = Held(shared)
    held.call("Acquire", runtimes=[str(NODE_MODULES)])
    held.shell(f"t={NODE_MODULES}/tslab/bin/tslab; $t install --binary $t")
    failed = cell(held, "throw new RangeError('far')", "js").cell.exception
    assert (failed.name, failed.value) == ("RangeError", "far") and "at " in failed.traceback
    assert cell(held, "console.log('ran')", "js").stdout == "ran\n"
    held.call("Release")


def test_a_revoked_tokens_kernel_is_stopped():
    with Site() as site:
        site.serve("""
schema_version: 1
authorization:
  roles:
    coder: {sandbox: {allow: true}, profiles: {allow: '*'}, tools: {allow: [code]}}
    typist: {sandbox: {allow: true}, profiles: {allow: '*'}, tools: {allow: [shell]}}""")
        denied = site.caller(site.token("typist")).refusal(
            "Jobs/Run", sandbox="k", session="s", language="python", code="1")
        assert denied.code == "authz.denied"
        assert cell(Held(site, site.token("coder")), "1").left_processes
        site.output("token", "revoke", "coder")
        assert [item["state"] for item in site.listing("sandbox", "list", "--all")] == ["stopped"]


@pytest.mark.parametrize("fields, target", [
    ({"tty": {"rows": 1}}, "session"), ({"args": ["a"]}, "session"),
    ({"limits": {"memory_mib": 64}}, "limits"), ({"code_bytes": b"\xff"}, "code_bytes"),
])
def test_what_a_cell_cannot_have_is_refused(shared, fields, target):
    assert shared.caller().refusal("Jobs/Submit", sandbox="k", session="s", language="python",
                                   **fields).target == target
