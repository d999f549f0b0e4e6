"""A job that is restored from a snapshot of Python goes as one in a new interpreter does."""

import os
import re
import sys

import pytest

from support.mounts import after_mounting
from support.product import ROLES, wait_for
from support.warm import cold, compare, is_preloaded, outcome, run, warm

DYING = "class Last:\n def __del__(self): print('gone', X)\nX = 1\n"
PROGRAMS = {
    "main": "print(__name__, __file__, sorted(globals()), __loader__.name, __spec__)",
    "argv": "import sys; print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.executable)",
    "environment": "import os; print(sorted(os.environ), os.getcwd(), os.getpid(), os.umask(0),"
                   " os.listdir('/proc/self/fd'), os.listdir(), open('/dev/stdin').read())",
    "streams": "import sys\nfor f in sys.stdin, sys.stdout: print(f, f.seekable(), f.isatty())\n"
               "print(input())",
    "modules": "import sys; print(sorted(sys.modules))",
    "imports": "import sys, typing, copy; print(sorted(sys.modules), typing.List[int])",
    "hidden-random": "import sys, random; print(sorted(sys.modules))\n"
                     "random.seed(1); print(random.random())",
    "proc": "import os\nfor name in 'cmdline', 'environ', 'comm':\n"
            " print(open('/proc/self/' + name).read())\nprint(os.readlink('/proc/self/exe'))",
    "clocks": "import os, time; t = time.monotonic(); time.sleep(0.01)\n"
              "print(time.monotonic() > t, abs(time.time() - os.stat('.').st_mtime) < 600)",
    "heap": "for _ in range(3): small = [bytes(999) for _ in range(30000)]\n"
            "import sys\nfor n in range(99999): sys.intern(str(n))\nprint(len(small))",
    "no-submodule": "import collections; collections.abc",
    "find-spec": "import importlib.util as u; print(u.find_spec('heapq').origin)",
    "no-name": "print(math.pi)",
    "shadowing": "open('re.py', 'w').write('print(1)'); import re",
    "mocked-os": "from unittest.mock import patch\n"
                 "with patch('os.listdir') as a, patch('os.stat') as b: import bisect\n"
                 "print(a.call_count, b.call_count)",
    "blocked-module": "import sys; sys.modules['_bisect'] = None\n"
                      "import bisect; print(type(bisect.insort))",
    "tracing": "import sys; sys.settrace(lambda frame, *_: print(frame.f_code.co_name))",
    "profiling": "import sys; sys.setprofile(lambda frame, *_: print(frame.f_code.co_name))",
    "caught-interrupt": "import code; code.InteractiveConsole().push('raise KeyboardInterrupt')",
    "traceback": "def f(): raise ValueError('x')\nf()",
    "syntax": "def (",
    "recursion": "def f(n):\n try: return f(n + 1)\n except RecursionError: return n\nprint(f(0))",
    "atexit": "import atexit; atexit.register(print, 'last'); print('first')",
    "threads": "import threading, time\n"
               "threading.Thread(target=lambda: (time.sleep(0.1), print('late'))).start()",
    "signal-to-main": "import signal, threading, time\n"
                      "signal.signal(signal.SIGUSR1, lambda *_: print('heard'))\n"
                      "main = threading.get_ident()\n"
                      "t = threading.Thread(target=signal.pthread_kill, args=(main, 10))\n"
                      "t.start(); t.join(); time.sleep(0.05)",
    "unflushed": "f = open('/dev/stdout', 'w'); f.write('kept')\ndef cycle(): pass",
    "finalizer-at-exit": DYING + "last = Last(); exit(2)",
    "replaced-stdout": "import sys; sys.stdout = open(1, 'w'); print('kept')",
    "finalizer": DYING + "last = Last()",
    "frozen-finalizer": DYING + "last = Last(); import gc; gc.freeze(); gc.unfreeze()",
    "weak-callback": "import weakref\nclass A: pass\n"
                     "a = A(); r = weakref.ref(a, lambda _, say=print: say('gone'))",
    "generator": "def g():\n try: yield\n finally: print('closed')\nx = g(); next(x)",
    "c-stdio": "import ctypes; ctypes.CDLL(None).printf(b'from C')",
    "multiprocessing": "import multiprocessing as m\nif __name__ == '__main__':\n"
                       " for way in 'fork', 'spawn':\n"
                       "  with m.get_context(way).Pool(2) as p: print(p.map(abs, [-1, -2]))",
    "exit-code": "raise SystemExit(3)",
    "exit-text": "exit('why')",
    "interrupt": "import os, time; os.kill(os.getpid(), 2); time.sleep(9)",
    "broken-pipe": "import os; r, w = os.pipe(); os.close(r); os.write(w, b'x')",
    "abort": "import os; os.abort()",
    "limits": "import resource as r; print([r.getrlimit(n) for n in range(10)])",
    "rights": "print([line for line in open('/proc/self/status') if line.startswith("
              "('Cap', 'Uid', 'Gid', 'NoNew', 'Seccomp', 'SigBlk', 'SigIgn', 'SigCgt'))])",
    "confinement": "import ctypes, os\nprint(ctypes.CDLL(None).unshare(0x10000000),"
                   " [n for n in os.listdir('/proc') if n.isdigit()])\nopen('/usr/x', 'w')",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_warm_is_as_cold(served, name):
    warm(served.caller(), "")
    compare(served.caller(), PROGRAMS[name], args=["a", "中"])


def test_small_modules_are_ready_unless_another_thread_could_be_importing(shared):
    warm(shared.caller(), "")
    code = "import typing, collections.abc, string, threading, time\n{}\nimport random"
    thread = "threading.Thread(target=time.sleep, args=[99], daemon=True).start()"
    assert is_preloaded(shared.caller(), code.format(""), "random")
    assert not is_preloaded(shared.caller(), code.format(thread), "random")


def test_variables_and_files_are_the_jobs_own(served):
    code = "import os, helper; print(os.environ['NAME'], helper.VALUE, open('d/data').read())"
    for name, value in ("a", 1), ("b", 2), ("b", 3):
        files = [{"path": "lib/helper.py", "content": f"VALUE = {value}"},
                 {"path": "d/data", "content": name}]
        result = compare(served.caller(), code, env={"NAME": name, "PYTHONPATH": "lib"},
                         files=files)
        assert result.stdout == f"{name} {value} {name}\n"


def test_a_variable_may_have_a_new_value_in_every_job(served):
    code = "import os; print(os.environ, flush=True); os.system('env')"
    warm(served.caller(), code, env={"TASK": "first"})
    for value in "a=b", "中":
        env = {"TASK": value}
        result = run(served.caller(), code, env=env)
        assert result.usage.warm and f"TASK={value}\n" in result.stdout
        assert outcome(result) == outcome(cold(served.caller(), code, env=env))


@pytest.mark.parametrize("file", [
    {"path": "site.py", "content": ""}, {"path": "a", "kind": "link", "link_target": "/tmp"},
    {"path": "libz.so.1", "content": ""},
    {"path": ".local/lib/python{}.{}/site-packages/a".format(*sys.version_info), "content": ""},
])
def test_a_file_that_could_change_the_start_makes_a_job_cold(shared, file):
    warm(shared.caller(), "")
    result = run(shared.caller(), "print(1)", files=[file])
    assert (result.stdout, result.usage.warm) == ("1\n", False)


def test_a_file_that_python_would_have_run_as_it_started_makes_a_job_cold(served):
    fields = {"env": {"PYTHONPATH": "lib"}}
    warm(served.caller(), "", **fields)
    result = run(served.caller(), "import os; print(sorted(os.environ), os.listdir('/dev/fd'))",
                 files=[{"path": "lib/sitecustomize.py", "content": "print('first')"}], **fields)
    assert not result.usage.warm and result.stdout.startswith("first\n")
    assert not re.search("LD_|SANDGATE|GLIBC|'4'", result.stdout)


def test_cases_are_warm_and_output_arrives_before_a_timeout(served):
    code = "print(input())"
    job = {"language": "python", "code": code,
           "cases": [{"stdin": f"{n}", "expected_stdout": f"{n}"} for n in range(5)]}
    result = wait_for(lambda: [one for one in served.batch([job]) if one["usage"]["warm"]])[0]
    assert result["passed"] == 5

    result = warm(served.caller(), "print('so far')\nwhile True: pass", limits={"cpu_ms": 200})
    assert (result.verdict, result.stdout) == ("cpu_limit", "so far\n")


def test_hidden_tests_are_warm_and_judge_each_solution_by_itself(served):
    jobs = [{"language": "python", "code": f"def f(): return {n}", "test_code": "assert f() == 1"}
            for n in (1, 2, 1)]
    wait_for(lambda: served.batch(jobs)[0]["usage"]["warm"])
    assert [(one["verdict"], one["usage"]["warm"]) for one in served.batch(jobs)] == [
        ("ok", True), ("wrong_answer", True), ("ok", True)]


def test_pytest_is_warm(shared):
    code = "def test_one(): assert 1\ndef test_two(): assert [1] == [2]"
    results = [way(shared.caller(), code, language="pytest") for way in (warm, cold)]
    ours, theirs = ((r.verdict, re.sub(r"in [\d.]+s", "", r.stdout)) for r in results)
    assert ours == theirs and "1 failed, 1 passed" in ours[1]


def test_nothing_carries_over_and_random_numbers_are_fresh(served):
    code = ("import os, random, typing\nprint(hasattr(typing, 'mark'), os.path.exists('f'),"
            " random.random(), os.urandom(8).hex())\ntyping.mark = open('f', 'w').close()")
    outputs = [warm(served.caller(), code).stdout.split() for _ in range(6)]
    assert [len(set(column)) for column in zip(*outputs)] == [1, 1, 6, 6]
    assert outputs[0][:2] == ["False", "False"]


def test_limits_hold(served):
    caller = served.caller()
    assert warm(caller, "b = b'x' * (300 << 20); import time; time.sleep(9)",
                limits={"memory_mib": 64}).verdict == "memory_limit"
    assert warm(caller, "while True: pass", limits={"cpu_ms": 100}).verdict == "cpu_limit"


def test_owners_share_none_and_a_hash_seed_is_honoured(site):
    site.serve(ROLES)
    first, second = (site.caller(site.token("agent", name)) for name in ("first", "second"))
    code = "print(hash('a'))"
    assert warm(first, code).stdout != warm(second, code).stdout
    seeded = {"PYTHONHASHSEED": "7"}
    assert run(first, code, env=seeded).stdout == warm(first, code, env=seeded).stdout


def test_the_configuration_can_turn_it_off(site):
    site.serve(ROLES + "languages: {python: {warm: false}}")
    results = site.batch([{"language": "python", "code": "import time; time.sleep(0.05)"}] * 30)
    assert {(result["verdict"], result["usage"]["warm"]) for result in results} == {("ok", False)}


def test_a_separate_worker_preloads_what_the_configuration_names(site):
    pytest.importorskip("numpy")
    site.serve(ROLES + "languages: {python: {preload: [numpy, not_there]}}", slots=0)
    site.worker()
    code = ("import sys; assert 'numpy' in sys.modules\nimport numpy as n\n"
            "print((n.ones((300, 300)) @ n.ones((300, 300))).sum(), n.random.random())")
    outputs = [warm(site.caller(), code).stdout for _ in range(6)]
    assert len(set(outputs)) == 6 and all(text.startswith("27000000.0 ") for text in outputs)


def test_a_job_with_a_stack_limit_is_warm_and_has_that_stack(served):
    code = ("import functools, sys; sys.setrecursionlimit(10**6)\n@functools.lru_cache(None)\n"
            "def f(n): return n and f(n - 1) + 1\nprint(f(100_000))")
    assert warm(served.caller(), code, limits={"stack_mib": 1024}).stdout == "100000\n"


@pytest.fixture
def customize(site):
    """Gives the system's Python a .pth file, in a mount namespace of the site's own."""
    if os.geteuid() != 0:
        pytest.skip("it needs root, to mount over a folder of packages")
    folder = f"/usr/local/lib/python{sys.version_info[0]}.{sys.version_info[1]}/dist-packages"
    site.prefix = after_mounting(f"mount --bind {site.home}/packages {folder}")
    return lambda line: site.write("packages/custom.pth", f"import sys; {line}\n")


@pytest.mark.parametrize("line", [
    "import importlib.util", "import collections, re", "import typing, json, logging, random",
    "print('out'); print('err', file=sys.stderr)", "1 / 0",
])
def test_it_works_whatever_site_loads(site, customize, line):
    customize(line)
    site.serve()
    code = ("import sys; print(sorted(sys.modules))\n"
            "import typing, collections.abc as a; print(a.Set)")
    assert compare(site.caller(), code).verdict == "ok"
    assert "ok    warm start" in site.output("doctor")


def test_a_variable_that_site_reads_is_there_from_the_start(site, customize):
    customize("import os; sys.mode = os.environ.get('MODE')")
    site.serve()
    for mode in "ab":
        assert warm(site.caller(), "import sys; print(sys.mode)",
                    env={"MODE": mode}).stdout == f"{mode}\n"


@pytest.mark.parametrize("line, reason", [
    ("import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()",
     "left a thread running"),
    ("sys.log = open('/dev/null')", "left a file open"),
    ("import random; random.seed(0)", "seeds or uses a random generator"),
])
def test_if_it_cannot_work_the_log_status_and_doctor_say_why(site, customize, line, reason):
    customize(line)
    broker = site.serve()
    wait_for(lambda: run(site.caller(), "print(1)").stdout == "1\n" and reason in broker.log)
    wait_for(lambda: reason in site.output("status"))
    assert reason in site.output("doctor")
