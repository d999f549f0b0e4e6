"""The imports that an owner's jobs begin with are done in advance, in a sandbox like theirs."""

import json

import pytest

from support.product import ROLES, Site, wait_for
from support.warm import cold, compare, is_preloaded, outcome, preload, run, warm

SCIENCE = "import numpy as np\nimport pandas as pd\n"
SCIENCE_PROGRAMS = {
    "modules": "import sys, warnings; print(sorted(sys.modules), warnings.filters)",
    "frames": "f = pd.DataFrame({'k': list('aba'), 'v': [1, 2, 3.5]})\n"
              "print(f.groupby('k').sum(), f.describe(), pd.Timestamp('2020-01-02').day_name())",
    "seeded": "import random; random.seed(1); np.random.seed(1)\n"
              "print(random.random(), np.random.rand(2), np.random.default_rng(1).random())",
    "threads": "from concurrent.futures import ThreadPoolExecutor as P\n"
               "a = np.ones((200, 200)); print(list(P(3).map(lambda n: (a @ a).sum(), range(4))))",
    "fork": "import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(np.sqrt, [4, 9]))",
    "threads-and-ids": "import os; a = np.ones((200, 200)); print((a @ a).sum())\n"
                       "os.setuid(os.getuid()); print('alive')",
    "error": "print(np.float64(1) / 0); pd.Series([1]).iloc[3]",
    "exit": "import atexit; atexit.register(print, 'last')\n"
            "f = open('/dev/stdout', 'w'); f.write('kept')",
}
RIGHTS = """
import ctypes, os
def attempt(action, *arguments):
    try:
        return bool(action(*arguments))
    except OSError as error:
        return error.errno
def rights():
    libc = ctypes.CDLL(None)
    status = [line for line in open('/proc/self/status')
              if line.startswith(('Cap', 'Uid', 'Gid', 'NoNew', 'Seccomp'))]
    kinds = {os.readlink(entry.path).split(':')[0] for entry in os.scandir('/proc/self/fd')}
    return [status, sorted(kinds), libc.unshare(0x10000000),
            [name for name in os.listdir('/proc') if name.isdigit()], sorted(os.listdir('/')),
            sorted(os.environ), attempt(open, __file__, 'a'), attempt(open, '/usr/x', 'w')]
AT_IMPORT = rights()
"""
BUSY = "import time\nwhile time.process_time() < 0.3: pass"
ALLOCATOR = """
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
page = libc.mmap(None, 65536, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0))
ctypes.memset(page, 120, 65536)
def discard():
    print(ctypes.string_at(page + 9000, 1)[0])
    libc.madvise(ctypes.c_void_p(page), 65536, mmap.MADV_DONTNEED)
    print(ctypes.string_at(page + 9000, 1)[0])
"""


@pytest.fixture(scope="module")
def science(shared):
    pytest.importorskip("pandas")
    return shared.caller()


@pytest.mark.parametrize("name", SCIENCE_PROGRAMS)
def test_numpy_and_pandas_go_as_in_a_new_interpreter(science, name):
    preload(science, SCIENCE, "pandas")
    compare(science, SCIENCE + SCIENCE_PROGRAMS[name])


def test_unseeded_generators_differ_in_every_job(science):
    preload(science, SCIENCE, "pandas")
    code = SCIENCE + ("import random; print(random.random(), np.random.rand(),"
                      " np.random.default_rng().random())")
    outputs = [warm(science, code).stdout.split() for _ in range(4)]
    assert [len(set(column)) for column in zip(*outputs)] == [4, 4, 4]


def venv_serve(account):
    """A broker whose Python is a virtual environment's, with a way to install a module there."""
    with Site(account) as site:
        folder = site.home / "venv"
        site.spawn(["/usr/bin/python3", "-m", "venv", "--without-pip", folder]).wait()
        packages = next(folder.glob("lib/*/site-packages")).relative_to(site.home)
        site.install = lambda name, text: site.write(f"{packages}/{name}.py", text)
        site.broker = site.serve(ROLES + f"languages: {{python: {{runtime: {folder}}}}}")
        yield site


@pytest.fixture(scope="module")
def venv():
    yield from venv_serve(None)


@pytest.fixture(scope="module")
def each_venv(account):
    yield from venv_serve(account)


