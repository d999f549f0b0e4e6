"""A URL leads to a web server in a held sandbox, for as long as its maker has the right."""

import asyncio
import hashlib
import http.client
import json
import random
import re
import socket
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from tornado.websocket import websocket_connect

from support.held import Held
from support.product import PATIENCE, ROLES, free_port, wait_for

SERVER = Path(__file__).with_name("web_server.py").read_text()
BROWSER = {"Accept": "text/html", "Upgrade-Insecure-Requests": "1"}


def start_server(held):
    held.call("WriteFile", path="server.py", content=SERVER)
    held.submit("python3 server.py", background=True)
    held.await_file("listening")
    return held.call("CreateUrl", port=8000).url


def fetch(url, method="GET", body=None, headers=None, ca_file=None):
    """It connects to the loopback, whatever the host name is."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=PATIENCE)
    if ca_file:
        connection = http.client.HTTPSConnection(
            "localhost", parts.port, context=ssl.create_default_context(cafile=ca_file))
    connection.request(method, url.split(parts.netloc)[1] or "/", body,
                       {"Host": parts.netloc, **(headers or {})})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def with_socket(url, between):
    """Returns two answers on one WebSocket. The second is None if that has closed."""
    async def talk():
        connection = await websocket_connect(url.replace("http", "ws", 1) + "/socket")
        await connection.write_message("one")
        first = await connection.read_message()
        between(connection)
        second = await connection.read_message()
        # An open one would keep one of its sandbox's 64 connections from later tests.
        connection.close()
        return first, second

    return asyncio.run(talk())


@pytest.fixture(scope="module")
def web(shared):
    held = Held(shared)
    held.url = start_server(held)
    yield held
    held.call("Release")


def test_requests_and_websockets_reach_the_server(web):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[a-z0-9]{32}", web.url)
    for rest, uri in {"": "/", "?a=1": "/?a=1", "/x/%20y?z": "/x/%20y?z"}.items():
        response = fetch(web.url + rest)
        assert (json.loads(response.body)["uri"], response.headers["Connection"]) == (uri, "close")
    body = random.Random(1).randbytes(6_000_000)
    assert fetch(web.url, "PUT", body, {"Expect": "100-continue"}).body \
        == hashlib.sha256(body).hexdigest().encode() + body
    assert with_socket(web.url, lambda link: link.write_message("two")) == ("ONE", "TWO")
    assert web.url.rpartition("/")[2] not in str(web.site.query("SELECT * FROM urls"))


def test_a_response_cannot_use_the_origin_that_all_urls_share(web):
    prefix = urlsplit(web.url).path
    headers = fetch(web.url + "/login").headers
    assert headers["Location"] == prefix + "/home"
    assert headers["Set-Cookie"].endswith(f"; Path={prefix}")
    assert headers["Content-Security-Policy"].startswith("sandbox ")
    assert "allow-same-origin" not in headers["Content-Security-Policy"]
    assert "Clear-Site-Data" not in headers


def test_a_browser_gets_an_origin_of_its_own(web):
    parts = urlsplit(web.url)
    browser = web.site.spawn([
        "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-quic",
        "--no-first-run", "--disable-background-networking", "--disable-component-update",
        "--disable-sync", "--no-proxy-server", f"--user-data-dir={web.site.home}/chromium",
        "--dump-dom", web.url + "/app"])
    assert f"origin=http://{parts.path[1:]}.localhost:{parts.port}" \
        in browser.communicate(timeout=PATIENCE)[0].decode()


def test_a_client_that_stalls_holds_the_server_back(web):
    with urllib.request.urlopen(web.url + "/flood") as response:
        assert int(web.shell("until [ -s stalled ]; do sleep 0.05; done; cat stalled")) < 50
        assert response.read() == bytes(100 << 20)


def test_a_crowd_takes_turns(web):
    with ThreadPoolExecutor(100) as pool:
        assert set(pool.map(lambda _: fetch(web.url + "/slow").body, range(100))) == {b"64"}


def test_mistakes_are_explained(web):
    origin = web.url.rpartition("/")[0]
    for url in (origin, origin + "/" + "a" * 32, web.url[:-1], web.url + "x", origin + "/metrics"):
        assert fetch(url).status == 404
    closed = fetch(web.call("CreateUrl", port=9).url)
    assert closed.status == 502 and b"port 9" in closed.body
    with socket.create_connection(("127.0.0.1", urlsplit(origin).port)) as raw:
        raw.sendall(f"GET {urlsplit(web.url).path} HTTP/1.1\r\nHost : x\r\n\r\n".encode())
        assert raw.recv(99).startswith(b"HTTP/1.1 400")
    assert web.refusal("CreateUrl", port=0).target == "port"
    assert web.refusal("CreateUrl", port=1, lifetime_seconds=2**31).target == "lifetime_seconds"
    assert Held(web.site).refusal("CreateUrl", port=1).code == "sandbox.not_found"


@pytest.mark.parametrize("answer", ["hello", "", "HTTP/1.1 101 Unasked\r\n\r\n"])
def test_a_server_that_breaks_http_gives_a_bad_gateway(web, answer):
    port = 8001 + len(answer)
    web.submit(f"""python3 -c "import socket, sys; s = socket.create_server(('', {port}))
