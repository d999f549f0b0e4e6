"""A broker, a bridge and one vendor's stand-in."""

import json

import pytest

from standins.dingtalk import Dingtalk
from standins.feishu import Feishu
from standins.slack import Slack
from standins.vendor import SECRET
from support.product import ROLES, Daemon, free_port, wait_for

KINDS = {"slack": Slack, "feishu": Feishu, "dingtalk": Dingtalk}
WEBHOOKS = ["slack-webhook", "feishu-webhook"]

POLICY = (
    ROLES
    + """\
    lead:
      {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"},
       routes: {allow: ["approvals:decide", "principals:delegate"]}}
    coder: {sandbox: {allow: true}, tools: {allow: [code]}, profiles: {allow: "*"}}
  bindings:
    - {attributes: {guest: "true"}, role: guest}
    - {user: member, role: agent}
    - {user: coder, role: coder}
    - {user: lead, role: lead}
    - {user: other-lead, role: lead}
    - {channel: open, role: agent}
profiles:
  careful: {safety: {require_approval: true}}
"""
)


def only(*names):
    """Run a test with these vendors. Each is connected, unless its name ends in "-webhook"."""
    return pytest.mark.parametrize("vendor", names, indirect=True)


class Chat:
    def __init__(self, site, vendor, slots, policy=POLICY, starts_bridge=True, **more):
        self.site, self.vendor = site, vendor
        vendor.bridge_port = free_port()
        settings = {
            "listen": f"127.0.0.1:{vendor.bridge_port}",
            vendor.name: vendor.settings(),
            "channel_locales": {"tokyo": "ja", "beijing": "zh-CN"},
            **more,
        }
        # This is how PowerShell saves it.
        site.write(site.config.with_name("secret"), f"{SECRET}\r\n".encode("utf-16"))
        self.broker = site.serve(policy + f"chat: {json.dumps(settings)}", slots)
        self.token = site.token("lead", "bridge")
        if starts_bridge:
            self.start_bridge()

    def start_bridge(self):
        self.bridge = Daemon(self.site, ["chat"], self.token)
        self.bridge.await_log("Signed in" if self.vendor.has_webhook else "Ready for chat")
        wait_for(lambda: self.vendor.has_webhook or self.vendor.gateway.sockets)

    def job_count(self):
        return len(self.site.listing("jobs", "--all-owners"))

    def await_rest(self):
        """Wait until every message that was accepted has had its final reply."""
        wait_for(lambda: not self.site.query("SELECT key FROM inbox WHERE is_open = 1"))
