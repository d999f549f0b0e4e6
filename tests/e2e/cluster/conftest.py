import contextlib
import types

import pytest

from support.listeners import OpenSite
from support.product import ROLES, wait_for

POLICY = (
    ROLES
    + """\
    limited:
      {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}, quota: {queued: 1}}
    wary: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}, isolation: gvisor}
profiles:
  careful: {safety: {require_approval: true}}
"""
)


class Cluster(contextlib.ExitStack):
    def __init__(self, postgres, bounds):
        super().__init__()
        self.url = postgres.new_database()
        self.config = POLICY + f"bounds: {bounds}\n"
        self.brokers = []

    def broker(self, slots=0):
        site = self.enter_context(OpenSite())
        site.store_url = self.url
        self.brokers.append(site.open(self.config, slots))
        for each in self.brokers:
            wait_for(lambda: len(each.status()["brokers"]) == len(self.brokers))
        return site

    def worker(self, *brokers, options=()):
        """It has registered when this returns."""
        site, first = self.enter_context(OpenSite()), brokers[0]
        count = len(first.status()["workers"])
        token = first.output("token", "create", "--name=w", "--worker=default").strip()
        worker = site.worker(
            "--broker", ",".join(each.place("nng") for each in brokers), *options, token=token
        )
        wait_for(lambda: len(first.status()["workers"]) > count)
        return worker


@pytest.fixture
def cluster(postgres):
    with Cluster(postgres, "{lease: 9s}") as made:
        yield made


@pytest.fixture(scope="module")
def pair(postgres):
    """Two brokers, of which only `back` has a worker."""
    with Cluster(postgres, "{reconnect: 2s}") as made:
        front, back = made.broker(), made.broker(slots=2)
        wait_for(lambda: front.status()["workers"])
        yield types.SimpleNamespace(
            front=front, back=back, sites=[front, back], agent=back.token("agent")
        )
