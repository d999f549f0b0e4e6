"""The languages, and compiling."""

import shutil

import pytest

from support.product import PACKAGED_TOOLCHAINS, ROLES

DOUBLERS = {
    "py": ("python3", "import sys\nprint(int(input()) * 2, sys.argv[1])"),
    "sh": ("bash", "read n; echo $((n * 2)) $1"),
    "c": ("gcc", '#include <stdio.h>\n#include <math.h>\nint main(int c, char **v) { double n;'
          ' scanf("%lf", &n); printf("%g %s\\n", cbrt(n * n * n) * 2, v[1]); }'),
    "C++": ("g++", "#include <iostream>\nint main(int, char **v) { int n; std::cin >> n;"
            " std::cout << n * 2 << ' ' << v[1] << '\\n'; }"),
    "node": ("node", "console.log(require('fs').readFileSync(0, 'utf8') * 2, process.argv[2])"),
    "java": ("javac", "public class Main { static class Other { int n = new java.util.Scanner("
             "System.in).nextInt(); } public static void main(String[] v) {"
             ' System.out.println(new Other().n * 2 + " " + v[0]); } }'),
    "golang": ("go", 'package main\nimport ("fmt"; "os")\nfunc main() { var n int; fmt.Scan(&n);'
               " fmt.Println(n * 2, os.Args[1]) }"),
    "rs": ("rustc", "fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s)"
           '.unwrap(); println!("{} {}", s.trim().parse::<i32>().unwrap() * 2,'
           " std::env::args().nth(1).unwrap()); }"),
}
C_PROGRAM = {"language": "c", "code": DOUBLERS["c"][1], "args": ["x"], "stdin": "21"}


@pytest.mark.parametrize("language", DOUBLERS)
def test_each_works_under_the_default_and_the_constrained_preset(site, language):
    tool, code = DOUBLERS[language]
    if shutil.which(tool, path="/usr/bin") is None:
        pytest.skip(f"{tool} is not installed")
    profiles = "profiles: {small: {resources: {preset: constrained}}}"
    site.serve(ROLES + PACKAGED_TOOLCHAINS + profiles)
    results = site.batch({"language": language, "code": code, "stdin": "21\n", "args": ["中"],
                          "profile": profile} for profile in ("default", "small"))
    assert [(result["verdict"], result["stdout"]) for result in results] == [("ok", "42 中\n")] * 2


def test_a_compile_error_is_the_programs_fault_and_is_shown(shared):
    done = shared.command("run", "--lang", "c", "-", stdin=b"int main() { return oops; }")
    assert (done.returncode, done.out) == (1, "")
    assert "oops" in done.err and "[compile_error]" in done.err

    [flood] = shared.batch([{"language": "c", "code": "#error no\n" * 2000}])
    assert (flood["verdict"], "exit_code" in flood) == ("compile_error", False)
    assert flood["compile"]["truncated"] and flood["compile"]["stderr_size"] > 32768


def test_the_compiler_is_in_a_sandbox_with_limits_of_its_own(shared):
    secret = shared.write("secret.h", "int main() {}")
    tight, slow, prying, sent = shared.batch([
        {**C_PROGRAM, "limits": {"memory_mib": 4, "tasks": 1}},
        {**C_PROGRAM, "compile_limits": {"wall_ms": 1}},
        {"language": "c", "code": f'#include "{secret}"'},
        {"language": "c", "code": '#include "own.h"', "fetch": ["out"], "files": [
            {"path": "own.h", "content": '#include <stdio.h>\nint main() { fopen("out", "w"); }'}]},
    ])
    assert tight["stdout"] == "42 x\n"
    assert (slow["verdict"], slow["compile"]["verdict"]) == ("compile_error", "wall_limit")
    assert "No such file" in prying["compile"]["stderr"]
    assert [(file["path"], file["error_number"]) for file in sent["files"]] == [("out", 0)]


def test_compile_limits_may_only_tighten_the_profile(site):
    site.serve(ROLES)
    [result] = site.batch([{**C_PROGRAM, "compile_limits": {"memory_mib": 99_999}}])
    assert result["error"]["code"] == "limit.too_high"


def test_compiling_in_a_held_sandbox(held):
    assert held.caller.call("Jobs/Run", sandbox=held.key, **C_PROGRAM).stdout == "42 x\n"
    assert held.shell("ls -A") == ""


