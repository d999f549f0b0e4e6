"""A write that its caller has given up on does not happen later."""

from support.listeners import verdict_of
from support.held import Held
from support.mcp import Session
from support.product import ROLES, wait_for

POLICY = ROLES + "profiles: {default: {safety: {require_approval: true}}}\n"


def await_approval(site):
    return wait_for(lambda: site.listing("approval", "list"))[0]["job_id"]


def test_a_cancelled_write_is_withdrawn(site):
    site.serve(POLICY)
    session = Session(site, token=site.token("agent"))
    request_id = session.begin("write_file", path="f", content="x")
    job_id = await_approval(site)
    session.cancel(request_id)
    assert verdict_of(site.caller(), job_id) == "cancelled"


def test_a_write_whose_caller_went_with_the_broker_is_not_carried_out(site):
    broker = site.serve(POLICY + "bounds: {reconnect: 4s}")
    token = site.token("agent")
    held = Held(site, token)
    held.call("Acquire")
    held.caller.send("Sandboxes/WriteFile", sandbox=held.key, path="f", content="x",
                     idempotency_key="once")
    job_id = await_approval(site)
    broker.kill()
    held.caller.close()

    site.serve()
    site.command("approval", "grant", job_id)
    assert verdict_of(site.caller(), job_id) == "cancelled"
    assert not Held(site, token, held.key).call("ListDir").entries


def test_a_write_whose_caller_comes_back_is_carried_out(site):
    broker = site.serve(POLICY)
    session = Session(site, token=site.token("agent"))
    session.begin("write_file", path="f", content="x")
    job_id = await_approval(site)
    broker.kill()
    site.serve()
    site.output("approval", "grant", job_id)
    assert not session.read()["result"]["isError"]
    assert session.call("read_file", path="f") == "x"
    assert session.close() == (0, [])
