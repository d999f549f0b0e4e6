"""A process that a job left behind ends when the right under which it was started does."""

import contextlib
from pathlib import Path

import pytest

from support.held import Held
from support.product import ROLES, descendants, is_alive, wait_for

LEAVE = "setsid sleep 999 < /dev/null > log 2>&1 &"
AGENT_TOOLS = 'tools: {allow: "*"}'


def leave_process(held, daemon, **fields):
    """Returns its id on the host. Under gVisor it has none, so its kernel's stands for it."""
    name = b"runsc-sandbox" if held.site.isolation == "gvisor" else b"sleep\0"

    def sleepers():
        for pid in descendants(daemon.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(name):
                    return pid
        return None

    held.shell(LEAVE, **fields)
    return wait_for(sleepers)


def reload(site, config):
    site.write(site.config, config)
    site.output("reload")


@pytest.mark.parametrize("tools", ["{allow: []}", "{allow: [read_file, list_dir]}",
                                   '{allow: "*", deny: [shell]}'])
def test_it_ends_when_its_role_loses_the_tool(account_site, tools):
    broker = account_site.serve(ROLES)
    held = Held(account_site, account_site.token("agent"))
    sleeper = leave_process(held, broker)
    held.call("ListDir")

    reload(account_site, ROLES.replace(AGENT_TOOLS, f"tools: {tools}"))
    assert held.state == "stopped"
    wait_for(lambda: not is_alive(sleeper))
    wait_for(lambda: any(record["method"] == "review"
                         for record in account_site.listing("audit", "--outcome=denied")))


def test_it_runs_on_when_another_right_goes(site):
    broker = site.serve(ROLES)
    held = Held(site, site.token("agent"))
    sleeper = leave_process(held, broker, files=[{"path": "f"}])
    reload(site, ROLES.replace(AGENT_TOOLS, "tools: {allow: [shell]}"))
    assert held.state == "running" and held.shell("true") == "" and is_alive(sleeper)


def test_the_token_that_counts_is_the_one_that_left_it(site):
    broker = site.serve(ROLES)
    tidy, careless, latest = (Held(site, site.token("agent"), "k") for _ in range(3))
    ids = sorted(token["token_id"] for token in site.listing("token", "list"))
    tidy.shell("true")
    sleeper = leave_process(careless, broker)
    latest.shell("true")

    site.output("token", "revoke", ids[0])
    assert latest.state == "running"
    site.output("token", "revoke", ids[1])
    assert latest.state == "stopped"
    wait_for(lambda: not is_alive(sleeper))


def test_the_binding_that_counts_is_the_one_that_left_it(site):
    config = ROLES.replace("agent: {", 'agent: {routes: {allow: "*"}, ') \
        + "  bindings: [{channel: lab, role: agent}, {channel: hall, role: agent}]\n"
    broker = site.serve(config)
    held = Held(site, site.token("agent"))
    in_hall = {"on_behalf_of": {"user": "ann", "channel": "hall"}}
    sleeper = leave_process(held, broker, on_behalf_of={"user": "ann", "channel": "lab"})
    held.shell("true", **in_hall)

    reload(site, config.replace("lab, role: agent", "lab, role: guest"))
    assert held.caller.call("Sandboxes/List", **in_hall).sandboxes[0].state == "stopped"
    wait_for(lambda: not is_alive(sleeper))


@pytest.mark.both_stores
def test_it_ends_when_the_right_went_while_the_broker_was_down(site):
    broker = site.serve(ROLES, slots=0)
    worker = site.worker()
    wait_for(lambda: site.status()["workers"])
    sleeper = leave_process(Held(site, site.token("agent")), worker)
    broker.kill()

    site.serve(ROLES.replace(AGENT_TOOLS, "tools: {allow: []}"), slots=0)
    wait_for(lambda: not is_alive(sleeper))
