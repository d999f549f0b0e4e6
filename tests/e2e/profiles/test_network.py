"""Real clients against servers in a network namespace of the test's own."""

import os
import random
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.product import Site, wait_for

HOSTS = """127.0.0.1 localhost
203.0.113.10 listed.test other.test a.wild.test wild.test
10.9.9.9 inside.test
"""
SET_UP = """
set -e
ip link set lo up
ip address add 203.0.113.10 dev lo
ip address add 10.9.9.9 dev lo
mount --bind hosts /etc/hosts
echo 'hosts: files' > nsswitch.conf
mount --bind nsswitch.conf /etc/nsswitch.conf
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
    -subj /CN=listed.test -addext subjectAltName=DNS:listed.test 2>/dev/null
git init -q source
cp page source
git -C source add page
git -C source -c user.name=test -c user.email=test@listed.test commit -qm first
git clone -q --bare source repo.git
git -C repo.git update-server-info
exec /usr/bin/python3 "$0"
"""
POLICY = """
schema_version: 1
enforcement: best_effort
listen: {nng: "tcp://0.0.0.0:7700", insecure: true}
profiles:
  restricted:
    network:
      mode: restricted
      endpoints: [{host: Listed.Test}, {host: "*.wild.test", ports: [81]}, {host: inside.test}]
  empty: {network: {mode: restricted, endpoints: []}}
  public: {network: {mode: public}}
  inside:
    network:
      mode: public
      endpoints: [{host: 10.9.9.9, ports: "*"}, {host: 127.0.0.1, ports: "*"}]
  local: {network: {mode: local, ports: [6, 7, 80]}}
"""


def wheel_write(path):
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.dist-info/METADATA",
                       "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


@pytest.fixture(scope="session")
def net():
    if os.geteuid() != 0:
        pytest.skip("it takes root to make a network namespace with addresses")
    with Site() as site:
        site.write("hosts", HOSTS)
        site.write("page", "hello\n")
        site.write("large", random.Random(2).randbytes(12_000_000))
        wheel_write(site.write("simple/tiny/tiny-1-py3-none-any.whl", ""))
        servers = site.spawn(["unshare", "--net", "--mount", "sh", "-c", SET_UP,
                              Path(__file__).with_name("servers.py")], stderr=subprocess.DEVNULL)
        assert servers.stdout.readline() == b"ready\n"
        site.prefix = ["nsenter", f"--target={servers.pid}", "--net", "--mount",
                       f"--wd={site.home}"]
        site.environment["SANDGATE_CONFIG"] = str(site.write("settings/sandgate.yaml", POLICY))
        site.serve()
        yield site


def attempt(net, profile, text):
    return net.result("--profile", profile, "--file", "cert.pem", "--shell", text)


def denials(result):
    return [(denial["host"], denial["port"]) for denial in result["network_denied"]]


