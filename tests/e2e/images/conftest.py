import os
import tempfile
from pathlib import Path

import pytest

from support.images import ImageSite, SubordinateSite, busybox_add, layout_make, require_tools
from support.product import NOBODY

SETTINGS = ["--config.env=GREETING=hello", "--config.env=PATH=/bin:/opt/bin",
            "--config.workingdir=/work"]


@pytest.fixture(scope="session")
def sources():
    require_tools()
    with tempfile.TemporaryDirectory(prefix="sandgate-test-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def layout(sources):
    return layout_make(sources / "box", busybox_add, settings=SETTINGS)


def site_for(kind, config):
    if kind != "self" and (os.geteuid() != 0 or config.getoption("one_account")):
        pytest.skip("it runs only as root, and for all accounts")
    if kind == "subordinate":
        return SubordinateSite()
    return ImageSite(NOBODY if kind == "ordinary-user" else None)


@pytest.fixture(scope="session", params=["self", "ordinary-user", "subordinate"])
def boxed(request, layout):
    """A broker whose worker has the image 'box', for each way to come by ids."""
    with site_for(request.param, request.config) as site:
        site.image = site.add("box", layout)
        site.serve()
        if os.geteuid() == 0:
            assert site.has_many_ids == (request.param != "ordinary-user")
        yield site
        site.clear()


@pytest.fixture
def site(sources):
    with ImageSite() as made:
        yield made
        made.clear()


@pytest.fixture
def account_site(sources, account):
    with ImageSite(account) as made:
        yield made
        made.clear()
