"""TLS, and the settings of the listeners."""

import json
import socket
import ssl

import pytest

from support.listeners import LISTENERS, make_certificate
from support.product import ROLES, free_port


def test_the_command_and_a_worker_dial_over_tls(fresh):
    fresh.open(ROLES, slots=0, has_tls=True)
    dial = ["--broker", fresh.place("nng"), "--ca-file", fresh.ca_file]
    token = fresh.output("token", "create", "--name=w", "--worker=default").strip()
    fresh.worker(*dial, token=token)
    assert fresh.shell("echo hi", *dial, token=fresh.token("agent")) == "hi\n"


@pytest.mark.parametrize("command", [["whoami"], ["worker"]])
@pytest.mark.parametrize("mistake", ["no authority", "another authority", "another name"])
def test_a_certificate_that_is_not_trusted_is_explained(secure, command, mistake):
    url = secure.place("nng")
    arguments = {
        "no authority": [url],
        "another authority": [url, "--ca-file", make_certificate(secure, "other")],
        "another name": [url.replace("localhost", "127.0.0.1"), "--ca-file", secure.ca_file],
    }[mistake]
    done = secure.command(*command, "--broker", *arguments, token=secure.agent)
    assert done.returncode == 125 and "[broker.untrusted]" in done.err


@pytest.mark.parametrize("listener", LISTENERS)
def test_a_listener_outlives_peers_that_break_off_the_handshake(secure, listener):
    trust = ssl.create_default_context(cafile=secure.ca_file)
    for opening in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\x02", "handshake", "goodbye"):
        with socket.create_connection(("127.0.0.1", secure.ports[listener])) as peer:
            if isinstance(opening, bytes):
                peer.sendall(opening)
                continue
            with trust.wrap_socket(peer, server_hostname="localhost") as wrapped:
                wrapped.setblocking(False)
                try:
                    if opening == "goodbye":
                        wrapped.unwrap()
                except ssl.SSLError:
                    pass
    assert secure.enter(listener, secure.agent).call("Authz/WhoAmI").role == "agent"


def test_a_job_cannot_be_given_the_key(fresh):
    make_certificate(fresh)
    key = fresh.write("keys/server.key", (fresh.config.parent / "server.key").read_bytes())
    fresh.serve(ROLES + f"tls: {{cert: server.pem, key: {key}}}\n"
                + f"profiles: {{p: {{mounts: [{{path: {key.parent}, access: read_only}}]}}}}")
    fresh.command("policy", "confirm")
    result = fresh.result("--profile", "p", "--", "cat", key)
    assert "PRIVATE" not in result["stdout"]
    assert result["error"]["code"] == "sandbox.root_protected"


@pytest.mark.parametrize("settings, words", [
    ("listen: {grpc: '0.0.0.0:1'}", "'listen.grpc' can be reached from other hosts"),
    ("listen: {http: '[::]:1'}", "'listen.http' can be reached from other hosts"),
    ("listen: {nng: 'tcp://0.0.0.0:1'}\ntls: {cert: a, key: b}", "is not encrypted"),
    ("listen: {nng: 'tls+tcp://0.0.0.0:1'}", "needs a certificate"),
    ("listen: {http: 'http://127.0.0.1:1'}", "is not a host and a port"),
    ("listen: {grpc: '7701'}", "is not a host and a port"),
    ("listen: {http: '0.0.0.0:1', http_principal: p, insecure: true}", "to be on loopback"),
    ("tls: {cert: a}", "lacks 'cert' or 'key'"),
    ("listen: {http: '127.0.0.1:9'}\nprofiles: {p: {network: {mode: local, ports: [9]}}}",
     "has the port that the broker listens on"),
])
def test_a_bad_setting_is_explained(site, settings, words):
    site.write(site.config, f"schema_version: 1\n{settings}")
    assert words in site.command("policy", "check").err


@pytest.mark.parametrize("tls, words", [
    ("{cert: missing.pem, key: server.key}", "missing.pem"),
    ("{cert: server.key, key: server.key}", "is not a usable certificate"),
    ("{cert: server.pem, key: other.key}", "is not that certificate's key"),
])
def test_bad_tls_files_are_explained(site, tls, words):
    make_certificate(site)
    make_certificate(site, "other")
    site.write(site.config, f"schema_version: 1\ntls: {tls}")
    done = site.command("serve", "--slots=0")
    assert done.returncode == 125 and words in done.err


def test_listeners_change_only_with_a_restart(fresh):
    fresh.open(ROLES, slots=0)
    text = fresh.config.read_text()
    for listener in ("grpc", "http"):
        fresh.write(fresh.config, text.replace(str(fresh.ports[listener]), str(free_port())))
        assert f"'listen.{listener}' cannot change" in fresh.command("reload").err


def test_a_fixed_principal_serves_only_programs_on_this_host(fresh):
    fresh.open(ROLES, slots=0, listen="http_principal: harness")
    caller = fresh.enter("http")

    def who(**headers):
        answer = caller.fetch("/sandgate.v1.Authz/WhoAmI", headers=headers)[1]
        return answer.get("code") or answer["name"]

    assert who() == "auth.required"
    fresh.token("agent", "harness")
    assert who() == who(Host="localhost") == who(Host="[::1]:80") == "harness"
    assert who(Authorization=f"Bearer {fresh.token('guest')}") == "guest"
    for header in ("Bearer sg_wrong", "Bearer ", "Basic dTpw"):
        assert who(Authorization=header) == "auth.invalid_token"
    for headers in ({"Origin": "null"}, {"Origin": ""}, {"Host": "example.org"}, {"Host": ""},
                    {"Host": "127.0.0.1.example.org:80"}, {"Sec-Fetch-Site": "cross-site"}):
        assert who(**headers) == "auth.foreign_origin"
    assert "auth.foreign_origin" in json.dumps(fresh.listing("audit", "--outcome", "denied"))
    assert fresh.enter("grpc").refusal("Authz/WhoAmI").code == "auth.required"

    fresh.output("token", "revoke", "harness")
    assert who() == "auth.required"
