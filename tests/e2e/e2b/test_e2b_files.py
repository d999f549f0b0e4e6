"""Files, signed URLs and watches, through E2B's Python SDK."""

import gzip
import json

import pytest

from e2b_rig import envd_headers
from support.product import wait_for

SDKS = ["e2b", "e2b-pinned"]
FORM = {"Content-Type": 'multipart/form-data; boundary="b"'}
PACKED = {"Content-Encoding": "gzip"}


def part(name, content=b"text"):
    return b'--b\r\nContent-Disposition: form-data; filename="%b"\r\n\r\n%b\r\n' % (name, content)


@pytest.mark.parametrize("sdk", SDKS)
def test_files_are_written_described_moved_and_removed(e2b, sdk):
    def use():
        from e2b import FileType, NotFoundException, Sandbox

        with Sandbox.create() as box:
            files = box.files
            assert files.write("a/é b.txt", "text").path == "/home/user/a/é b.txt"
            files.write_files([{"path": "a/empty", "data": ""}, {"path": "/tmp/c", "data": b"\0"}])
            assert [files.read(path) for path in ("~/a/é b.txt", "a/empty", "/tmp/c")] == [
                "text", "", "\0"]
            assert (files.make_dir("a/d"), files.make_dir("a/d")) == (True, False)

            moved = files.rename("a/é b.txt", "a/d/e")
            assert (moved.name, moved.type, moved.size, moved.permissions, moved.owner) == (
                "e", FileType.FILE, 4, "-rw-r--r--", "user")
            box.commands.run("ln -s d a/link")
            link = files.get_info("a/link")
            assert (link.type, link.symlink_target) == (FileType.DIR, "/home/user/a/d")
            assert [entry.name for entry in files.list("a", depth=2)] == ["d", "e", "empty", "link"]

            files.remove("a")
            files.remove("a")
            assert not files.exists("a")
            try:
                files.read("a")
            except NotFoundException as failure:
                return str(failure)

    assert "Cannot read 'a' in the sandbox" in e2b.run(use, sdk=sdk)


def test_a_path_that_cannot_arrive_whole_is_refused(e2b):
    def use():
        from unittest import TestCase
        from e2b import InvalidArgumentException, Sandbox

        with Sandbox.create() as box:
            for name in ('a"b', "a\nb"):
                with TestCase().assertRaisesRegex(InvalidArgumentException, "by itself"):
                    box.files.write_files([{"path": name, "data": ""}, {"path": "c", "data": ""}])
            with TestCase().assertRaisesRegex(InvalidArgumentException, "has a NUL"):
                box.files.write("a\0b", "")
            box.files.write('a"b', "")
            box.files.write_files([{"path": "5%", "data": ""}, {"path": "a%20b", "data": ""}])
            assert sorted(entry.name for entry in box.files.list("~")) == ["5%", 'a"b', "a%20b"]

    e2b.run(use)


def test_a_file_of_several_pieces_keeps_its_bytes_and_its_metadata(e2b):
    def use():
        import io
        import random

        from e2b import Sandbox

        data = random.randbytes(9000) * 500
        with Sandbox.create() as box:
            box.files.write_files([{"path": "first", "data": data}, {"path": "last", "data": "x"}])
            assert (box.files.read("first", "bytes"), box.files.read("last")) == (data, "x")
            written = box.files.write("big", io.BytesIO(data), gzip=True, metadata={"Kind": "junk"})
            assert b"".join(box.files.read("big", "stream")) == data
            assert written.metadata == box.files.get_info("big").metadata == {"kind": "junk"}
            assert box.files.write("big", "small").metadata is None

    e2b.run(use)


def test_a_signed_url_permits_one_action_on_one_path(e2b):
    def use():
        import httpx
        from e2b import Sandbox

        with Sandbox.create() as box:
            upload, download = box.upload_url("page.html"), box.download_url("page.html")
            assert httpx.post(upload, files={"file": ("other", b"<p>")}).status_code == 200
            answer = httpx.get(download)
            assert (answer.text, answer.headers["content-type"]) == (
                "<p>", "application/octet-stream")
            assert answer.headers["x-content-type-options"] == "nosniff"
            assert not box.files.exists("other")
            refused = [httpx.get(upload), httpx.post(download, content=b""),
                       httpx.get(download.replace("page", "other")),
                       httpx.get(download + "&username=root"),
                       httpx.get(box.download_url("page.html", use_signature_expiration=-10))]
        return [answer.status_code for answer in (*refused, httpx.get(download))]

    assert e2b.run(use) == [401] * 6


