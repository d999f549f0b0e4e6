"""The built-in caches change nothing that a real compiler makes or says."""

import shutil
from pathlib import Path

import pytest

from support.product import ROLES, wait_for

HEADER = "#include <bits/stdc++.h>\n"
MAIN = "int main() { %s }\n"
# Each program comes with whether its result is the warm compiler's.
CPP = [
    ("//\n#define TWO 2\n" + HEADER + MAIN % "std::cout << TWO << __FILE__ << __LINE__;", True),
    (MAIN % "std::vector<int> missing;", False),
]
MORE_CPP = [
    (HEADER + "template <> struct std::less<int> { };\n" + MAIN % "", False),
    ("#define BIG 1 << 40\n" + HEADER + MAIN % "return BIG;", False),
    (HEADER + "volatile float x = 2;\n" + MAIN % "std::cout << std::riemann_zetaf(x);", False),
    (HEADER + "volatile double x = 2;\n" + MAIN % "std::cout << std::beta(x, x) + log(x);", True),
    (HEADER + "#define EOF 1\n" + MAIN % "", False),
    ("#define NDEBUG\n" + HEADER + MAIN % "assert(false);", True),
    (HEADER + MAIN % "assert(false);", True),
    (HEADER + HEADER + MAIN % "", False),
    (HEADER + MAIN % "std::list<int> l; std::sort(l.begin(), l.end());", False),
    (HEADER + "int warned() { }\n" + MAIN % "", True),
    ("#define _GLIBCXX_DEBUG\n" + HEADER + MAIN % "std::cout << sizeof(std::vector<int>);", True),
    ("#define int long long\n" + HEADER + "signed main() { }", False),
    ("#pragma GCC poison printf\n" + HEADER + MAIN % "", False),
    (HEADER + MAIN % 'std::cout << __COUNTER__ << __INCLUDE_LEVEL__;', True),
]
JAVA = [
    ("import java.util.*; public class Sets { enum E { A, B, C, D } public static void main("
     "String[] v) { System.out.println(new HashSet<>(List.of(E.values()))); } }", True),
    ("public class Main { List<String> missing; }", True),
]
GO = [
    ('package main\nimport ("fmt"; "sort")\n'
     'func main() { fmt.Println(sort.IntsAreSorted(nil)) }', True),
    ('package main\nimport "text/tabwriter"\nfunc main() { println(tabwriter.Debug) }', True),
    ("package main\nfunc main() { fmt.Println() }", True),
]


def observed(result):
    compiler = {key: value for key, value in result["compile"].items() if key != "usage"}
    built = sorted((file["path"], file["content_bytes"]) for file in result.get("files", [])[1:])
    assert built or result["verdict"] == "compile_error"
    return result["verdict"], result.get("exit_code"), result["stdout"], compiler, built


def compare(site, language, programs, settings=""):
    jobs = [{"language": language, "code": code, "fetch": [".sandgate-build"]}
            for code, _ in programs]
    config = f"{ROLES}languages: {{{language}: {{{settings} %s}}}}"

    broker = site.serve(config % "warm: false")
    cold = site.batch(jobs)
    broker.stop()

    broker = site.serve(config % "cache: {after: 1}")
    site.batch([{**jobs[0], "compile_limits": {"wall_ms": 1}}])
    wait_for(lambda: "starts cold" in broker.log or any(site.state.glob("cache/*/*/record")))
    warm = site.batch(jobs)
    assert list(map(observed, warm)) == list(map(observed, cold))
    assert [result["compile"]["usage"].get("warm", False) for result in cold + warm] == (
        [False] * len(jobs) + [is_warm for _, is_warm in programs])
    return [result["verdict"] for result in warm]


def require(tool):
    if shutil.which(tool, path="/usr/bin") is None:
        pytest.skip(f"{tool} is not installed")


def test_cpp(site, request):
    require("g++")
    programs = CPP + MORE_CPP if request.config.getoption("--full") else CPP
    assert compare(site, "cpp", programs)[:2] == ["ok", "compile_error"]

    shadow = {"path": "bits/stdc++.h", "content": "#include <cstdio>\n#define MINE 7"}
    job = {"language": "cpp", "code": HEADER + MAIN % 'printf("%d", MINE);', "files": [shadow]}
    assert site.batch([job])[0]["stdout"] == "7"


@pytest.mark.parametrize("word, is_reused", [
    ('"now"', True), ("__TIME__", False), ("__DATE__", False), ("JOIN(__TI, ME__)", False),
    ("__TI\\\nME__", False),
])
def test_c_that_may_read_the_clock_is_compiled_each_time(site, word, is_reused):
    macro = "#define JOIN(a, b) a##b\n" if "JOIN" in word else ""
    job = {"language": "c", "code": f"{macro}const char *built = {word};\n" + MAIN % ""}
    site.serve(ROLES)
    results = [site.batch([job])[0] for _ in range(2)]
    assert [(result["verdict"], result["compile"]["usage"].get("reused", False))
            for result in results] == [("ok", False), ("ok", is_reused)]


def test_java(site):
    require("javac")
    assert compare(site, "java", JAVA) == ["ok", "compile_error"]


@pytest.mark.parametrize("runtime", ["/usr", "/usr/local/go"])
def test_go(site, request, runtime):
    if not Path(runtime, "bin/go").exists():
        pytest.skip(f"there is no Go in {runtime}")
    if not request.config.getoption("--full"):
        pytest.skip("a current Go compiles its library several times here, so this needs --full")
    assert compare(site, "go", GO, f"runtime: {runtime},") == ["ok", "ok", "compile_error"]
