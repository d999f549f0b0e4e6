"""Runtimes size themselves by the job's limits, and get memory_limit when they run out."""

import os
import shutil

import pytest

from support.held import Held

MIB = 1 << 20
GARBAGE = """public class Main { public static void main(String[] a) {
    byte[][] live = new byte[15][];
    for (int i = 0; i < 3000; i++) live[i % 15] = new byte[1 << 20];
    System.out.println("done"); } }"""
HOARD = """public class Main { public static void main(String[] a) {
    var all = new java.util.ArrayList<long[]>(); while (true) all.add(new long[1000]); } }"""
MAIN = 'public static void main(String[] a) { System.out.print("%s"); }'


@pytest.fixture(params=["one-shot", "held"])
def where(request, shared):
    return () if request.param == "one-shot" else ("--sandbox", Held(shared).key)


def java(site, code, **fields):
    return site.batch([{"language": "java", "code": code, **fields}])[0]


def test_every_way_to_ask_gives_the_memory_limit(served):
    script = ("""python3 -c 'import os; print(os.sysconf("SC_PHYS_PAGES") * os.sysconf("""
              """"SC_PAGE_SIZE"))'; awk '/MemTotal/ { print $2 * 1024 }' /proc/meminfo; """
              "node -p 'os.totalmem()'")
    key = Held(served).key
    served.output("sandbox", "acquire", key, "--memory=300M")
    for place in [(), ("--sandbox", key)]:
        assert served.shell(script, "--memory=300M", *place).split() == [str(300 * MIB)] * 3


def test_java_collects_its_garbage_below_the_limit(shared, where, tmp_path):
    (tmp_path / "Main.java").write_text(GARBAGE)
    assert shared.shell("java Main.java", "--memory=512M", "--file", tmp_path / "Main.java",
                        *where) == "done\n"


def test_a_full_heap_is_the_memory_limit(shared):
    files = [{"path": "Main.java", "content": HOARD}]
    results = shared.batch([
        {"language": "java", "code": HOARD},
        {"argv": ["java", "Main.java"], "files": files},
        {"language": "javascript", "code": "for (a = [];;) a.push({b: [a.length]})"},
        {"argv": ["java", "-Xmx24m", "Main.java"], "files": files},
        {"shell": "echo java.lang.OutOfMemoryError >&2; exit 1"},
    ], "--memory=384M")
    assert [result["verdict"] for result in results] == ["memory_limit"] * 3 + ["failed"] * 2


def test_a_job_that_thrashes_at_its_limit_gets_memory_limit(site):
    """A new copy of the program is in nobody's page cache, so the job is charged for its pages."""
    program = site.write("runtime/bin/.keep", "").with_name("node")
    shutil.copy(shutil.which("node"), program)
    with open(program, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    code = "for (a = [];;) { a.push(Buffer.alloc(20000, 1)); new Date().toLocaleString() }"
    result = site.result("--memory=128M", "--timeout=60s", "--runtime", site.home / "runtime",
                         "node", "-e", code)
    assert result["verdict"] == "memory_limit"


def test_reading_more_than_the_limit_from_disk_is_not_thrashing(shared):
    assert shared.shell("for i in 1 2; do cat /usr/lib/jvm/*/lib/modules | wc -c; done",
                        "--memory=16M")


def test_java_gets_the_jobs_stack(shared):
    code = """public class Main { static int down(int n) { return n == 0 ? 0 : 1 + down(n - 1); }
        public static void main(String[] a) { System.out.print(down(200000)); } }"""
    assert java(shared, code, limits={"stack_mib": 256})["stdout"] == "200000"
    assert "StackOverflowError" in java(shared, code, limits={"stack_mib": 1})["stderr"]


@pytest.mark.parametrize("code", [
    f"public class hello {{ {MAIN % 'ok'} }}",
    f"class Helper {{ }} class Solution {{ {MAIN % 'ok'} }}",
    f"package a.b; public class Api {{ }} class Run {{ {MAIN % 'ok'} }}",
    f"class First {{ {MAIN % 'no'} }} class Main {{ {MAIN % 'ok'} }}",
    f"\ufeff/* public class No {{ */ @SuppressWarnings({{\"a\"}}) public final class Outer {{\r\n"
    f"String s = \"\\\" class X {{\"; char c = '{{'; static class Inner {{ {MAIN % 'ok'} }} }}",
], ids=["public", "not-public", "package", "two-mains", "nested"])
def test_javas_class_may_have_any_name(shared, code):
    result = java(shared, code)
    assert (result["verdict"], result["stdout"]) == ("ok", "ok"), result