def test_the_interpreter_that_imports_has_only_a_jobs_rights(each_venv):
    venv = each_venv
    venv.install("probe", RIGHTS)
    preload(venv.caller(), "import probe", "probe")
    code = "import probe, json; print(json.dumps([probe.AT_IMPORT, probe.rights()]))"
    early, late = json.loads(compare(venv.caller(), code).stdout)
    assert early == late


def test_a_changed_module_is_imported_again(venv):
    for version in "12":
        venv.install("versioned", f"VERSION = {version}")
        code = "import versioned; print(versioned.VERSION)"
        assert run(venv.caller(), code).stdout == f"{version}\n"
        preload(venv.caller(), "import versioned", "versioned")
        assert warm(venv.caller(), code).stdout == f"{version}\n"


def test_only_what_a_job_imports_first_is_preloaded(venv):
    venv.install("settled", "import os\ntry: import extra\nexcept ImportError: extra = None\n"
                            "MODE = os.environ.get('MODE')")
    caller = venv.caller()
    preload(caller, "'''Text.'''\nimport os, sys  # Why.\nfrom settled import (\n MODE,\n)\n",
            "settled")
    warm(caller, "")
    late = "import os; os.environ['MODE'] = 'late'\nimport settled; print(settled.MODE)"
    assert compare(caller, late).stdout == "late\n"
    assert compare(caller, "import sys; print('settled' in sys.modules)").stdout == "False\n"

    code = "import settled; print(settled.extra.__name__)"
    assert run(caller, code, files=[{"path": "extra.py", "content": ""}]).stdout == "extra\n"


def test_a_file_that_a_module_looks_for_is_the_jobs_own(venv):
    venv.install("looking", "import os\nV = os.path.exists('settings.json')")
    venv.install("listing", "import os\nV = 'settings.json' in os.listdir()")
    caller = venv.caller()
    wanted, other = ([{"path": path, "content": ""}] for path in ("settings.json", "data.csv"))
    for name in "looking", "listing":
        preload(caller, f"import {name}", name)
        assert run(caller, f"import {name}; print({name}.V)", files=wanted).stdout == "True\n"
    assert is_preloaded(caller, "import looking", "looking", files=other)

    wait_for(lambda: run(caller, "import looking", files=wanted).usage.warm)
    assert "import looking do so each time: a module looks for files" in venv.broker.log


def test_files_that_a_module_makes_are_made_in_each_job(venv):
    venv.install("caching", "import os\nos.makedirs('.cache/z', 0o700)\n"
                            "os.system('echo a > .cache/b; ln -s b .cache/a')")
    preload(venv.caller(), "import caching", "caching")
    code = ("import caching, os\nfor one in os.scandir('.cache'): print(one, one.stat().st_mode)\n"
            "print(open('.cache/a').read()); open('.cache/a', 'w').write('changed')")
    for _ in range(2):
        assert compare(venv.caller(), code).stdout.endswith("\na\n\n")


def test_a_modules_own_generators_are_seeded_anew_unless_it_has_chosen_the_seed(venv):
    venv.install("dice", "import random\nFREE, FIXED = random.Random(), random.Random(1)")
    preload(venv.caller(), "import dice", "dice")
    code = "import dice; print(dice.FREE.random(), dice.FIXED.random())"
    outputs = [warm(venv.caller(), code).stdout.split() for _ in range(3)]
    assert [len(set(column)) for column in zip(*outputs)] == [3, 1]


def test_a_module_may_extend_the_search_path(venv):
    venv.install("vendoring", "import sys; sys.path.append('/opt'); import heapq, random")
    preload(venv.caller(), "import vendoring", "vendoring")
    code = "import vendoring; print(vendoring.random.random())"
    assert len({warm(venv.caller(), code).stdout for _ in range(3)}) == 3


@pytest.mark.parametrize("name, text, limits, verdict", [
    ("slow", BUSY, {"cpu_ms": 200}, "cpu_limit"),
    ("late", BUSY, {"wall_ms": 200}, "wall_limit"),
    ("large", "V = b'x' * (40 << 20)", {"memory_mib": 80}, "memory_limit"),
])
def test_costly_imports_count_against_a_low_limit(venv, name, text, limits, verdict):
    venv.install(name, text)
    caller = venv.caller()
    code = f"import {name}"
    if "memory_mib" in limits:
        code += "\nimport time; own = b'y' * (50 << 20); time.sleep(9)"
    else:
        preload(caller, code, name)

    def is_left_to_the_job():
        result = run(caller, code, limits=limits)
        assert result.verdict == verdict
        return result.usage.warm and (
            f"import {name} do so each time: the imports take over a tenth" in venv.broker.log)

    wait_for(is_left_to_the_job)