CLIENTS = {
    "curl": "curl -sS --fail-with-body http://HOST/page",
    "curl-tls": "curl -sS --cacert cert.pem https://HOST/page",
    "git": "git clone -q http://HOST/repo.git && cat repo/page",
    "pip": "python3 -m pip install -q --retries 0 --no-cache-dir --disable-pip-version-check "
           "--cert cert.pem --index-url https://HOST/simple --target . tiny && python3 -m tiny",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_listed_host_works_and_another_is_refused_readably(net, client):
    result = attempt(net, "restricted", CLIENTS[client].replace("HOST", "listed.test"))
    assert (result["verdict"], denials(result)) == ("ok", []), result["stderr"]
    assert result["stdout"] in ("hello\n", "installed\n")

    done = net.command("run", "--profile=restricted", "--file=cert.pem", "--shell",
                       CLIENTS[client].replace("HOST", "other.test"))
    assert done.returncode not in (0, 77, 125)
    assert "may not reach other.test" in done.err and "network.endpoints" in done.err


@pytest.mark.parametrize("profile, host, port, words", [
    ("restricted", "a.wild.test", 81, None),
    ("restricted", "LISTED.test.", 80, None),
    ("restricted", "wild.test", 81, "does not list"),
    ("restricted", "listed.test", 81, "does not list"),
    ("restricted", "203.0.113.10", 80, "does not list"),
    ("restricted", "inside.test", 80, "private"),
    ("empty", "listed.test", 80, "does not list"),
    ("public", "other.test", 81, None),
    ("public", "inside.test", 80, "private"),
    ("public", "localhost", 80, "private"),
    ("inside", "inside.test", 80, None),
    ("inside", "127.0.0.1", 80, None),
    ("inside", "127.0.0.1", 7700, "the broker listens there"),
    ("inside", "inside.test", 7700, "the broker listens there"),
    ("public", "other.test", 7700, "the broker listens there"),
])
def test_destinations(net, profile, host, port, words):
    result = attempt(net, profile, f"curl -s --noproxy '' http://{host}:{port}/page")
    if words is None:
        assert (result["stdout"], denials(result)) == ("hello\n", [])
    else:
        assert words in result["stdout"] and denials(result) == [(host, port)]


def test_refusals_are_counted_bounded_and_audited(net):
    result = attempt(net, "empty", "curl -s http://x.test/[1-3] http://n[1-40].test/ > /dev/null")
    assert (len(result["network_denied"]), result["network_denied"][0]["count"]) == (32, 3)
    record = net.listing("audit", "--job", result["job_id"], "--outcome", "denied")[-1]
    assert (record["summary"], record["code"]) == ("x.test:80", "network.denied")
    assert record["count"] == 3


@pytest.mark.parametrize("profile", ["default", "public", "local"])
def test_there_is_no_way_round_the_proxy(net, profile):
    result = attempt(net, profile, "curl -s --noproxy '*' http://203.0.113.10/page "
                                   "http://127.0.0.1:81/page http://127.0.0.1:7700/")
    assert (result["exit_code"], result["stdout"]) == (7, "")


def test_one_connection_serves_only_the_host_that_was_checked(net):
    result = attempt(net, "restricted", "curl -s -H 'Host: other.test' "
                                        "http://listed.test/page?mine http://other.test/page?mine")
    assert denials(result) == [("other.test", 80)]
    requests = (net.home / "requests.log").read_text().splitlines()
    assert [line for line in requests if "mine" in line] == ["listed.test /page?mine"]


@pytest.mark.parametrize("text", [r"GET /page HTTP/1.1\r\n\r\n", r"CONNECT a\rb:1 HTTP/1.1\r\n\r\n",
                                  "%070000d"])
def test_what_is_not_a_proxy_request_is_explained(net, text):
    result = attempt(net, "public",
                     f"exec 3<>/dev/tcp/127.0.0.1/3128; printf '{text}' >&3; cat <&3")
    assert result["stdout"].startswith("HTTP/1.1 400 This is an HTTP proxy")


def test_a_server_that_is_down_is_not_a_denial(net):
    result = attempt(net, "public", "curl -s http://other.test:9/ http://unknown.test/")
    assert result["stdout"].count("The worker cannot reach") == 2 and not denials(result)


def test_a_large_answer_reaches_a_slow_reader_whole(net):
    output = net.command("run", "--profile=public", "--shell",
                         "curl -s http://other.test/large | (sleep 0.5; cat)").stdout
    is_whole = output == (net.home / "large").read_bytes()
    assert is_whole


@pytest.mark.parametrize("address, port", [("127.0.0.1", 7), ("::1", 6), ("::1", 7)])
def test_local_ports_carry_many_connections_with_a_half_close(net, address, port):
    code = f"""
import socket
sockets = [socket.create_connection(({address!r}, {port})) for _ in range(200)]
for one in sockets:
    one.sendall(b'x' * 1000)
    one.shutdown(socket.SHUT_WR)
print(sum(len(one.makefile('rb').read()) for one in sockets))
"""
    assert net.output("run", "--profile=local", "python3", "-c", code) == "200000\n"


def test_what_a_job_sends_last_still_arrives(net):
    net.shell("echo farewell > /dev/tcp/127.0.0.1/7", "--profile=local")
    wait_for(lambda: (net.home / "echoed").exists()
             and (net.home / "echoed").read_text() == "farewell\n")


def test_the_owners_allow_host_shortcut(net):
    job = ["run", "--allow-host", "other.test:81", "curl", "-sf", "http://other.test:81/page"]
    assert net.command(*job).returncode == 77
    alone = {"SANDGATE_CONFIG": "", "SANDGATE_STATE": str(net.home / "none")}
    assert net.output(*job, env=alone) == "hello\n"
    assert "may not reach listed.test" in net.command(*job, "http://listed.test/", env=alone).err
    anywhere = ["run", "--allow-host", "*", "curl", "-sf"]
    assert net.output(*anywhere, "http://other.test:81/page", env=alone) == "hello\n"
    assert "private" in net.command(*anywhere, "http://inside.test/", env=alone).err
    assert "no scheme" in net.command("run", "--allow-host", "http://a/", "true", env=alone).err
