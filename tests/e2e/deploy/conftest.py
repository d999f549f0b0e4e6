import pytest


@pytest.fixture(scope="session")
def deploy(pytestconfig):
    """Marks a test that is slow, or needs packages that only `tests/run --deploy` installs."""
    if not pytestconfig.getoption("deploy"):
        pytest.skip("tests/run --deploy runs it")
