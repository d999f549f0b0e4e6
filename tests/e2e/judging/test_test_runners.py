"""Each language of a benchmark passes a right program, and fails one whose assertion is false."""

import shutil

import pytest

from support.product import IS_SANITIZED, ROLES

# In each program, ANSWER stands for a right or a wrong value of 6 * 7.
PROGRAMS = {
    "pytest": ("pytest", "def test_it():\n    assert 6 * 7 == ANSWER"),
    "go_test": ("go", 'package main\nimport "testing"\n'
                "func TestIt(t *testing.T) { if 6*7 != ANSWER { t.Fail() } }"),
    "rust_test": ("rustc", "#[test]\nfn it() { assert_eq!(6 * 7, ANSWER); }"),
    "rust": ("rustc", "fn main() { // nothing\n}\n#[cfg(test)]\nmod tests {\n"
             "#[test]\nfn it() { assert_eq!(6 * 7, ANSWER); } }"),
    "junit": ("javac", "import org.junit.jupiter.api.*;\nclass SolutionTest {\n"
              "@Test void it() { Assertions.assertEquals(ANSWER, 6 * 7); } }"),
    "typescript": ("esbuild", "import assert from 'node:assert';\n"
                   "const product: number = 6 * 7;\nassert.equal(product, ANSWER);"),
    "csharp": ("mcs", "using System.Diagnostics;\n"
               "class Problem { static void Main() { Debug.Assert(6 * 7 == ANSWER); } }"),
    "php": ("php", "<?php assert(6 * 7 == ANSWER);"),
    "ruby": ("ruby", "raise 'wrong' unless 6 * 7 == ANSWER"),
    "R": ("Rscript", "stopifnot(6 * 7 == ANSWER)"),
    "lua": ("lua", "assert(6 * 7 == ANSWER)"),
    "perl": ("perl", "6 * 7 == ANSWER or die"),
    "kotlin": ("kotlinc", "fun main() { assert(6 * 7 == ANSWER) }"),
    "kotlin_script": ("kotlinc", "assert(6 * 7 == ANSWER)"),
}
ONLY_IN_FULL = ("R", "kotlin", "kotlin_script")


@pytest.mark.parametrize("language", PROGRAMS)
def test_a_false_assertion_fails(shared, language, pytestconfig):
    tool, code = PROGRAMS[language]
    if (language in ONLY_IN_FULL or IS_SANITIZED) and not pytestconfig.getoption("full"):
        pytest.skip("its toolchain is large or slow; --full runs it")
    if shutil.which(tool, path="/usr/bin") is None:
        pytest.skip(f"{tool} is not installed")
    right, wrong = shared.batch({"language": language, "code": code.replace("ANSWER", answer)}
                                for answer in ("42", "41"))
    assert (right["verdict"], wrong["verdict"]) == ("ok", "failed"), right


def test_a_toolchain_that_jobs_cannot_see_comes_with_the_line_that_enables_it(site):
    folder = site.home / ".nvm/versions/node/v99.0.0"
    site.write(folder / "bin/rare", "#!/bin/sh\necho found").chmod(0o755)
    config = ROLES + "languages:\n  rare: {source: a, run: [rare]"
    site.write(site.config, config + "}")
    assert f"languages: {{rare: {{runtime: {folder}}}}}" in site.output("languages")

    site.write(site.config, config + f", runtime: {folder}}}")
    assert site.batch([{"language": "rare", "code": ""}])[0]["stdout"] == "found\n"