def test_a_language_whose_preloads_are_costly_starts_cold_under_a_low_limit(shared):
    caller, code = shared.caller(), "def test_one(): pass"
    warm(caller, code, language="pytest")
    assert not run(caller, code, language="pytest", limits={"cpu_ms": 200}).usage.warm
    assert run(caller, code, language="pytest").usage.warm


def test_memory_that_a_library_discards_is_zero(venv):
    venv.install("allocator", ALLOCATOR)
    preload(venv.caller(), "import allocator", "allocator")
    assert compare(venv.caller(), "import allocator; allocator.discard()").stdout == "120\n0\n"


@pytest.mark.parametrize("name, text, reason", [
    ("token_", "import uuid; V = uuid.uuid4().version", "uses a random generator"),
    ("seeding", "import random; random.seed(0); V = 1", "uses a random generator"),
    ("drawing", "import random; V = random.random() < 1", "uses a random generator"),
    ("native", "import ctypes; V = ctypes.CDLL(None).arc4random() * 0", "uses a random generator"),
    ("device", "V = len(open('/dev/urandom', 'rb').read(1))", "uses a random generator"),
    ("talking", "print('hello'); V = 1", "writes output"),
    ("aging", "import warnings; V = warnings.warn('old', DeprecationWarning, 2)", "writes output"),
    ("renaming", "import os; open('a', 'w').close(); V = os.rename('a', 'b')", "moves a file"),
    ("reading", "V = input()", "has read standard input"),
    ("prying", "import __main__; V = open(__main__.__file__).read()", "reads the job's code"),
    ("moving", "import os; V = os.chdir('/tmp')", "changed the process's folder"),
])
def test_a_module_whose_import_cannot_be_reused_is_left_to_each_job(venv, name, text, reason):
    venv.install(name, text)
    caller, code = venv.caller(), f"import {name}; print({name}.V)"
    expected = outcome(cold(caller, code))

    def is_refused():
        assert outcome(run(caller, code)) == expected
        return any(f"import {name} do" in line and reason in line
                   for line in venv.broker.log.splitlines())

    wait_for(is_refused)
    assert not is_preloaded(caller, f"import {name}", name)


# This looks for a text in all of the job's memory, and tries to write to any file that is mapped.
SEARCH = """
import os, re
found = 0
for line in open('/proc/self/maps').readlines():
    start, end = (int(word, 16) for word in line.split()[0].split('-'))
    if line.split()[1][0] == 'r' and '[v' not in line:
        with open('/proc/self/mem', 'rb', 0) as memory:
            memory.seek(start)
            found += len(re.findall(b'hunter[0-9]{5}', memory.read(end - start)))
    try:
        open(f'/proc/self/map_files/{start:x}-{end:x}', 'r+b')
        print('opened')
    except OSError:
        pass
print(found > 0, keeper.VALUE, len(os.listdir('/proc/self/fd')))
keeper.VALUE = 'poisoned'
"""


def test_an_owner_can_neither_read_nor_poison_anothers(each_venv):
    venv = each_venv
    venv.install("keeper", "import os, time\nVALUE = 'clean'\nBORN = time.time_ns()")
    first, second = (venv.caller(venv.token("agent", name)) for name in ("first", "second"))
    secret = {"env": {"KEY": "hunter12345"}}
    preload(first, "import keeper", "keeper", **secret)
    preload(first, "import keeper", "keeper")
    assert not run(second, "import keeper").usage.warm
    preload(second, "import keeper", "keeper")

    for _ in range(3):
        assert warm(first, "import keeper" + SEARCH, **secret).stdout == "True clean 4\n"
        assert warm(first, "import keeper" + SEARCH).stdout == "False clean 4\n"
        assert warm(second, "import keeper" + SEARCH).stdout == "False clean 4\n"
    births = [warm(caller, "import keeper; print(keeper.BORN)").stdout
              for caller in (first, first, second)]
    assert births[0] == births[1] != births[2]
