"""Fetches and searches give all that was asked for, or say that they did not."""

import os

import pytest

LATIN = os.fsdecode(b"caf\xe9.txt")


def test_twenty_thousand_files_come_out_as_they_went_in(shared, tmp_path):
    names = {f"a-rather-long-name-for-file-{number:05}" for number in range(20_000)}
    (tmp_path / "in").mkdir()
    for name in names:
        (tmp_path / "in" / name).touch()
    shared.output("cp", tmp_path / "in", "many:")
    shared.output("cp", "many:in", tmp_path / "out")
    shared.output("sandbox", "release", "many")
    assert set(os.listdir(tmp_path / "out")) == names


@pytest.mark.parametrize("text", ["truncate -s 2G d/big", "mkdir -p d/$(seq -s/ 140)"])
def test_a_fetch_that_meets_a_bound_is_not_ok(held, text):
    result = held.run(f"mkdir d; {text}", fetch=["d"])
    assert (result.verdict, result.error.code) == ("output_limit", "fetch.incomplete")


def test_a_file_that_cannot_be_read_fails_the_command(shared):
    done = shared.command("run", "--fetch", "d", "--shell", "mkdir d; touch d/f; chmod 0 d/f")
    assert done.returncode == 1 and "Cannot fetch 'd/f'" in done.err


@pytest.mark.parametrize("fetched", [".", LATIN])
def test_a_name_that_is_not_utf8_goes_in_and_comes_out(site, fetched):
    site.write(f"in/{LATIN}", "content")
    site.output("run", "--file", "in", "--fetch", fetched, "--shell", "mv in/* .")
    assert (site.home / LATIN).read_text() == "content"


@pytest.fixture
def project(held):
    held.shell("mkdir -p src .venv; printf 'x = 1\\nyear = 2024\\r\\n' > src/a.py;"
               "echo 'name = \"Été\"' > pyproject.toml; echo 1999 > .venv/b.py; touch c.txt")
    return held


@pytest.mark.parametrize("pattern, paths", [
    (r"\d{4}$", [".venv/b.py", "src/a.py"]), (r"(?i)\bÉTÉ\b", ["pyproject.toml"]),
    (r"(?<=year)\s*=.*?4", ["src/a.py"]), (r"\<x\>|[[:upper:]]t", ["pyproject.toml", "src/a.py"]),
])
def test_grep_takes_the_patterns_that_people_write(project, pattern, paths):
    assert [match.path for match in project.call("Grep", pattern=pattern).matches] == paths


def test_a_pattern_that_takes_too_long_says_so(held):
    held.call("WriteFile", path="f", content="a" * 60 + "!b")
    assert held.call("Grep", pattern=r"^(\w|aa)+b$").truncated


@pytest.mark.parametrize("pattern, paths", [
    ("**/*.{py,toml}", ["pyproject.toml", "src/a.py"]),
    ("{src/{a,b}.py,c.txt}", ["c.txt", "src/a.py"]),
    ("/sandbox/**/*.py", ["/sandbox/src/a.py"]),
])
def test_glob_takes_braces_and_absolute_patterns(project, pattern, paths):
    entries = project.call("Glob", pattern=pattern, exclude=[".v*"]).entries
    assert [entry.path for entry in entries] == paths


@pytest.mark.parametrize("pattern, paths", [
    ("link/*.py", ["link/a.py"]), ("*/a.py", ["link/a.py", "src/a.py"]), ("**/a.py", ["src/a.py"]),
    ("/bin/sh", ["/bin/sh"]), ("./src/.//a.py", ["src/a.py"]), ("src/../*.txt", ["src/../c.txt"]),
    ("?.py", ["é.py"]), ("*/", ["link", "src"]), ("src/", ["src"]), ("none/*", []),
])
def test_glob_reads_a_pattern_as_a_shell_does(project, pattern, paths):
    project.shell("ln -s src link; touch é.py")
    entries = project.call("Glob", pattern=pattern, exclude=[".v*"]).entries
    assert [entry.path for entry in entries] == paths


def test_grep_takes_an_absolute_glob(project):
    match, = project.call("Grep", pattern="year", path="src", glob="/sandbox/*/*.py").matches
    assert match.full_path == "/sandbox/src/a.py"


def test_a_listed_name_that_is_not_utf8_can_be_read(held):
    held.shell(r"mkdir $'d\xe9'; echo needle > $'d\xe9/caf\xe9.txt'")
    match, = held.call("Grep", pattern="needle").matches
    assert held.call("ReadFile", path=match.full_path).data == b"needle\n"


@pytest.mark.parametrize("path", ["", "src", "src/", "/sandbox/src", "src/a.py"])
def test_a_match_has_a_path_that_can_be_read(project, path):
    match, = project.call("Grep", pattern="year", path=path).matches
    assert b"2024" in project.call("ReadFile", path=match.full_path).data
