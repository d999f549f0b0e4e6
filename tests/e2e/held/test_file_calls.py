"""The file calls, which are done inside the sandbox with a job's rights."""

import errno
import random

import pytest

from support.held import Held


def paths(listing):
    return [entry.path for entry in listing.entries]


def test_write_append_and_remove(held):
    assert held.call("WriteFile", path="a/b/f", content_bytes=b"long \xff\0", mode=0o750).size == 7
    assert held.call("WriteFile", path="a/b/f", content="中").size == 3
    assert held.call("WriteFile", path="/sandbox/a/b/f", content="!", append=True).size == 4
    assert held.shell("cat a/b/f; stat -c ' %a %U' a/b/f a") == "中! 750 sandbox\n 755 sandbox\n"

    assert held.refusal("RemoveFile", path="a").error_number == errno.ENOTEMPTY
    held.shell("ln -s a link; mkdir -p c/d; ln -s ../../a c/d/up; chmod 0 c/d")
    held.call("RemoveFile", path="link/", recursive=True)
    held.call("RemoveFile", path="c", recursive=True)
    assert held.refusal("RemoveFile", path=".", recursive=True).error_number == errno.EINVAL
    assert held.shell("find . | sort") == ".\n./a\n./a/b\n./a/b/f\n"


def test_a_repeated_append_is_done_once(held):
    for _ in range(2):
        held.call("WriteFile", path="f", content="x", append=True, idempotency_key=held.key)
    assert held.call("ReadFile", path="f").data == b"x"


def test_ranges_and_tails_agree_with_python(shared):
    held = Held(shared)
    chance = random.Random(5)
    for _ in range(25):
        data = b"".join(chance.choice([b"\n", b"a\n", b"\xff", b"b" * 40_000])
                        for _ in range(chance.randrange(12)))
        start, count, cap = chance.randrange(5), chance.randrange(4), chance.choice([1, 3, 10**5])
        lines = data.splitlines(keepends=True)
        held.call("WriteFile", path="f", content_bytes=data)

        wanted = b"".join(lines[max(start, 1) - 1:][:count or None])
        got = held.call("ReadFile", path="f", start_line=start, line_count=count, max_bytes=cap)
        assert (got.data, got.truncated, got.size) == (wanted[:cap], len(wanted) > cap, len(data))
        part = held.call("ReadFile", path="f", offset=start, max_bytes=cap)
        assert part.data == data[start:][:cap]

        wanted = b"".join(lines[-(count or 10):])
        got = held.call("Tail", path="f", line_count=count, max_bytes=cap)
        assert (got.data, got.truncated) == (wanted[-cap:], len(wanted) > cap)
        assert got.offset + len(got.data) == len(data)


def test_edit(held):
    held.shell("printf 'one two two aaa' > f; ln f other")
    for old in ["three", "two", "aa"]:
        assert held.refusal("EditFile", path="f", old_text=old).code == "sandbox.edit_mismatch"
    assert held.call("EditFile", path="f", old_text="one ", new_text="").replacements == 1
    assert held.call("EditFile", path="f", old_text="two", new_text="two2",
                     replace_all=True).replacements == 2
    assert held.shell("cat other") == "two2 two2 aaa"

    held.shell("head -c 9M /dev/zero | tr '\\0' a > f")
    # Few matches, since AddressSanitizer checks all the rest of the file for each search.
    assert held.refusal("EditFile", path="f", old_text="a", new_text="b" * 50_000,
                        replace_all=True).error_number == errno.EFBIG
    assert held.shell("tr -d a < f; wc -c < f") == f"{9 << 20}\n"


def test_list_glob_and_grep(held):
    held.shell("mkdir -p s/t; echo 'One (x)' > a.py; printf 'b\\none' > s/t/b.py; ln -s s link;"
               "printf 'one\\0' > s/binary; echo one > $'s/\\xff.txt'; mkfifo s/pipe")
    assert [(entry.path, entry.kind) for entry in held.call("ListDir").entries] \
        == [("a.py", "file"), ("link", "link"), ("s", "folder")]
    assert paths(held.call("ListDir", path="link", depth=2)) \
        == ["binary", "pipe", "t", "t/b.py", "\ufffd.txt"]
    for pattern, found in {"*.py": ["a.py"], "**/*.py": ["a.py", "s/t/b.py"], "./s/*/?.py":
                           ["s/t/b.py"], "**/t/**": ["s/t/b.py"], "none/**": []}.items():
        assert paths(held.call("Glob", pattern=pattern)) == found

    def grep(**fields):
        return [(match.path, match.line_number) for match in held.call("Grep", **fields).matches]

    assert grep(pattern="^one$") == [("s/t/b.py", 2), ("s/\ufffd.txt", 1)]
    assert grep(pattern="one", ignore_case=True, glob="*.py") == [("a.py", 1), ("s/t/b.py", 2)]
    assert grep(pattern="e (x", literal=True, path="a.py") == [("a.py", 1)]
    assert held.call("Grep", pattern="one").skipped_files == 1
    assert held.refusal("Grep", pattern="(").target == "pattern"


