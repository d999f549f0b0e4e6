"""Callers make images of their own, within their profile and their quota."""

import pytest

from support.product import wait_for
from support.registry import Fleet, Registry
from support.spy import Spy

POLICY = """
schema_version: 1
enforcement: best_effort
authorization:
  roles:
    agent: {sandbox: {allow: true}, tools: {allow: "*"}, profiles: {allow: "*"}}
    small:
      sandbox: {allow: true}
      tools: {allow: "*"}
      profiles: {allow: "*"}
      quota: {images: 2, image_storage: 10M}
    runner: {sandbox: {allow: true}, tools: {allow: [shell]}, profiles: {allow: "*"}}
profiles:
  default: {images: "*"}
  closed: {images: [box]}
  own: {images: ["~/*"]}
  reader: {images: ["ci/*"]}
"""
BUILD = "ContainerImages/Build"


def build(site, token, name, steps="", base="box"):
    site.write("project/Dockerfile", f"FROM {base}\n{steps}")
    return site.command("image", "build", name, "project", token=token)


def names(site, *arguments, token=None):
    return [image["name"] for image in site.listing("image", "list", *arguments, token=token)]


@pytest.fixture(params=["host", "registry"])
def owned(request, site, layout):
    """A broker with the shared image 'box', for each place where images can be kept."""
    if request.param == "host":
        site.serve(POLICY)
        site.add("box", layout)
        yield site
    else:
        with Registry() as registry, Fleet(site, registry, policy=POLICY) as fleet:
            fleet.add_host()
            site.add("box", layout)
            yield site


def test_a_callers_image_is_its_own_until_policy_shares_it(owned):
    ci, other = owned.token("agent", "ci"), owned.token("agent", "other")
    step = "RUN head -c 16 /dev/urandom | md5sum > /mark"
    assert build(owned, ci, "tools", step).returncode == 0
    mark = owned.shell("cat /mark", "--image=tools", token=ci)

    assert names(owned, token=ci) == ["box", "ci/tools"] and names(owned, token=other) == ["box"]
    assert names(owned, "--all") == ["box", "ci/tools"]
    assert "authz.denied" in owned.command("image", "list", "--all", token=other).err
    for image, code in {"tools": "image.unavailable", "ci/tools": "image.not_allowed"}.items():
        assert owned.result("--image", image, "true", token=other)["error"]["code"] == code
    assert "image.not_allowed" in build(owned, other, "copy", base="ci/tools").err
    for name in ("tools", "ci/tools", "box"):
        assert owned.command("image", "remove", name, token=other).returncode != 0
    assert owned.shell("cat /mark", "--image=ci/tools", "--profile=reader", token=other) == mark

    # Neither a name nor a cached step passes from one caller to another.
    assert build(owned, other, "tools", step).returncode == 0
    assert owned.shell("cat /mark", "--image=tools", token=other) != mark
    assert owned.shell("cat /mark", "--image=tools", token=ci) == mark
    owned.output("image", "remove", "tools", token=ci)
    assert names(owned, "--all") == ["box", "other/tools"]


def test_an_own_image_cannot_pass_for_the_shared_one_that_a_profile_lists(owned):
    ci = owned.token("agent", "ci")
    assert build(owned, ci, "box", "RUN touch /own").returncode == 0
    owned.shell("test -e /own", "--image=box", token=ci)
    owned.shell("! test -e /own", "--image=box", "--profile=closed", token=ci)
    owned.shell("! test -e /own", "--image=box")


def test_a_quota_bounds_the_number_and_the_size(owned):
    small = owned.token("small")
    assert "quota" in build(owned, small, "big", "RUN head -c 9000000 /dev/urandom > /big").err
    for name in ("one", "two", "two"):
        assert build(owned, small, name).returncode == 0
    assert "quota" in build(owned, small, "three").err
    owned.output("image", "remove", "one", token=small)
    wait_for(lambda: build(owned, small, "three").returncode == 0)


@pytest.mark.parametrize("role, method, fields, code", [
    ("runner", BUILD, {"dockerfile": "FROM box"}, "authz.denied"),
    ("runner", "Sandboxes/Commit", {"sandbox": "key"}, "authz.denied"),
    ("agent", BUILD, {"dockerfile": "FROM box", "profile": "closed"}, "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "FROM ci/box", "profile": "own"}, "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "FROM debian:12"}, "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "ARG B\nFROM $B", "build_args": {"B": "a.example/b"}},
     "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "FROM box\nCOPY --from=a.example/b / /"}, "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "FROM box\nRUN --mount=from=a.example/b,target=/b true"},
     "image.not_allowed"),
    ("agent", BUILD, {"dockerfile": "FROM box", "allow_hosts": ["*"]}, None),
    ("agent", "ContainerImages/Add", {"source": "docker://a.example/b"}, "image.not_allowed"),
    ("agent", "ContainerImages/Add", {"source": "label", "insecure": True}, None),
])
def test_what_policy_does_not_permit_reaches_no_worker(site, role, method, fields, code):
    site.serve(POLICY, slots=0)
    spy = Spy(site)
    error = site.caller(site.token(role)).refusal(method, name="mine", **fields)
    assert error.category == "denied" and code in (None, error.code)
    spy.assert_heard_nothing()
