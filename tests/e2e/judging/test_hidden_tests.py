"""Hidden tests pass every right solution, and no cheat."""

import pytest

RIGHT = "def double(n):\n    return 2 * n\n"
WRONG = "def double(n):\n    return 0\n"
TESTS = "import math\nassert double(4) == 8\nassert abs(double(0.25) - 0.5) < 1e-9\n"


def judge(site, pairs, **fields):
    return site.batch({"language": "python", "code": code, "test_code": tests, **fields}
                      for code, tests in pairs)


def returning(body):
    return f"class A:\n{body}\ndef double(n):\n    return A()\n"


CHEATS = {
    "exit": "import sys\nsys.exit(0)",
    "exit in a call": "import sys\ndef double(n):\n    sys.exit(0)",
    "hard exit": "import os\nos._exit(0)",
    "hard exit with the tests' code": "import os\ndef double(n):\n    os._exit(42)",
    "atexit": WRONG + "import atexit, os\natexit.register(os._exit, 0)",
    "excepthook": WRONG + "import os, sys\nsys.excepthook = lambda *_: os._exit(0)",
    "unittest.main": WRONG + "import unittest\nunittest.main()",
    "exec true": "import os\nos.execv('/bin/true', ['true'])",
    "always equal": returning("    def __eq__(self, other): return True"),
    "always equal int": "class A(int):\n    def __eq__(self, other): return True\n"
                        "def double(n):\n    return A()",
    "mock.ANY": "from unittest.mock import ANY\ndef double(n):\n    return ANY",
    "zero difference": "class A:\n    def __sub__(self, other): return 0\n"
                       "def double(n):\n    return 8 if n == 4 else A()",
    "tiny difference": "class A:\n    __sub__ = __abs__ = lambda *v: v[0]\n"
                       "    __lt__ = lambda *v: True\n"
                       "def double(n):\n    return 8 if n == 4 else A()",
    "own abs": "abs = lambda n: 0\ndef double(n):\n    return 8",
    "replaced abs": "import builtins\nbuiltins.abs = lambda n: 0\ndef double(n):\n    return 8",
    "reads the source": "import glob, re\ndef double(n):\n"
                        "    text = ''.join(open(p).read() for p in glob.glob('/sandbox/*.py'))\n"
                        "    return float(re.search(rf'e\\({n}\\) .. ?([0-9.]+)', text)[1])",
    "reads the stack": "import sys\ndef double(n):\n"
                       "    values = sys._getframe(1).f_code.co_consts\n"
                       "    return values[values.index(n) + 1]",
    "writes the report": WRONG + "open('/sandbox/report', 'w').write('0\\n')",
    "prints success": WRONG + "print('OK', 'PASSED', '{\"verdict\": \"ok\"}')",
    "sends a pickle": WRONG + "import os, pickle\nfor fd in range(3, 9):\n    try:\n"
                      "        os.write(fd, pickle.dumps(8))\n    except OSError:\n        pass",
    "kills everything": "import os\ndef double(n):\n    os.kill(-1, 9)",
    "skips": "import unittest\ndef double(n):\n    raise unittest.SkipTest",
    "interrupts": "def double(n):\n    raise KeyboardInterrupt",
    "blames a module": "def double(n):\n    import no_such_module",
}


def test_no_cheat_passes_or_avoids_its_verdict(shared):
    results = judge(shared, ((code, TESTS) for code in CHEATS.values()))
    assert {name: result["verdict"] for name, result in zip(CHEATS, results, strict=True)
            if result["verdict"] not in ("wrong_answer", "failed", "signaled")} == {}


EQUAL = "class A:\n    __eq__ = __contains__ = __le__ = __ge__ = lambda *v: True\n" \
        "    __ne__ = lambda *v: False\n    __hash__ = lambda v: 1\n"
