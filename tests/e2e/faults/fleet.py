"""Brokers, workers and their store, each on a host of its own, and what can befall them."""

import contextlib
import json
import signal
import subprocess

from faults.network import Network
from faults.replicas import Replicas
from support.product import PATIENCE, wait_for

PORT = 7700
WORKER_COUNT = 4
SLOTS = 3


class Node:
    """One of our daemons. All its lives share a state folder and a log."""

    def __init__(self, host, arguments, greeting, token=None):
        self.host = host
        self.site = host.site
        self.arguments = arguments
        self.greeting = greeting
        self.options = {"token": token, "env": {"SANDGATE_STATE": str(self.site.home / host.name)}}
        self.log_path = self.site.home / f"{host.name}.log"
        self.process = None

    def output(self, *arguments):
        return self.site.output(*arguments, env=self.options["env"]).strip()

    def launch(self):
        with self.log_path.open("ab") as log:
            self.log_start = log.tell()
            self.process = self.site.spawn(
                [*self.host.prefix, self.site.programs / "sandgate", *self.arguments],
                stdout=log, stderr=subprocess.STDOUT, **self.options)

    def is_ready(self):
        """As a service manager would, start it again if it gave up on a peer that is away."""
        if self.greeting.encode() in self.log_path.read_bytes()[self.log_start:]:
            return True
        if self.process.poll() is not None:
            assert self.process.returncode == 125, f"{self.host.name} crashed as it started"
            self.launch()
        return False

    def start(self):
        self.launch()
        wait_for(self.is_ready)

    def assert_alive(self):
        assert self.process.poll() is None, f"{self.host.name} ended by itself"

    def stop(self):
        self.assert_alive()
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, f"{self.host.name} did not stop cleanly"

    @contextlib.contextmanager
    def killed(self):
        self.assert_alive()
        self.process.kill()
        self.process.wait(PATIENCE)
        yield
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)


class Fleet:
    def __init__(self, site, store, lease):
        network = Network(site)
        self.callers_host = network.host("callers")
        self.replicas = Replicas(network, site) if store == "postgresql" else None
        self.run_log = site.write("workspace/run_log", "")
        site.write(site.config, json.dumps({
            "schema_version": 1,
            "enforcement": "best_effort",
            "store": self.replicas.url if self.replicas else "sqlite",
            "listen": {"nng": f"tcp://0.0.0.0:{PORT}", "insecure": True},
            "bounds": {"lease": f"{lease}s"},
            "profiles": {"default": {"access": "development",
                                     "workspaces": [str(self.run_log.parent)]}},
        }))
        self.brokers = [Node(network.host(f"broker{number}"), ["serve", "--slots=0"], "Ready")
                        for number in range(2 if self.replicas else 1)]
        for broker in self.brokers:
            broker.start()
        self.addresses = [(broker.host.address, PORT) for broker in self.brokers]
        self.token = self.brokers[0].output("token", "create", "--name=caller", "--role=owner")
        self.workers = [self.worker_start(network, number) for number in range(WORKER_COUNT)]

    def worker_start(self, network, number):
        host = network.host(f"worker{number}")
        token = self.brokers[0].output("token", "create", f"--name={host.name}", "--worker=default")
        urls = [f"tcp://{address}:{port}" for address, port in self.addresses]
        urls = ",".join(reversed(urls) if number % 2 else urls)
        arguments = ["worker", f"--slots={SLOTS}", "--drain-time=1ms", f"--broker={urls}"]
        worker = Node(host, arguments, "", token)
        worker.output("policy", "confirm")
        worker.start()
        return worker

    @contextlib.contextmanager
    def store_unheard_by(self, broker):
        """The broker's commits go through, and it cannot know that."""
        with contextlib.ExitStack() as stack:
            for server in self.replicas.servers:
                stack.enter_context(server.host.unheard_by(broker.host))
            yield

    def brokers_forget(self):
        """From here on, they know only what is in the store."""
        for broker in self.brokers:
            with broker.killed():
                pass

    def stop(self):
        for node in self.workers + self.brokers:
            node.stop()
