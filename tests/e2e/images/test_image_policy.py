"""Images pass the gate, and jobs go to the workers that have them."""

import pytest

from support.held import Held, folders_of
from support.images import ImageSite
from support.product import ROLES, wait_for
from support.spy import Spy

OTHER_DIGEST = "sha256:" + "0" * 64
POLICY = ROLES + f"""
profiles:
  listing: {{images: [box]}}
  pinning: {{images: ["box@{OTHER_DIGEST}"]}}
  choosing: {{image: box}}
  wide: {{image: box, images: ["*", "box@{OTHER_DIGEST}"]}}
  open: {{images: "*"}}
"""


@pytest.mark.parametrize("profile, image", [
    ("default", "box"), ("listing", "other"), ("listing", "bo"), ("choosing", "other"),
    ("pinning", "box@sha256:" + "1" * 64), ("wide", "box@sha256:" + "1" * 64),
])
def test_an_image_that_the_profile_does_not_list_reaches_no_worker(site, profile, image):
    site.serve(POLICY, slots=0)
    spy = Spy(site)
    caller = site.caller(site.token("agent"))
    for method, fields in {"Jobs/Submit": {"shell": "true"},
                           "Sandboxes/Acquire": {"sandbox": "key"}}.items():
        error = caller.refusal(method, profile=profile, image=image, **fields)
        assert (error.code, error.category, error.target) == ("image.not_allowed", "denied", image)
    spy.assert_heard_nothing()
    assert not caller.call("Sandboxes/List").sandboxes


def test_a_profile_permits_pins_and_chooses_images(site, layout):
    reference = "box@" + site.add("box", layout)["digest"]
    site.serve(POLICY)
    for arguments in (["--profile=listing", "--image=box"], ["--profile=open", "--image=box"],
                      ["--profile=listing", "--image", reference], ["--profile=choosing"],
                      ["--profile=choosing", "--sandbox=key", "--user=root"], ["--sandbox=key"]):
        assert site.result(*arguments, "true")["image"] == reference, arguments
    assert site.result("--profile=listing", "true")["image"] == ""
    for arguments in (["--profile=pinning", "--image=box"], ["--profile=wide"]):
        assert site.result(*arguments, "true")["error"]["target"] == f"box@{OTHER_DIGEST}"


def test_a_running_job_ends_when_its_image_is_taken_off_the_profile(site, layout):
    site.add("box", layout)
    site.serve(POLICY)
    job_id = site.submit("echo up; sleep 600", "--profile=listing", "--image=box")
    site.await_output(job_id, "up")
    site.write(site.config, POLICY.replace("[box]", "[]"))
    site.output("reload")
    assert site.wait(job_id)["error"]["code"] == "image.not_allowed"


@pytest.mark.parametrize("settings, problem", [
    ("images: [Box]", "not the name of an image"), ("image: '*'", "not the name of an image"),
    ("image: box, executables: [sh]", "pin the host's programs"),
])
def test_a_profile_that_cannot_hold_is_refused(site, settings, problem):
    site.write(site.config, f"schema_version: 1\nprofiles: {{odd: {{{settings}}}}}")
    assert problem in site.command("policy", "check").err


def test_jobs_and_sandboxes_go_to_the_worker_that_has_the_image(site, layout):
    site.serve(POLICY)
    token = site.output("token", "create", "--name=w", "--worker=default").strip()
    with ImageSite() as far:
        far.worker("--broker", f"ipc://{site.state}/broker.sock", token=token)
        wait_for(lambda: len(site.status()["workers"]) == 2)
        reference = "box@" + far.add("box", layout)["digest"]
        wait_for(lambda: [reference] in [worker["images"] for worker in site.status()["workers"]])

        results = site.batch([{"shell": "true", "profile": "choosing"}, {"shell": "true"}] * 10)
        assert [result["image"] for result in results] == [reference, ""] * 10
        assert {result["verdict"] for result in results} == {"ok"}
        for held in (Held(site), Held(site)):
            assert held.shell("echo $GREETING", profile="choosing") == "hello\n"
            site.output("sandbox", "release", held.key)
        wait_for(lambda: not folders_of(far))
        site.clear()
        far.clear()
        wait_for(lambda: not any(worker["images"] for worker in site.status()["workers"]))
