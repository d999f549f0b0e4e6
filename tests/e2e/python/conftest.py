"""The Python package is tested from the checkout, against real brokers."""

import os
import sys

import pytest

from support.product import PROJECT, Site

# Other tests in this process start programs, and gRPC must not write to their standard error.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
sys.path.insert(0, str(PROJECT / "clients/python"))

from python_rig import Broker  # noqa: E402


@pytest.fixture(scope="session")
def broker():
    with Site() as site:
        # Longer than any test, so that a cancelled job is the client's own doing.
        yield Broker(site, "bounds: {reconnect: 10m}")


@pytest.fixture
def client(broker):
    with broker.client() as made:
        yield made


@pytest.fixture
def sandbox(client):
    with client.sandbox() as made:
        yield made


@pytest.fixture
def call_as(broker, monkeypatch):
    """Sets the package's variables to the shared broker, and a role's token."""
    def set_role(role):
        monkeypatch.setenv("SANDGATE_GRPC", broker.address)
        monkeypatch.setenv("SANDGATE_TOKEN", broker.token(role))
        monkeypatch.delenv("SANDGATE_CA_FILE", raising=False)

    set_role("agent")
    return set_role
