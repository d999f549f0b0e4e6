import pytest

from support.listeners import OpenSite
from support.product import ROLES


def site_with_tokens(**options):
    with OpenSite() as site:
        site.open(ROLES, **options)
        site.agent, site.guest = site.token("agent"), site.token("guest")
        yield site


@pytest.fixture(scope="session")
def plain():
    """A broker with every listener open, and the tokens `agent` and `guest`."""
    yield from site_with_tokens()


@pytest.fixture(scope="session")
def secure():
    """The same with TLS."""
    yield from site_with_tokens(has_tls=True)