def test_each_cap_says_when_it_is_reached(shared):
    held = Held(shared)
    held.shell("mkdir d; (cd d; seq 5000 | xargs touch); seq 1000 > n; head -c 2M /dev/zero > big;"
               "printf '中%.0s' $(seq 200) > wide")
    for is_over in (False, True):
        for listing in (held.call("ListDir", path="d"), held.call("Glob", pattern="d/*")):
            assert (len(listing.entries), listing.truncated) == (5000, is_over)
        found = held.call("Grep", path="n", pattern=".")
        assert (len(found.matches), found.truncated) == (1000, is_over)
        held.shell("touch d/more; echo more >> n")

    assert held.call("ReadFile", path="big").truncated
    [match] = held.call("Grep", path="wide", pattern="中").matches
    assert (match.line, match.line_truncated) == ("中" * 166, True)


@pytest.mark.parametrize("method, path, number", [
    ("ReadFile", "missing", errno.ENOENT), ("ReadFile", ".", errno.EISDIR),
    ("ReadFile", "closed", errno.EACCES), ("ReadFile", "pipe", errno.ENXIO),
    ("Tail", "/dev/zero", errno.ENXIO), ("ListDir", "closed", errno.ENOTDIR),
    ("WriteFile", "/usr/new", errno.EROFS), ("ReadFile", "/proc/self/maps", errno.EXDEV),
    ("ReadFile", "/proc/self/fd/3", errno.EXDEV), ("ReadFile", "outside", errno.ENOENT),
    ("WriteFile", "outside", errno.ENOENT), ("RemoveFile", "missing", errno.ENOENT),
])
def test_errors_carry_errno_and_no_link_leads_out(held, method, path, number):
    secret = held.site.write("secret", "kept")
    held.shell(f"touch closed; chmod 0 closed; mkfifo pipe; ln -s {secret} outside")
    error = held.refusal(method, path=path)
    if held.site.isolation == "gvisor" and path in ("/usr/new", "/proc/self/fd/3"):
        number = errno.EACCES
    assert (error.code, error.error_number) == ("sandbox.file_failed", number)
    assert secret.read_text() == "kept"


def test_make_move_and_describe(held):
    made = held.call("MakeDir", path="a/b").entry
    assert (made.kind, made.mode, made.details.full_path) == ("folder", 0o755, "/sandbox/a/b")
    assert held.refusal("MakeDir", path="a/b").error_number == errno.EEXIST
    held.shell("echo text > f; ln -s c/g link; ln -s absent dangling")
    assert held.refusal("MakeDir", path="f").error_number == errno.ENOTDIR

    assert held.call("MoveFile", path="f", new_path="c/g").entry.size == 5
    assert held.refusal("MoveFile", path="f", new_path="d/g").error_number == errno.ENOENT
    assert held.refusal("StatFile", path="d").error_number == errno.ENOENT
    assert held.refusal("MoveFile", path="c/g", new_path="/tmp/g").error_number == errno.EXDEV

    links = [held.call("StatFile", path=path).details for path in ("link", "dangling")]
    assert [(link.link_target, link.target_kind) for link in links] == [
        ("/sandbox/c/g", "file"), ("absent", "")]


def test_a_write_replaces_only_the_attributes_with_its_prefix(held):
    def write(prefix, attributes):
        change = held.call("WriteFile", path="f", attribute_prefix=prefix, attributes=attributes)
        return dict(change.entry.details.attributes)

    write("user.", {"user.a.old": "1", "user.b": "2"})

    assert write("user.a.", {"user.a.new": "3"}) == {"user.a.new": "3", "user.b": "2"}
    assert held.refusal("WriteFile", path="f", attribute_prefix="trusted.").target == "attributes"


def test_a_login_names_the_home_and_the_owner_and_gains_nothing_by_privilege(held):
    held.call("Acquire", login="ann")

    details = held.call("MakeDir", path="a").entry.details

    assert (details.full_path, details.owner, details.group) == ("/home/ann/a", "ann", "ann")
    assert held.call("ReadFile", path="/etc/passwd").data.startswith(b"ann:")
    for path in ("/etc/passwd", "/home/other"):
        assert held.refusal("WriteFile", path=path, privileged=True).error_number in (
            errno.EROFS, errno.EACCES)
