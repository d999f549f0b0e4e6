import contextlib
import types

import pytest

pytest.register_assert_rewrite("page_rig")

from page_rig import POLICY, Browser, Tab  # noqa: E402
from support.listeners import OpenSite  # noqa: E402
from support.product import IS_SANITIZED, wait_for  # noqa: E402


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        kinds = ["two-brokers-tls", *(["sqlite"] if metafunc.config.getoption("full") else [])]
        metafunc.parametrize("world", kinds, indirect=True, scope="module")


@pytest.fixture(scope="module")
def browser():
    if IS_SANITIZED:
        pytest.skip("the browser adds nothing for a sanitizer to see")
    with Browser() as made:
        yield made


@pytest.fixture(scope="module")
def world(request, browser):
    """The page is served by `front`, and the jobs run at `back`. On SQLite, those are one."""
    with contextlib.ExitStack() as stack:
        front = back = stack.enter_context(OpenSite())
        if request.param != "sqlite":
            back = stack.enter_context(OpenSite())
            front.store_url = back.store_url = request.getfixturevalue("postgres").new_database()
            front.open(POLICY, slots=0, has_tls=True)
        back.open(POLICY)
        wait_for(lambda: front.status()["workers"])

        def token(role, name=None):
            secret = back.token(role, name)
            wait_for(lambda: front.command("whoami", token=secret).returncode == 0)
            return secret

        yield types.SimpleNamespace(front=front, back=back, token=token,
                                    operator=token("owner", "operator"))


@pytest.fixture
def tab(browser, world):
    with Tab(browser, world.front) as made:
        yield made