def test_a_polled_watcher_gives_each_event_once(e2b):
    def use():
        from e2b import NotFoundException, Sandbox

        with Sandbox.create() as box:
            box.files.make_dir("w/d")
            watcher = box.files.watch_dir("w", recursive=True)
            box.files.write("w/d/a", "new")
            box.files.write("w/d/a", "again")
            box.files.rename("w/d/a", "w/b")
            box.files.remove("w/b")
            events = []
            for _ in range(200):
                events += [f"{event.type.value} {event.name}" for event in watcher.get_new_events()]
                if "remove b" in events:
                    break
            assert watcher.get_new_events() == []
            watcher.stop()
            try:
                box.files.watch_dir("absent")
            except NotFoundException:
                return events

    events = e2b.run(use)

    assert events[0] == "create d/a"
    assert events[-4:] == ["write d/a", "rename d/a", "create b", "remove b"]


def test_a_watcher_means_nothing_in_the_owners_other_sandbox(e2b):
    def call(made, name, body):
        status, _, answer = e2b.send("POST", f"/filesystem.Filesystem/{name}", body,
                                     envd_headers(made))
        return status, json.loads(answer)

    made, other = e2b.create(), e2b.create()
    _, watcher = call(made, "CreateWatcher", {"path": "."})

    assert call(other, "GetWatcherEvents", watcher)[0] == 404
    assert call(other, "RemoveWatcher", watcher)[0] == 404
    assert call(made, "GetWatcherEvents", watcher) == (200, {"events": []})
    assert call(made, "RemoveWatcher", watcher) == (200, {})
    assert call(made, "GetWatcherEvents", watcher)[0] == 404


def test_one_watcher_too_many_ends_the_oldest(e2b):
    def use():
        from e2b import NotFoundException, Sandbox

        with Sandbox.create() as box:
            oldest, second, *_ = [box.files.watch_dir(".") for _ in range(65)]
            assert second.get_new_events() == []
            try:
                oldest.get_new_events()
            except NotFoundException as failure:
                return str(failure)

    assert "was not found" in e2b.run(use)


def test_files_and_watches_work_with_asyncio(e2b):
    async def use():
        import asyncio

        from e2b import AsyncSandbox

        async with await AsyncSandbox.create() as box:
            events = asyncio.Queue()
            watcher = await box.files.watch_dir(".", events.put_nowait, include_entry=True)
            await box.files.write("note", "text")
            event = await asyncio.wait_for(events.get(), 30)
            await watcher.stop()
            return [event.type.value, event.entry.path, await box.files.read("note")]

    assert e2b.run(use) == ["create", "/home/user/note", "text"]


def test_bad_uploads_are_refused_in_words(e2b):
    made = e2b.create()

    for query, headers, body, words in [
        ("", {}, b"text", "'path' is missing"),
        ("path=/tmp", {}, b"text", "Is a directory"),
        ("path=a", PACKED, b"text", "not valid gzip"),
        ("path=a", PACKED, gzip.compress(b"text")[:-1], "not valid gzip"),
        ("path=a", {"Content-Encoding": "br"}, b"", "Content-Encoding"),
        ("path=a", {"X-Metadata-K": "v" * 5000}, b"", "over its limit"),
        ("", {"Content-Type": "multipart/form-data"}, b"", "no valid boundary"),
        ("", FORM, b"", "head does not end"),
        ("", FORM, part(b"a" * 20000), "head does not end"),
        ("", FORM, part(b"\xff") + b"--b--", "no file name in UTF-8"),
        ("", FORM, part(b"") + b"--b--", "'path' is missing"),
        ("", FORM, part(b"a"), "ends inside a file"),
        ("path=a", FORM, part(b"a") * 2 + b"--b--", "more than one file"),
    ]:
        status, _, answer = e2b.send("POST", f"/files?{query}", body,
                                     {**envd_headers(made), **headers})
        assert status == 400 and words in json.loads(answer)["message"], answer


def test_a_form_may_be_in_several_members_of_gzip(e2b):
    made = e2b.create()
    body = gzip.compress(part(rb'say \"a;b\"', b"\r\n--a")) + gzip.compress(b"--b--\r\n")

    _, _, answer = e2b.send("POST", "/files", body, {**envd_headers(made), **FORM, **PACKED})

    assert [entry["name"] for entry in json.loads(answer)] == ['say "a;b"']
    assert e2b.send("GET", "/files?path=say+%22a%3Bb%22", None, envd_headers(made))[2] == b"\r\n--a"


def test_an_upload_that_is_under_way_does_not_undo_a_pause(e2b):
    made = e2b.create()
    path, headers = f"/sandboxes/{made['sandboxID']}", envd_headers(made)

    def body():
        yield bytes(5_000_000)
        wait_for(lambda: e2b.send("GET", "/files?path=large", None, headers)[0] == 200)
        assert e2b.control("POST", f"{path}/pause")[0] == 204
        yield b"the rest"

    assert e2b.send("POST", "/files?path=large", body(), headers)[0] == 502
    assert e2b.control("GET", path)[1]["state"] == "paused"
    assert e2b.control("DELETE", path)[0] == 204
