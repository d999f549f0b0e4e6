import pytest

pytest.register_assert_rewrite("chat_rig", "standins")

from chat_rig import KINDS, Chat  # noqa: E402


@pytest.fixture(params=KINDS)
def vendor(request, site):
    """It is closed after the site's bridges, which would otherwise keep dialling its ports."""
    name, _, webhook = request.param.partition("-")
    made = KINDS[name](has_webhook=bool(webhook))
    site.cleanup.callback(made.close)
    yield made
    assert not made.breaches


@pytest.fixture
def chat(site, vendor):
    return Chat(site, vendor, slots=2)


@pytest.fixture
def idle_chat(site, vendor):
    """The same with no worker."""
    return Chat(site, vendor, slots=0)
