import pytest

from support.mcp import Session


@pytest.fixture
def session(shared):
    """A server with a sandbox of its own, which must end cleanly with nothing left to say."""
    made = Session(shared)
    yield made
    assert made.close() == (0, [])