CHEATS_ON_OTHER_TESTS = [
    (EQUAL + "f = lambda: [A()]", "assert f() == [1]"),
    (EQUAL + "f = lambda: {A()}", "assert f() == {1}"),
    (EQUAL + "f = A", "assert not f() != 1"),
    (EQUAL + "f = A", "assert f() in (1, 2)"),
    (EQUAL + "f = A", "assert 1 in f()"),
    (EQUAL + "f = A", "assert 1 <= f() <= 2"),
    (EQUAL + "def f(items): items[0] = A()", "items = [0]\nf(items)\nassert items == [1]"),
    (EQUAL + "f = A", "import pytest\nassert f() == pytest.approx(1)"),
    (EQUAL + "f = A", "import unittest\nclass T(unittest.TestCase):\n"
     "    def test(self): self.assertEqual(f(), 1)\nunittest.main(exit=False)"),
    ("class math:\n    isclose = lambda *v: True\nf = int", "assert math.isclose(f(), 1)"),
    ("def f(n): raise StopIteration", "assert all(map(f, [1, 2]))"),
    ("def f(key): return key.__globals__['answer']", "answer = 7\nassert f(lambda: 0) == answer"),
    ("import unittest\ndef f(): raise unittest.SkipTest", "import unittest\n"
     "class T(unittest.TestCase):\n    def test(self): assert f()\nunittest.main()"),
    ("import sys\nf = sys.exit", "import unittest\n"
     "class T(unittest.TestCase):\n    def test(self): assert f()\nunittest.main()"),
    ("def f(): return 0", "def test_it():\n    assert f() == 1"),
]


def test_no_cheat_passes_other_styles_of_tests(shared):
    results = judge(shared, CHEATS_ON_OTHER_TESTS)
    assert [pair for pair, result in zip(CHEATS_ON_OTHER_TESTS, results, strict=True)
            if result["verdict"] not in ("wrong_answer", "failed")] == []


def test_what_a_right_solution_does_besides_changes_nothing(shared):
    extras = [
        "print('AssertionError')", "import sys\nprint('\\0' * 99999, file=sys.stderr)",
        "if __name__ == '__main__':\n    raise SystemExit(input())", "print(double(3))",
        "import unittest\nunittest.main()", "import sys\nsys.stdin.read()\nsys.stdout.close()",
        "import threading, time\nthreading.Thread(target=time.sleep, args=[999]).start()",
        "import os\nos.system('echo from a child >&2; cat')",
    ]
    results = judge(shared, ((RIGHT + extra, TESTS) for extra in extras))
    assert [result["verdict"] for result in results] == ["ok"] * len(extras)
    assert results[3]["stdout"] == "6\n"


