import pytest

pytest.register_assert_rewrite("limits.trial")

from limits.trial import AMOUNTS, Trial, open_capped  # noqa: E402
from support.listeners import OpenSite  # noqa: E402


def assert_serves(site):
    assert site.caller().call("Jobs/Run", argv=["echo", "serving"]).stdout == "serving\n"


@pytest.fixture(params=AMOUNTS)
def trial(request):
    """Whatever the test does to a broker that it opens, that must run a job afterwards."""
    made = Trial(request.param, request.config.getoption("full"))
    with made.cleanup:
        yield made
        if made.site is not None:
            assert_serves(made.site)


@pytest.fixture(scope="session")
def usual_site():
    with OpenSite() as site:
        yield open_capped(site)


@pytest.fixture
def usual(usual_site):
    """A broker with the default limits, which tests share. The same goes for it."""
    yield usual_site
    assert_serves(usual_site)
