"""Nesting in JSON and YAML. No message of ours is so deep, so within the limit the text is read
and then refused for what it says."""

import json

import pytest

from support.mcp import Session

SHAPES = {"lists": ("[", "]"), "maps": ('{"a": ', "}")}


@pytest.fixture(params=SHAPES)
def nested(request, trial):
    """A value that makes the whole as deep as the trial asks, inside so many levels."""
    opening, closing = SHAPES[request.param]

    def value(outer):
        levels = trial.amount(32) - outer
        return opening * levels + "1" + closing * levels

    return value


def test_json_to_the_broker_and_in_a_batch(trial, usual, nested):
    text = f'{{"shell": "true", "id": {nested(1)}}}'
    expected = ("request.invalid", "id") if trial.fits else ("request.too_large", "nesting")
    _, error = usual.enter("http", usual.agent).fetch("/sandgate.v1.Jobs/Run", text)
    assert (error["code"], error["target"]) == expected
    error = json.loads(usual.command("batch", "-", stdin=text.encode()).out)["error"]
    assert (error["code"], error["target"]) == expected


def test_json_to_the_mcp_server(trial, usual, nested):
    session = Session(usual)
    session.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"_meta": {"a": %s}}}'
                  % nested(3).encode())
    response = session.read()
    assert response["result"] == {} if trial.fits else "32 levels" in response["error"]["message"]
    session.close()


def test_yaml_in_a_reload(trial, usual, nested):
    before = usual.config.read_text()
    usual.write(usual.config, f"{before}\nstore: {nested(1)}")
    done = usual.command("reload")
    usual.write(usual.config, before)
    assert done.returncode == 125
    assert ("'store'" if trial.fits else "more than 32 levels") in done.err
