"""A compiler on an image is the image's own, so nothing that the host's compiler left applies."""

import json

from support.product import wait_for

TOY = {"source": "main.toy", "compile": ["sh", "{source}", "{build}"], "reuse": True,
       "run": ["sh", "-c", "cat {build}/out"],
       "cache": {"build": "echo host > {build}/entry", "after": 1, "exact": True}}


def test_an_image_gets_neither_the_hosts_cache_nor_its_compilations(site, layout):
    site.add("box", layout)
    site.serve(json.dumps({"schema_version": 1, "enforcement": "best_effort",
                           "languages": {"toy": TOY}, "profiles": {"default": {"images": "*"}}}))
    job = {"language": "toy", "code": "cat /.sandgate-cache/entry /opt/old/note > $1/out; true"}
    site.batch([{**job, "code": "true"}])
    wait_for(lambda: any(site.state.glob("cache/compilers/*/record")))

    results = [site.batch([{**job, **more}])[0] for more in ({}, *[{"image": "box"}] * 2)]
    assert [result["stdout"] for result in results] == ["host\n", *["from the image\n"] * 2]
    assert results[2]["compile"]["usage"]["reused"]