def test_the_configuration_changes_and_adds_languages(site):
    site.serve(ROLES + """languages:
      c: {compile: [gcc, -DCODE=7, -o, "{build}/main", "{source}"]}
      awk: {aliases: [mawk], source: a.awk, run: [awk, -f, "{source}"], env: {WORD: hi}}
      rare: {source: a, run: [no-such-program], package: rare-package}""")
    changed, added, missing, unknown = site.batch([
        {"language": "gcc", "code": "int main() { return CODE; }"},
        {"language": "MAWK", "code": 'BEGIN { print ENVIRON["WORD"] }'},
        {"language": "rare", "code": ""}, {"language": "cobol", "code": ""}])
    assert (changed["exit_code"], added["stdout"]) == (7, "hi\n")
    assert (missing["verdict"], missing["error"]["code"]) == ("error", "language.unavailable")
    assert "rare-package" in missing["error"]["resolution"]
    assert "awk, rare" in unknown["error"]["resolution"]

    listed = {item["name"]: item for item in site.listing("languages")}
    assert listed["python"]["path"].endswith("/python3")
    assert listed["python"]["version_text"].startswith("Python 3.")
    assert "rare-package" in site.output("languages")


@pytest.mark.parametrize("text, words", [
    ("{cobol: {source: a.cob}}", "needs 'run'"),
    ("{a: {source: a, run: [a]}, b: {aliases: [a], source: a, run: [a]}}", "shares a name"),
    ("{c: {source: ../a.c}}", "a file name"), ("{c: {complie: [a]}}", "'compile'"),
])
def test_a_bad_language_is_explained(site, text, words):
    site.write(site.config, ROLES + f"languages: {text}")
    assert words in site.command("policy", "check").err


def test_a_configuration_that_defined_a_language_before_it_was_built_in_keeps_its_meaning(site):
    site.serve(ROLES + """languages:
      typescript: {source: a.ts, run: [cat, "{source}"]}
      kt: {source: a, run: [cat, "{source}"]}
      mine: {aliases: [ruby, pl], source: a, run: [cat, "{source}"]}""")
    results = site.batch({"language": name, "code": "own"}
                         for name in ("typescript", "kt", "ruby", "pl"))
    assert [result["stdout"] for result in results] == ["own"] * 4


def test_java_code_may_also_be_among_the_jobs_files(shared):
    code = 'public class Main { public static void main(String[] v) { System.out.print("hi"); } }'
    [result] = shared.batch([{"language": "java", "code": code,
                              "files": [{"path": "Main.java", "content": code}]}])
    assert result["stdout"] == "hi"


def test_flags_reach_the_compiler_or_the_interpreter(site):
    site.serve(ROLES + "languages: {c: {flags: [-DCODE=7]}, python: {flags: [-O]}}")
    results = site.batch([{"language": "c", "code": "int main() { return CODE; }"},
                          {"language": "python", "code": "assert False"}])
    assert [result["exit_code"] for result in results] == [7, 0]


def runtime_make(site, name="runtime"):
    site.write("runtime/bin/python3", "#!/bin/sh\necho mine").chmod(0o755)
    (site.home / "link").symlink_to("runtime")
    return ROLES + f"languages: {{python: {{runtime: '{site.home}/{name}'}}}}"


@pytest.mark.parametrize("name", ["runtime", "link"])
def test_a_languages_runtime_is_its_own_but_restarts_no_held_sandbox(site, name):
    site.serve(runtime_make(site, name))
    main = site.write("main.py", "print('usual')")
    assert site.output("run", "--lang=python", main) == "mine\n"
    site.shell(f"test ! -e {site.home}/runtime")
    site.shell("touch /tmp/mark", "--sandbox=key")
    assert site.output("run", "--sandbox=key", "--lang=python", main) == "mine\n"
    site.shell("test -e /tmp/mark", "--sandbox=key")


def test_a_worker_on_its_own_opens_only_an_approved_runtime(site):
    site.serve(runtime_make(site), slots=0)
    site.worker()
    main = site.write("main.py", "")
    assert "--runtime-root" in site.result("--lang=python", main)["error"]["resolution"]
    site.output("executable", "approve", "python3", "--path=runtime/bin/python3",
                "--runtime-root=runtime")
    assert site.output("run", "--lang=python", main) == "mine\n"
