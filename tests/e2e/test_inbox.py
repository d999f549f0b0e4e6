"""The Inbox service, where the chat bridge keeps the messages that it has accepted."""

import time

import pytest

from support import postgres
from support.product import ROLES, wait_for

pytestmark = pytest.mark.both_stores

POLICY = ROLES + '    bridge: {routes: {allow: ["principals:delegate"]}}\n'
DAY_MS = 86_400_000


class Holder:
    def __init__(self, site, token, name, place=None, queue="q"):
        self.caller = site.caller(token)
        self.holder = {"queue": queue, "id": name, "place": place or name}

    def add(self, key, record=b"r"):
        answer = self.caller.call("Inbox/Add", holder=self.holder,
                                  entry={"key": key, "record": record})
        return answer.entry.record if answer.HasField("entry") else None

    def update(self, key, record=b"", finish=False):
        self.caller.call("Inbox/Update", holder=self.holder, entry={"key": key, "record": record},
                         finish=finish)

    def refusal(self, method, key, record=b"", **fields):
        return self.caller.refusal(f"Inbox/{method}", holder=self.holder,
                                   entry={"key": key, "record": record}, **fields).code

    def claim(self, *known):
        page = self.caller.call("Inbox/Claim", holder=self.holder, known_keys=known)
        return [(entry.key, entry.record) for entry in page.entries] + ["more"] * page.truncated


def change(site, sql):
    return postgres.execute(site.store_url, sql) if site.store_url else site.query(sql)


def test_an_entry_has_one_holder_outlasts_the_broker_and_is_added_once(site):
    broker = site.serve(POLICY, slots=0)
    token, other = site.token("bridge"), site.token("bridge", "other")
    first = Holder(site, token, "first", "here")
    assert [first.add("b", b"1"), first.add("b", b"2"), first.add("a", b"")] == [b"1", b"1", b""]
    first.update("b", b"3")
    assert first.claim("a", "a") == [("b", b"3")]
    broker.kill()
    site.serve(slots=0)

    # Another principal, another queue and another place each leave the entries alone.
    for stranger in (Holder(site, other, "first", "here"),
                     Holder(site, token, "first", "here", "other"), Holder(site, token, "far")):
        assert (stranger.claim(), stranger.refusal("Update", "b")) == ([], "inbox.not_held")
    assert Holder(site, token, "far").add("b") is None

    second = Holder(site, token, "second", "here")
    assert second.claim() == [("b", b"3"), ("a", b"")]
    assert Holder(site, token, "first", "here").refusal("Update", "b") == "inbox.not_held"
    for _ in range(2):
        second.update("b", b"kept", finish=True)
    assert (second.add("b"), second.refusal("Update", "b")) == (None, "inbox.not_held")
    assert second.claim() == [("a", b"")]
    assert site.query("SELECT record FROM inbox WHERE key = 'b'") == [{"record": None}]


def test_callers_without_the_route_store_nothing_and_bounds_hold(site):
    site.serve(POLICY + "bounds: {result_retention: 1s}", slots=0)
    holder = Holder(site, site.token("bridge"), "h")
    assert Holder(site, site.token("agent"), "h").refusal("Add", "k") == "authz.denied"
    assert holder.refusal("Add", "k", on_behalf_of={"user": "u"}) == "authz.denied"
    assert holder.refusal("Add", "") == "request.invalid"
    assert holder.refusal("Add", "k" * 257) == "request.too_large"
    assert holder.refusal("Add", "k", bytes(128 * 1024 + 1)) == "request.too_large"
    assert holder.caller.refusal("Inbox/Claim").target == "holder"
    assert site.query("SELECT key FROM inbox") == []

    keys = [f"large{number}" for number in range(8)]
    for key in keys:
        holder.add(key, bytes(128 * 1024))
    assert holder.claim()[6:] == ["more"] and len(holder.claim(*keys[:6])) == 2

    now = int(time.time() * 1000)
    change(site, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4088)"
           " INSERT INTO inbox (owner, queue, key, holder, place, added_ms, lease_ends_ms, is_open)"
           f" SELECT 'bridge', 'other', 'k' || i, 'x', 'x', {now}, {now}, 1 FROM n")
    assert holder.refusal("Add", "over") == "inbox.full"
    for key in keys[:2]:
        holder.update(key, finish=True)
    assert holder.add("over") == b"r"

    for key, days in (("large0", 1), ("large1", 3), ("large2", 3), ("large3", 8)):
        change(site, f"UPDATE inbox SET added_ms = {now - days * DAY_MS} WHERE key = '{key}'")
    aged = "SELECT key FROM inbox WHERE key LIKE 'large%' AND key < 'large4'"
    wait_for(lambda: {row["key"] for row in site.query(aged)} == {"large0", "large2"})
