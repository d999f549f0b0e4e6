"""With two brokers, a call that the gate refuses writes nothing but its audit record."""

import subprocess

import pytest

from support.held import Held
from support.postgres import execute
from support.product import BUILD, wait_for
from support.wire import schema

CALLS = [name for line in subprocess.check_output([BUILD / "tests/catalogues", "calls"],
                                                  text=True).splitlines()
         if not (name := line.split()[0]).startswith(("Authz/", "Workers/"))]
TABLES = ["claims", "hops", "jobs", "sandboxes", "uploads", "chunks"]
LIMITED = """\
    nothing: {}
    reader: {sandbox: {allow: true}, tools: {allow: [read_file]}, profiles: {allow: "*"}}
    elsewhere: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: [careful]}}
"""


@pytest.fixture
def two(cluster):
    """Only the second has a worker, so the first would pass every sandbox's calls on."""
    cluster.config = cluster.config.replace("    limited:", LIMITED + "    limited:")
    front, back = cluster.broker(), cluster.broker(slots=2)
    wait_for(lambda: front.status()["workers"])
    return front, back


def note_inserts(site):
    """A row that is written and removed again would go unseen, so each insert is noted."""
    triggers = [f"CREATE TRIGGER note AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION note();"
                for table in TABLES]
    execute(site.store_url,
            "CREATE TABLE seen (name text); CREATE FUNCTION note() RETURNS trigger AS"
            " 'BEGIN INSERT INTO seen VALUES (TG_TABLE_NAME); RETURN NEW; END' LANGUAGE plpgsql;"
            + "".join(triggers))


def fields_for(method, key):
    tempting = {"argv": ["true"], "sandbox": key, "path": "f", "pattern": "p", "old_text": "o",
                "port": 80, "new_sandbox": "n", "content": "x" * 100_000, "job_id": "j_x"}
    known = schema().methods[method].input_type.fields_by_name
    return {name: value for name, value in tempting.items() if name in known}


def test_every_call_of_a_caller_with_no_rights(two):
    token = two[0].token("nothing")
    note_inserts(two[0])
    for site in two:
        for listener in ("nng", "http"):
            caller = site.enter(listener, token)
            for method in CALLS:
                assert caller.refusal(method, **fields_for(method, "k")).category == "denied"
    assert two[0].query("SELECT name FROM seen") == []


def test_a_missing_tool_or_profile_is_refused_at_the_first_broker(two):
    front, back = two
    reader = Held(front, front.token("reader"))
    reader.call("Acquire")
    stranger = Held(front, front.token("elsewhere"))
    note_inserts(front)
    assert reader.refusal("WriteFile", path="f", content="x" * 100_000).target == "write_file"
    assert stranger.refusal("Acquire").target == "default"
    assert front.query("SELECT name FROM seen") == []

    # The first broker judges a call by the profile that its sandbox has at the second.
    stranger.call("Acquire", profile="careful")
    assert not stranger.call("ListDir").entries
    assert front.query("SELECT name FROM seen WHERE name = 'hops'")
