import json

import pytest

from support.product import ROLES, Daemon, free_port
from vendors import SECRET, Dingtalk, Feishu, Slack

POLICY = (
    ROLES
    + """\
    lead:
      {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"},
       routes: {allow: ["approvals:decide", "principals:delegate"]}}
  bindings:
    - {attributes: {guest: "true"}, role: guest}
    - {user: member, role: agent}
    - {user: lead, role: lead}
    - {user: other-lead, role: lead}
    - {channel: open, role: agent}
profiles:
  careful: {safety: {require_approval: true}}
"""
)


class Chat:
    """A broker, a bridge and one vendor."""

    def __init__(self, site, vendor, slots):
        self.site, self.vendor = site, vendor
        vendor.bridge_port = free_port()
        settings = {
            "listen": f"127.0.0.1:{vendor.bridge_port}",
            vendor.name: vendor.settings(),
            "channel_locales": {"tokyo": "ja", "beijing": "zh-CN"},
        }
        # This is how PowerShell saves it.
        site.write(site.config.with_name("secret"), f"{SECRET}\r\n".encode("utf-16"))
        self.broker = site.serve(POLICY + f"chat: {json.dumps(settings)}", slots)
        self.token = site.token("lead", "bridge")
        self.start_bridge()

    def start_bridge(self):
        self.bridge = Daemon(self.site, ["chat"], self.token)
        self.bridge.await_log("Ready")

    def job_count(self):
        return len(self.site.listing("jobs", "--all-owners"))


@pytest.fixture(params=[Slack, Feishu, Dingtalk], ids=lambda kind: kind.name)
def vendor(request):
    made = request.param()
    yield made
    made.close()
    assert not made.breaches


@pytest.fixture
def chat(site, vendor):
    return Chat(site, vendor, slots=2)


@pytest.fixture
def idle_chat(site, vendor):
    """The same with no worker."""
    return Chat(site, vendor, slots=0)
