"""Fixtures for the tests of the real programs."""

import os

import pytest

pytest.register_assert_rewrite("support")

from support.gvisor import differences_skip  # noqa: E402
from support.listeners import OpenSite  # noqa: E402
from support.held import Held  # noqa: E402
from support.postgres import Postgres  # noqa: E402
from support.product import NOBODY, Site  # noqa: E402


def pytest_configure(config):
    if config.getoption("gvisor"):
        Site.isolation = "gvisor"
        config.option.one_account = True


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_stores"):
        metafunc.parametrize("site", ["sqlite", "postgresql"], indirect=True)
    if "account" in metafunc.fixturenames:
        accounts = {"self": None}
        if os.geteuid() == 0 and not metafunc.config.getoption("one_account"):
            accounts["ordinary-user"] = NOBODY
        metafunc.parametrize("account", accounts.values(), ids=accounts.keys(), scope="session")


def pytest_collection_modifyitems(config, items):
    """Start the longest tests first, and far enough apart to go to different processes."""
    if config.getoption("gvisor"):
        differences_skip(items)
    longest = [item for item in items if item.path.name == "test_vm.py"]
    for position, item in enumerate(longest):
        items.remove(item)
        items.insert(position * len(items) // 12, item)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def site(request):
    """An empty home, with nothing running. A test marked `both_stores` has one for each."""
    with Site() as made:
        if getattr(request, "param", "sqlite") == "postgresql":
            made.store_url = request.getfixturevalue("postgres").new_database()
        yield made


@pytest.fixture
def fresh():
    """A site whose broker, once it is opened, serves NNG, gRPC and HTTP."""
    with OpenSite() as made:
        yield made


@pytest.fixture
def account_site(account):
    """The same, once for each account."""
    with Site(account) as made:
        yield made


@pytest.fixture(scope="session")
def served(account):
    """A broker with the built-in policy and two slots, shared by tests that only run jobs."""
    with Site(account) as made:
        made.serve()
        yield made


@pytest.fixture(scope="session")
def shared():
    """The same, for tests to which the account makes no difference."""
    with Site() as made:
        made.serve()
        yield made


@pytest.fixture
def held(served):
    """A key that has not been used yet, on that shared broker."""
    made = Held(served)
    yield made
    if made.state is not None:
        made.call("Release")
