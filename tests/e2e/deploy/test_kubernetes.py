"""The manifests, given to a real API server. There is no kubelet, so no pod runs."""

import json
import subprocess

import pytest

from support.product import PROJECT, free_port, wait_for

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
         "--service-account-key-file=accounts.key",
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


def test_the_api_server_accepts_the_manifests_and_their_pods(kubectl, site):
    output(kubectl("apply", "--validate=strict", "-k", PROJECT / "deploy/kubernetes"))

    pods = {}
    for deployment in json.loads(output(kubectl("get", "deployments", "-A", "-ojson")))["items"]:
        name, namespace = (deployment["metadata"][key] for key in ("name", "namespace"))
        output(kubectl("create", "serviceaccount", "default", "-n", namespace))
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
                          "spec": deployment["spec"]["template"]["spec"]})
        made = output(kubectl("create", "-n", namespace, "-ojson", "-f-", stdin=pod))
        pods[name] = json.loads(made)["spec"]
        # The command knows each option, or it would refuse before it came to --help.
        site.output(*pods[name]["containers"][0]["args"], "--help")

    # A server that lacks these features drops the fields without a word.
    assert pods["worker"]["hostUsers"] is False
    assert pods["worker"]["containers"][0]["securityContext"]["procMount"] == "Unmasked"

    name = pods["broker"]["volumes"][0]["projected"]["sources"][0]["configMap"]["name"]
    stored = json.loads(output(kubectl("get", "configmap", name, "-n", "sandgate", "-ojson")))
    site.write(site.config, stored["data"]["sandgate.yaml"])
    site.output("policy", "check")
