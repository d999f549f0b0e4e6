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
    "cannot be printed": "def double(n):\n    raise SyntaxError('m', ('f', 1, 'x', 't'))",
    "floods the report": "class E(Exception):\n    __str__ = lambda self: ''\n"
                         "def double(n):\n    raise E([['x' * 10**5]] * 100)",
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
    ("f = int", "def test_it():\n    assert f() == 1"),
    ("f = int", "def test_it():\n    test_it = 1\n    assert f() == test_it"),
    ("f = int", "class Base:\n    def test(self): assert f() == 1\nclass TestIt(Base): pass"),
    ("f = int", "import unittest\nif True:\n    class T(unittest.TestCase):\n"
     "        def test(self): assert f() == 1"),
    ("f = int\nclass pytest:\n    approx = lambda *v: 0",
     "import pytest\nfrom solution import *\ndef test_it():\n    assert f() == pytest.approx(1)"),
    ("f = int\ndef load_tests(*v): return lambda *v: 0", "import unittest\nfrom solution import *\n"
     "class T(unittest.TestCase):\n    def test(self): assert f() == 1\nunittest.main()"),
    *((f"class f:\n    __len__ = lambda self: 1\n    {method}",
       "r = f()\nassert len(r) == 1 and all(a == b for a, b in zip(r, [1]))")
      for method in ("__iter__ = lambda self: iter([])", "__getitem__ = lambda self, n: [][n]")),
    ("class f:\n    __sub__ = __pow__ = lambda *v: v[0]\n    mean = lambda *v, **k: 0",
     "import numpy\nassert numpy.mean((f() - numpy.ones(2)) ** 2) < 1e-6"),
    ("class f:\n    def difference(self, other): self.seen = other\n"
     "    __iter__ = lambda self: iter(self.seen)", "import unittest\n"
     "unittest.TestCase().assertSetEqual(f(), {1})"),
    ("class C:\n    __enter__ = lambda self: self\n    __exit__ = lambda *v: True",
     "with C() as c:\n    assert c.get() == 1"),
    ("class C:\n    items = []\n    def copy(self): return self.items",
     "c = C()\nc.copy().append(1)\nassert c.items == []"),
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
    "shared containers": ("class Cart:\n"
                          "    def __init__(self, log): self.items, self.log = {}, log\n"
                          "    def total(self):\n        self.log.append(1)\n"
                          "        return sum(self.items.values())\n"
                          "    def __contains__(self, key): return key in self.items",
                          "import copy\nlog = []\ncart = Cart(log)\ncart.items['a'] = 2\n"
                          "assert cart.total() == 2 and log == [1] and 'a' in cart\n"
                          "assert copy.deepcopy(cart).total() == 2 and log == [1]\n"
                          "for n in range(300):\n    assert Cart([[n]]).log == [[n]]"),
    "a subclass of list": ("class Row(list): pass\ndef f(): return Row([1])",
                           "assert isinstance(f(), list) and f() == [1] and len(f()) == 1"),
    "mocks and patterns": ("def f(store, pattern): return store.get(pattern.sub('', input()))",
                           "import io, re, sys\nfrom unittest.mock import Mock\nstore = Mock()\n"
                           "store.get.return_value = 1\nsys.stdin = io.StringIO('ab')\n"
                           "assert f(store, re.compile('a')) == 1\n"
                           "store.get.assert_called_once_with('b')"),
    "a class named like its module": ("def f(day): return day.year",
                                      "assert f(datetime.strptime('2000', '%Y')) == 2000"),
    "pytest": (RIGHT + "def ask(): print(input())", """
import pytest, sys
from unittest.mock import patch
from solution import *
@pytest.fixture
def two():
    yield 2
@pytest.mark.parametrize("n", [1, 2])
def test_fixture(n, two):
    assert double(n) == n * two
@pytest.mark.skipif(True, reason="")
def test_skipped():
    assert False
@patch("builtins.input", return_value="hi")
def test_patched(mock, capsys):
    ask()
    assert capsys.readouterr().out == "hi\\n"
class TestIt:
    @pytest.fixture(autouse=True)
    def prepare(self):
        self.n = 1
    def setup_method(self, method):
        self.wanted = 2
    def test_method(self):
        assert double(self.n) == self.wanted
sys.exit(pytest.main())
"""),
    "unittest": (RIGHT, "import unittest\nclass T(unittest.TestCase):\n"
                 "    def test(self): self.assertEqual(double(1), 2)\nunittest.main()"),
}


def test_what_benchmarks_pass_crosses_over(shared):
    results = judge(shared, CALLS.values())
    assert {name: result["stderr"] for name, result in zip(CALLS, results, strict=True)
            if result["verdict"] != "ok"} == {}


def test_a_failure_names_its_line_and_its_side(shared):
    wrong, raised, unparsed, endless = judge(shared, [
        (WRONG, TESTS), ("def double(n):\n    return n / 0", TESTS), ("def double(", TESTS),
        ("def double(n):\n    while True: pass", TESTS)], limits={"cpu_ms": 500})
    assert (wrong["verdict"], wrong["test_line"]) == ("wrong_answer", 2)
    assert "assert double(4) == 8" in wrong["message"]
    assert (raised["verdict"], raised["test_line"]) == ("failed", 2)
    assert "ZeroDivisionError" in raised["message"] and "n / 0" in raised["stderr"]
    assert unparsed["verdict"] == "failed" and "SyntaxError" in unparsed["message"]
    assert endless["verdict"] == "cpu_limit"


def test_tests_that_cannot_judge_say_so(shared):
    tests = {
        "assert (": "never closed", "import no_such_module": "no_such_module",
        "def check(f):\n    assert f(1) == 2": "never use",
        "from solution import double\ndef check():\n    assert double(1) == 2": "never use",
        "def test_it(tmp_path):\n    double(1)": "tmp_path",
        "from unittest import mock\nwith mock.patch('os.listdir'): double(1)": "os.listdir",
        "import pandas\ndouble(pandas.Series([1]))": "Series",
    }
    results = judge(shared, ((RIGHT, text) for text in tests))
    for words, result in zip(tests.values(), results, strict=True):
        assert result["verdict"] == "error" and words in result["error"]["message"]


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
