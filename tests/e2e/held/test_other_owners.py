"""An operator lists, stops and releases the sandboxes of others."""

import pytest

from support.held import Held, folders_of
from support.product import ROLES, wait_for

CONFIG = ROLES + """\
    viewer: {routes: {allow: ["sandboxes:read_any"]}}
    operator: {routes: {allow: ["sandboxes:read_any", "sandboxes:control_any"]}}
    job_operator: {sandbox: {allow: true}, routes: {allow: ["jobs:read_any", "jobs:control_any"]}}
    service: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"},
              routes: {allow: "*"}}
  default_role: service
"""


def states(site, **options):
    return {item["owner"]: item["state"]
            for item in site.listing("sandbox", "list", "--all", **options)}


@pytest.mark.both_stores
def test_an_operator_frees_what_a_revoked_caller_left(site):
    site.serve(CONFIG)
    operator = site.token("operator")
    for name in "gone", "stays":
        site.shell("true", "--sandbox=work", token=site.token("agent", name))
    site.output("token", "revoke", "gone")
    assert states(site, token=operator) == {"gone": "stopped", "stays": "running"}
    assert site.output("sandbox", "list", "--all").splitlines()[1].split()[-1] == "gone"
    assert site.listing("sandbox", "list") == []

    site.output("sandbox", "release", "work", "--owner=gone", token=operator)
    site.output("sandbox", "stop", "work", "--owner=stays", token=operator)
    assert states(site, token=operator) == {"stays": "stopped"}
    wait_for(lambda: len(folders_of(site)) == 1)
    assert "'gone' has no sandbox 'work'" in site.command(
        "sandbox", "release", "work", "--owner=gone", token=operator).err

    wait_for(lambda: {"List --all", "Release --owner gone work", "Stop --owner stays work"} <= {
        record["summary"] for record in site.listing("audit", "--principal=operator")})


def test_each_needs_its_own_route(site):
    site.serve(CONFIG)
    victim = Held(site, site.token("agent", "victim"), "work")
    victim.call("Acquire")

    for role in "agent", "guest", "job_operator", "viewer":
        caller = Held(site, site.token(role), "work")
        for method in "Stop", "Release":
            for owner in "victim", "nobody":
                error = caller.refusal(method, owner=owner)
                assert (error.code, error.target) == ("authz.denied", "sandboxes:control_any")
        if role != "viewer":
            error = caller.caller.refusal("Sandboxes/List", all_owners=True)
            assert (error.code, error.target) == ("authz.denied", "sandboxes:read_any")
    assert victim.state == "running"
    assert victim.call("Stop", owner="victim").state == "stopped"
    assert victim.refusal("Checkpoint", owner="victim").target == "owner"
    assert "The owner is empty" in site.command("sandbox", "release", "work", "--owner=").err


def test_a_services_users_do_not_get_its_routes_but_can_be_named(site):
    site.serve(CONFIG)
    service = Held(site, site.token("service"), "work")
    service.call("Acquire", on_behalf_of={"user": "ann"})
    error = service.refusal("Release", owner="service/ann", on_behalf_of={"user": "bob"})
    assert error.code == "authz.denied"
    assert service.call("Release", owner="service/ann").state == "released"
