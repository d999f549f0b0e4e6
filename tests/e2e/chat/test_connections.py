"""The outbound connections, and the vendors' own SDKs as judges of their stand-ins."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest

from chat_rig import KINDS, Chat, only
from standins.proxy import Proxy
from standins.vendor import SECRET, Message
from support.product import IS_SANITIZED, PROJECT, wait_for


@pytest.mark.skipif(IS_SANITIZED, reason="the SDKs add nothing for a sanitizer to see")
def test_the_official_sdk_receives_and_acknowledges_the_stand_ins_events(site, vendor):
    packages = PROJECT / "build-tools/chat"
    if not packages.is_dir():
        pytest.skip("the vendors' SDKs are not installed; tests/run gets them from PyPI")
    client = site.spawn([PROJECT / "build-tools/python/bin/python",
                         Path(__file__).with_name("official_client.py"), vendor.name, vendor.url,
                         SECRET], env={"PYTHONPATH": str(packages)}, stderr=None)

    def heard(user, event):
        vendor.deliver(event)
        return next(text for sender, text in map(json.loads, client.stdout) if sender == user)

    long_code = f"print('{'é' * 2000}')"
    assert heard("member", vendor.event("member", long_code)).endswith(long_code)
    vendor.ask_to_reconnect()
    wait_for(lambda: vendor.gateway.opened_count == 2)
    press = vendor.press_event("lead", Message("C1", ""), "approve j_1")
    assert heard("lead", press).strip() == "approve j_1"
    if vendor.name == "feishu":
        wait_for(lambda: vendor.ping_count)
    if vendor.name == "dingtalk":
        assert vendor.exchange("SYSTEM", "ping", {"opaque": "o"})["data"] == {"opaque": "o"}
        assert len(vendor.having("heard")) == 2


def test_the_connection_is_kept_up(idle_chat, vendor):
    def is_answered():
        count = len(vendor.messages)
        vendor.say("member", "help")
        return vendor.await_message("Send code", count + 1)

    assert is_answered()
    vendor.gateway.ping()
    if vendor.name == "feishu":
        wait_for(lambda: vendor.ping_count >= 2)
    if vendor.name == "dingtalk":
        assert vendor.exchange("SYSTEM", "ping", {"opaque": "o"})["data"] == {"opaque": "o"}

    vendor.ask_to_reconnect()
    wait_for(lambda: vendor.gateway.opened_count == 2)
    assert is_answered()
    wait_for(lambda: len(vendor.gateway.sockets) == 1)

    vendor.gateway.send(["not a frame", b"\xff"])
    assert is_answered() and vendor.gateway.opened_count == 2
    vendor.gateway.send([b"x" * (2 ** 20 + 1)])
    idle_chat.bridge.await_log("over 1 MiB")
    wait_for(lambda: vendor.gateway.opened_count == 3)

    vendor.is_down = True
    vendor.gateway.cut()
    idle_chat.bridge.await_log("Cannot reach")
    vendor.is_down = False
    assert is_answered()
    assert "ticket" not in idle_chat.bridge.log


@only("slack")
def test_a_silent_server_is_left(idle_chat, vendor, request):
    if not request.config.getoption("full"):
        pytest.skip("it waits for 30 s; use --full")
    vendor.gateway.loop.call_soon_threadsafe(vendor.gateway.sockets[0].transport.pause_reading)
    idle_chat.bridge.await_log("the server is silent")
    wait_for(lambda: vendor.gateway.opened_count == 2)


@pytest.mark.parametrize("name", KINDS)
def test_it_all_goes_over_tls_through_a_proxy(site, name):
    certificate, key = site.home / "vendor.pem", site.home / "vendor.key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=vendor", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    vendor = KINDS[name](tls=tls)
    site.cleanup.callback(vendor.close)
    proxy = site.cleanup.enter_context(Proxy({vendor.server.server_port, vendor.gateway.port}))
    chat = Chat(site, vendor, slots=1, proxy=proxy.url, ca_file=str(certificate))

    vendor.say("member", f"bash echo $((6 * 7)) # {'long ' * 8000}")
    vendor.await_message("42")
    assert proxy.reached == proxy.ports and not vendor.breaches

    vendor.gateway.url = vendor.gateway.url.replace("wss:", "ws:")
    vendor.gateway.cut()
    chat.bridge.await_log("without TLS")
    site.write(site.config, site.config.read_text().replace(f', "ca_file": "{certificate}"', ""))
    distrust = site.command("chat", "check", token=chat.token)
    assert distrust.returncode == 1 and "certificate" in distrust.out


def test_check_says_what_is_missing(site, vendor):
    chat = Chat(site, vendor, slots=0, starts_bridge=False)
    assert site.output("chat", "check", token=chat.token).splitlines() == [
        "broker: token: ok",
        *(f"{vendor.name}: {each}: ok" for each in ("credentials", "permissions", "connection"))]
    assert not vendor.messages and vendor.gateway.opened_count == 0

    vendor.lacking = {"slack": {"users:read", "connections:write"}, "feishu": {"im:resource"},
                      "dingtalk": {"qyapi_robot_sendmsg"}}[vendor.name]
    done = site.command("chat", "check", token=chat.token)
    assert done.returncode == 1 and all(name in done.out for name in vendor.lacking)

    site.write(site.config.with_name("secret"), "wrong")
    done = site.command("chat", "check", token=site.token("agent"))
    broker, credentials = done.out.splitlines()
    assert done.returncode == 1 and "principals:delegate" in broker and "invalid" in credentials