open('{port}', 'w'); c = s.accept()[0]; c.recv(9999); c.send(sys.stdin.buffer.read())" """,
               stdin=answer)
    web.await_file(port)
    assert fetch(web.call("CreateUrl", port=port).url).status == 502


def test_expiry_ends_a_url_and_its_connections(web):
    url = web.site.output("sandbox", "url", web.key, "8000", "--expires=3s").strip()
    assert with_socket(url, lambda link: None) == ("ONE", None)
    wait_for(lambda: fetch(url).status == 404)


@pytest.mark.both_stores
def test_a_url_outlasts_its_broker_but_not_its_makers_right_or_its_sandbox(site):
    config = f"{ROLES}\nlisten: {{ports: '127.0.0.1:{free_port()}'}}"
    broker = site.serve(config)
    tokens = [site.token("agent", name) for name in ("first", "second")]
    revoked = start_server(Held(site, tokens[0], "web"))
    assert with_socket(revoked, lambda link: site.output("token", "revoke", "first")) \
        == ("ONE", None)
    denied = fetch(revoked)
    assert denied.status == 404 and b"role" not in denied.body

    held = Held(site, tokens[1], "web")
    url = start_server(held)
    broker.stop()
    site.serve(config)
    held = Held(site, tokens[1], "web")
    if site.isolation != "gvisor":
        held.shell("rm listening")
        start_server(held)
    assert fetch(url).status == 200
    assert "second" in {record["principal"] for record in site.listing("audit")
                        if record["method"] == "Sandboxes/Connect"}
    held.call("Release")
    start_server(held)
    assert fetch(url).status == 404


def test_a_wildcard_name_with_tls(fresh):
    port = free_port()
    fresh.open(ROLES, has_tls=True,
               listen=f"ports: '127.0.0.1:{port}', ports_url: 'https://*.example.com:{port}/'")
    url = start_server(Held(fresh))
    assert re.fullmatch(rf"https://[a-z0-9]{{32}}\.example\.com:{port}", url)
    response = fetch(url + "/login", headers=BROWSER, ca_file=fresh.ca_file)
    assert response.headers["Location"] == "/home"
    assert "Content-Security-Policy" not in response.headers


def test_a_configured_broker_serves_urls_only_if_it_is_told_to(site):
    site.serve(ROLES + "profiles: {saving: {safety: {require_checkpoints: true}}}")
    saving = Held(site)
    saving.call("Acquire", profile="saving")
    assert "checkpoint" in saving.refusal("CreateUrl", port=80).message
    held = Held(site)
    held.call("Acquire")
    assert held.refusal("CreateUrl", port=80).code == "url.not_served"
    for listen in ("ports: '0.0.0.0:7703', insecure: true", "ports_url: 'https://a.example'",
                   "ports: '127.0.0.1:7703', ports_url: 'https://a.example/path'"):
        config = site.write("bad.yaml", f"{ROLES}\nlisten: {{{listen}}}")
        assert "listen.ports_url" in site.command("policy", "check", "--config", config).err
