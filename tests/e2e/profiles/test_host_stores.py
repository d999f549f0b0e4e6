"""The stores of confirmations and approved programs."""

import json

import pytest

STORES = {"executables.json": ["executable", "approve", "second", "--path", "/bin/cat"],
          "confirmations.json": ["policy", "confirm", "--profile", "second"]}


@pytest.fixture
def filled(site):
    site.write("project/repo/file", "")
    site.define("{workspaces: [repo], executables: ['true'], local_locks: true}\n" + "".join(
        f"  {name}: {{workspaces: [repo], local_locks: true}}\n"
        for name in ["second", *(f"p{n}" for n in range(12))]))
    site.output("executable", "approve", "true", "--path", "/bin/true")
    site.output("policy", "confirm", "--profile", "default")
    return site


def records(site, name):
    return json.loads((site.state / "host" / name).read_text())["records"]


@pytest.mark.parametrize("name", STORES)
@pytest.mark.parametrize("moment, count", [
    ("write:when=1", 1), ("fsync:when=1", 1), ("rename,renameat,renameat2:when=1", 1),
    ("fsync:when=2", 2)])
def test_a_writer_that_is_killed_leaves_the_old_or_the_new(filled, name, moment, count):
    filled.prefix = ["strace", "-o", "/dev/null", "-e", f"inject={moment}:signal=KILL"]
    assert filled.command(*STORES[name]).returncode != 0
    filled.prefix = []
    assert len(records(filled, name)) == count
    filled.output("run", "true")
    filled.output(*STORES[name])
    assert len(records(filled, name)) == 2
    assert sorted(path.name for path in (filled.state / "host").iterdir()) == sorted(STORES)


def test_writers_at_once_lose_nothing(filled):
    writers = [filled.start(*command) for number in range(12) for command in (
        ["executable", "approve", f"p{number}", "--path", "/bin/cat"],
        ["policy", "confirm", "--profile", f"p{number}"])]
    assert [writer.wait() for writer in writers] == [0] * 24
    assert [len(records(filled, name)) for name in STORES] == [13, 13]


@pytest.mark.parametrize("name", STORES)
@pytest.mark.parametrize("damage, words", [
    (lambda store: store["records"][1].update(sha256="x") if "sha256" in store["records"][1]
     else store["records"][1].update(fingerprint="x"), "records[1] ('second') has no SHA-256"),
    (lambda store: store["records"].append(store["records"][0]), "records[2]"),
    (lambda store: store["records"][1].update(extra=1), "records[1].extra"),
    (lambda store: store.update(version=2), "not a version"),
], ids=["hash", "repeat", "unknown-key", "newer"])
def test_one_bad_record_makes_a_store_unusable_and_is_named(filled, name, damage, words):
    filled.output(*STORES[name])
    path = filled.state / "host" / name
    store = json.loads(path.read_text())
    damage(store)
    path.write_text(json.dumps(store))
    error = filled.result("true")["error"]
    assert (error["code"], error["target"]) == ("store.unusable", name)
    assert words in error["message"]
    assert filled.command(*STORES[name]).returncode == 125
    assert json.loads(path.read_text()) == store


@pytest.mark.parametrize("name", STORES)
def test_a_store_is_private(filled, name):
    path = filled.state / "host" / name
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    path.chmod(0o666)
    assert "not private" in filled.result("true")["error"]["message"]