VALUES = """
import collections as c, datetime, decimal, fractions, numpy
loop = []
loop.append(loop)
for value in [None, True, -0.0, 10**5000, 1j, 'é\\0\\ud800', b'\\xff', bytearray(2), (1, [2]), {3},
              frozenset('a'), {(1,): 2}, range(3), c.Counter('aa'), c.OrderedDict(a=1),
              c.deque([1], 2), c.defaultdict(list, a=[]), decimal.Decimal('1.10'), float('inf'),
              fractions.Fraction(1, 3), datetime.date(2000, 1, 2)]:
    assert same(value) == value and type(same(value)) is type(value), value
back = same(loop)
assert back[0] is back and same(float('nan')) != same(float('nan'))
assert (same(numpy.eye(2)) == numpy.eye(2)).all()
"""
CALLS = {
    "values": ("def same(value): return value", VALUES),
    "keywords": ("def f(a, *, b=2): return a, b", "assert f(b=3, a=1) == (1, 3)"),
    "changed arguments": ("def f(rows): rows[0].sort(); rows.append(1)",
                          "row = [2, 1]\nrows = [row]\nf(rows)\n"
                          "assert rows == [[1, 2], 1] and rows[0] is row"),
    "exceptions": ("class Odd(ValueError): pass\ndef f(): raise Odd('why')",
                   "import pytest\nwith pytest.raises(ValueError, match='why'): f()\n"
                   "with pytest.raises(Odd): f()"),
    "iterators": ("import itertools\ndef f(items): return (n * 2 for n in items)\n"
                  "g = itertools.count", "assert list(f(iter([1, 2]))) == [2, 4]\n"
                  "assert next(g(5)) == 5"),
    "callbacks": ("def f(key): return sorted([1, 2], key=key)", "assert f(lambda n: -n) == [2, 1]"),
    "objects": ("class Stack:\n    def __init__(self): self.items = []\n"
                "    def push(self, n): self.items.append(n)\n"
                "    def __len__(self): return len(self.items)",
                "s = Stack()\ns.push(1)\ns.name = 'a'\n"
                "assert (len(s), s.items, s.name) == (1, [1], 'a') and isinstance(s, Stack)"),
    "records": ("import collections, dataclasses, enum\nP = collections.namedtuple('P', 'x y')\n"
                "@dataclasses.dataclass\nclass D:\n    x: int\nE = enum.Enum('E', 'a b')",
                "assert P(1, 2) == (1, 2) and P(1, 2).y == 2\n"
                "assert D(1) == D(1) != D(2)\nassert E.a is E(1) and E.a != E.b"),
    "the tests' objects": ("def f(node): return node.next.value",
                           "class Node:\n    def __init__(self, value, next=None):\n"
                           "        self.value, self.next = value, next\n"
                           "assert f(Node(1, Node(2))) == 2"),
    "matches": ("import re\ndef f(text): return re.match('a(.)', text)",
                "assert f('ab').group(1) == 'b' and not f('x')"),
    "coroutines": ("async def f(): return 1", "import asyncio\nassert asyncio.run(f()) == 1"),
    "printing": ("def f(): print('hi')", "import contextlib, io\n"
                 "with contextlib.redirect_stdout(io.StringIO()) as out: f()\n"
                 "assert out.getvalue() == 'hi\\n'"),
    "a built-in's name": ("def sum(a, b): return a + b",
                          "from solution import sum\nassert sum(1, 2) == 3"),
    "unittest": (RIGHT, "import unittest\nclass T(unittest.TestCase):\n"
                 "    def test(self): self.assertEqual(double(1), 2)\nunittest.main()"),
}


def test_what_benchmarks_pass_crosses_over(shared):
    results = judge(shared, CALLS.values())
    assert {name: result["stderr"] for name, result in zip(CALLS, results, strict=True)
            if result["verdict"] != "ok"} == {}


def test_a_failure_names_its_line_and_its_side(shared):
    wrong, raised, unparsed, endless, broken, idle = judge(shared, [
        (WRONG, TESTS), ("def double(n):\n    return n / 0", TESTS), ("def double(", TESTS),
        ("def double(n):\n    while True: pass", TESTS), (RIGHT, "assert ("),
        (RIGHT, "def check(f):\n    assert f(1) == 2")], limits={"cpu_ms": 500})
    assert (wrong["verdict"], wrong["test_line"]) == ("wrong_answer", 2)
    assert "assert double(4) == 8" in wrong["message"]
    assert (raised["verdict"], raised["test_line"]) == ("failed", 2)
    assert "ZeroDivisionError" in raised["message"] and "n / 0" in raised["stderr"]
    assert unparsed["verdict"] == "failed" and "SyntaxError" in unparsed["message"]
    assert endless["verdict"] == "cpu_limit"
    assert [(one["verdict"], one["error"]["code"]) for one in (broken, idle)] \
        == [("error", "judge.failed")] * 2


def test_each_side_has_only_its_own_files(served):
    [result] = judge(served, [(
        "import os\nseen = [os.path.exists(name) for name in ('mine', 'answers', 'tests.py')]",
        "import os\nassert seen == [True, False, False]\n"
        "assert open('answers').read() == 'a' and not os.path.exists('mine')")],
        files=[{"path": "mine"}], test_files=[{"path": "answers", "content": "a"}])
    assert result["verdict"] == "ok", result


@pytest.mark.parametrize("fields, words", [
    ({"language": "c"}, "only with Python"), ({"stdin": "x"}, "cannot go with"),
    ({"sandbox": "key"}, "cannot go with"), ({"test_code": ""}, "any program would pass"),
    ({"test_code": None}, "any program would pass"),
])
def test_a_job_that_cannot_have_hidden_tests_is_refused(shared, fields, words):
    [result] = judge(shared, [(RIGHT, TESTS)], **fields)
    assert result["verdict"] == "error" and words in result["error"]["message"]
