"""The manifests, given to a real API server. There is no kubelet, so no pod runs."""

import json
import re
import shutil
import subprocess

import pytest

from support.product import PROJECT, Daemon, free_port, wait_for

TOOLS = PROJECT / "build-tools/kubernetes/bin"


@pytest.fixture
def kubectl(deploy, site):
    if not (TOOLS / "kube-apiserver").exists():
        pytest.skip("kube-apiserver is not installed; tests/run --deploy gets it with micromamba")
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    site.write("tokens.csv", "test-token,tester,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", site.home / "accounts.key"], check=True)
    log = site.cleanup.enter_context((site.home / "servers.log").open("wb"))
    site.spawn([TOOLS / "etcd", "--unsafe-no-fsync", "--log-level=error",
                f"--listen-client-urls={store}", f"--advertise-client-urls={store}",
                f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}"], stdout=log, stderr=log)
    server = site.spawn(
        [TOOLS / "kube-apiserver", f"--etcd-servers={store}", "--bind-address=127.0.0.1",
         f"--secure-port={port}", "--advertise-address=127.0.0.1", "--cert-dir=certificates",
         "--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv",
         "--service-cluster-ip-range=10.0.0.0/24", "--service-account-issuer=test",
         "--service-account-key-file=accounts.key", "--allow-privileged",
         "--service-account-signing-key-file=accounts.key"], stdout=log, stderr=log)

    def call(*arguments, stdin=None):
        assert server.poll() is None
        return subprocess.run(
            [TOOLS / "kubectl", f"--server=https://127.0.0.1:{port}", "--token=test-token",
             "--certificate-authority=certificates/apiserver.crt", "--warnings-as-errors",
             *arguments], input=stdin, capture_output=True, text=True, cwd=site.home,
            env=site.environment)

    wait_for(lambda: call("get", "--raw=/readyz").returncode == 0)
    return call


def output(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def commands_run(site, pods, config, store):
    """Run the pods' commands on loopback, with their files behind links as a kubelet has them."""
    ports = {str(port): str(free_port()) for port in (7700, 7701, 7702)}

    def localize(text):
        text = re.sub(r"(?<=:)770\d", lambda port: ports[port[0]], text)
        text = re.sub(r"postgresql://\S+", lambda _: store, text)
        text = re.sub(r"/(etc|var/lib)/sandgate", rf"{site.home}/\1", text)
        return text.replace("0.0.0.0", "127.0.0.1").replace("broker.sandgate.svc", "localhost")

    def start(name):
        return Daemon(site, map(localize, pods[name]["containers"][0]["args"]))

    site.output("init", "--cluster", "--host=localhost", "--config=made/sandgate.yaml")
    site.write("etc/..data/sandgate.yaml", localize(config))
    for name, made in [("tls/tls.crt", "server.pem"), ("tls/tls.key", "server.key"),
                       ("ca.pem", "ca.pem")]:
        site.write(f"etc/..data/{name}", (site.home / "made" / made).read_text()).chmod(0o440)
    for name in ("sandgate.yaml", "tls", "ca.pem", "token"):
        (site.home / "etc" / name).symlink_to(f"..data/{name}")

    site.environment["SANDGATE_CONFIG"] = str(site.home / "etc/sandgate.yaml")
    start("broker").await_log("Ready")
    for probe in ("livenessProbe", "readinessProbe"):
        path = pods["broker"]["containers"][0][probe]["httpGet"]["path"]
        subprocess.run(["curl", "-fsS", "--noproxy", "*", "--cacert", site.home / "etc/ca.pem",
                        f"https://localhost:{ports['7702']}{path}"], check=True)
    site.write("etc/..data/token",
               site.output("token", "create", "--name=pool", "--worker=default"))
    start("worker")
    assert site.shell("expr 6 '*' 7", token=site.token("agent")) == "42\n"


def test_the_api_server_admits_a_worker_with_the_patch_for_gvisor(kubectl, site):
    folder = shutil.copytree(PROJECT / "deploy/kubernetes", site.home / "manifests")
    with open(folder / "kustomization.yaml", "a") as file:
        file.write("patches: [{path: gvisor.yaml}]\n")
    output(kubectl("apply", "--validate=strict", "-k", folder))
    place = ("-n", "sandgate-workers")
    output(kubectl("create", "serviceaccount", "default", *place))
    deployment = json.loads(output(kubectl("get", "deployment", "worker", *place, "-ojson")))
    pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"},
                      "spec": deployment["spec"]["template"]["spec"]})
    made = json.loads(output(kubectl("create", *place, "-ojson", "-f-", stdin=pod)))["spec"]
    assert made["securityContext"]["runAsUser"] == 0
    assert made["containers"][0]["securityContext"]["privileged"]


def test_the_api_server_accepts_the_manifests_and_their_commands_work(kubectl, site, postgres):
    output(kubectl("apply", "--validate=strict", "-k", PROJECT / "deploy/kubernetes"))

    pods = {}
    for deployment in json.loads(output(kubectl("get", "deployments", "-A", "-ojson")))["items"]:
        name, namespace = (deployment["metadata"][key] for key in ("name", "namespace"))
        output(kubectl("create", "serviceaccount", "default", "-n", namespace))
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
                          "spec": deployment["spec"]["template"]["spec"]})
        made = output(kubectl("create", "-n", namespace, "-ojson", "-f-", stdin=pod))
        pods[name] = json.loads(made)["spec"]

    # A server that lacks these features drops the fields without a word.
    assert pods["worker"]["hostUsers"] is False
    assert pods["worker"]["containers"][0]["securityContext"]["procMount"] == "Unmasked"

    name = pods["broker"]["volumes"][0]["projected"]["sources"][0]["configMap"]["name"]
    stored = json.loads(output(kubectl("get", "configmap", name, "-n", "sandgate", "-ojson")))
    site.write(site.config, stored["data"]["sandgate.yaml"])
    site.output("policy", "check")
    commands_run(site, pods, stored["data"]["sandgate.yaml"], postgres.new_database())
