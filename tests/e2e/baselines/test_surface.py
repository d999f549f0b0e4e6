"""Nothing that a release made public has been removed or changed. Additions pass."""

import json
import shutil

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from baselines import surface
from support.product import PROJECT
from support.tools import tool

# Stores hold internal messages, so their numbers and types must last, though not their names.
WIRE_RULES = json.dumps({"version": "v2", "breaking": {"use": ["WIRE"]}})
# Buf matches messages by name, so it would not compare these with what they were in the baseline.
INTERNAL = ".sandgate.internal.v1."
RENAMED = {
    "Bulletin": "PeerStatus", "Consent": "ApprovalRecord", "Footing": "GrantSnapshot",
    "Hop": "ForwardedCall", "HopAnswer": "ForwardedCallAnswer", "HopCall": "ForwardedRequest",
    "Tenancy": "SandboxRecord", "Ticket": "JobMetadata", "Warmth": "WarmSettings",
}


@pytest.mark.parametrize("lister", surface.LISTS, ids=lambda lister: lister.__name__)
def test_every_name_is_still_there(shared, lister):
    present = set(lister(shared))
    assert surface.missing(lister, present | {"an addition"}) == []

    first = surface.path_of(lister).read_text().splitlines()[0]
    assert surface.missing(lister, present - {first}) == [first]


def baseline_with_todays_names(site):
    baseline = FileDescriptorSet.FromString((surface.BASELINES / "schema.binpb").read_bytes())
    messages = [message for file in baseline.file if f".{file.package}." == INTERNAL
                for message in file.message_type]
    for message in messages:
        message.name = RENAMED.get(message.name, message.name)
        for field in message.field:
            if field.type_name.startswith(INTERNAL):
                outer, *inner = field.type_name.removeprefix(INTERNAL).split(".")
                field.type_name = INTERNAL + ".".join([RENAMED.get(outer, outer), *inner])
    return site.write("baseline.binpb", baseline.SerializeToString())


def breaks(site, folder):
    """What Buf objects to, by the rules of proto/buf.yaml and then by those for stored bytes."""
    command = [tool("buf"), "breaking", "--against", baseline_with_todays_names(site)]
    runs = [site.spawn([*command, *more], cwd=folder) for more in ([], ["--config", WIRE_RULES])]
    said = [b"".join(run.communicate()).decode() for run in runs]
    assert [run.returncode != 0 for run in runs] == [text != "" for text in said]
    return "".join(said)


def test_the_schema_is_compatible(site):
    assert breaks(site, PROJECT / "proto") == ""


def test_a_changed_schema_is_noticed_and_an_addition_is_not(site):
    copy = shutil.copytree(PROJECT / "proto", site.home / "proto")
    for name, old, new in [
        ("v1/jobs.proto", "string cwd = 11;", "string folder = 11; string added = 999;"),
        ("internal/v1/records.proto", "uint64 used_ms = 7;", "string used_ms = 7;"),
    ]:
        path = copy / "sandgate" / name
        path.write_text(path.read_text().replace(old, new))
    said = breaks(site, copy)
    assert '"cwd"' in said and '"used_ms"' in said and "added" not in said
