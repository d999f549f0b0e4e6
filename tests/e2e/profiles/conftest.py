import pytest

START = "schema_version: 1\nenforcement: best_effort\nprofiles:\n  default: "


@pytest.fixture
def site(site):
    """The configuration is in a folder of its own, and `define` sets its default profile."""
    site.config = site.home / "project/sandgate.yaml"
    site.environment["SANDGATE_CONFIG"] = str(site.config)
    site.define = lambda profile: site.write(site.config, START + profile)
    site.define("{}")
    return site
