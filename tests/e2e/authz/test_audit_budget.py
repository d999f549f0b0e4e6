"""No caller can push another's records out of the audit record, and a Run's reaches the disk."""

import pytest

from support.product import ROLES, wait_for
from support.raw_peer import RawPeer
from support.wire import envelope, request_of

FLOOD = 6000


def count_of(site, principal, user=""):
    rows = site.query(f"SELECT count(*) AS n FROM audit WHERE principal = '{principal}'"
                      f" AND \"user\" LIKE '{user}%'")
    return int(rows[0]["n"])


def flood(site, token, user_of):
    peer = RawPeer.dial(site)
    for number in range(FLOOD):
        person = {"on_behalf_of": {"user": user_of(number)}} if user_of else {}
        peer.send(number, envelope("Jobs/Run", request_of(
            "Jobs/Run", shell=f"echo {number}", profile="none", **person), token))
    for _ in range(FLOOD):
        peer.receive()


@pytest.mark.both_stores
@pytest.mark.parametrize("user_of", [None, "user-{}".format], ids=["itself", "invented-users"])
def test_a_flood_of_denials_evicts_only_its_own_records(site, user_of):
    site.serve(ROLES + "bounds: {kept_audit: 64K}")
    modest = site.caller(site.token("agent", "modest"))
    for number in range(30):
        modest.call("Jobs/Run", shell=f"echo {number}")
    flood(site, site.token("guest"), user_of)
    wait_for(lambda: 0 < count_of(site, "guest") < 600)
    assert count_of(site, "modest") == 30
    assert len(site.listing("audit", "--principal", "modest", "--limit", "100")) == 30


def test_one_user_of_a_service_evicts_no_other(site):
    site.serve(ROLES + "bounds: {kept_audit: 64K}")
    token = site.token("guest", "bridge")
    for number in range(30):
        site.caller(token).refusal("Jobs/Run", shell=f"echo {number}",
                                   on_behalf_of={"user": "calm"})
    flood(site, token, lambda _: "noisy")
    wait_for(lambda: 0 < count_of(site, "bridge", "noisy") < 600)
    assert count_of(site, "bridge", "calm") == 30


def test_a_runs_record_is_flushed_with_no_later_call(site):
    trace = site.home / "trace"
    site.prefix = ["strace", "-f", "-y", "-qq", "--seccomp-bpf", "-e", "trace=fsync,fdatasync",
                   "-D", "-o", trace]
    site.environment["ASAN_OPTIONS"] += ":detect_leaks=0"
    site.serve(ROLES, slots=0)
    site.prefix = []
    site.worker()
    caller = site.caller()
    caller.call("Jobs/Run", shell="true")

    def count_flushes():
        return trace.read_text().count("sandgate.db-wal>")

    for _ in range(3):
        before = count_flushes()
        caller.call("Jobs/Run", shell="true")
        wait_for(lambda: count_flushes() > before)
