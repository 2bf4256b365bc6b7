"""bundle.json. Users keep bundles, so the text of each format below must open for good."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocmbundle.bundle.description import Description
from rocmbundle.model.errors import BundleError

FORMAT_1 = """{
 "format": 1, "release": "6.2.0", "distro": "el8", "os_libs": "repo", "components": ["hsa"],
 "packages": [{"repository": "rocm", "name": "hsa-rocr", "version": "1.14.0.60200-66.el8",
   "path": "rocm/el8/6.2/main/hsa-rocr-1.14.0.60200-66.el8.x86_64.rpm", "size": 9,
   "checksum": "sha256:0000000000000000000000000000000000000000000000000000000000000000"}],
 "files": {
  "lib/libhsa-runtime64.so": {"link": "libhsa-runtime64.so.1"},
  "lib/libhsa-runtime64.so.1": {
   "sha256": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", "size": 0, "package": 0}
 }
}"""


def read(text):
    Path("bundle.json").write_text(text, encoding="utf-8")
    return Description.read(Path())


@pytest.mark.parametrize("text", [FORMAT_1, "\ufeff" + FORMAT_1.replace("\n", "\r\n")])
def test_format_1_opens_whole(text):
    assert json.loads(read(text).to_json()) == {**json.loads(FORMAT_1), "signatures_checked": False}


def test_a_format_1_bundle_is_recognised_and_can_be_replaced(cli):
    Path("lib").mkdir()
    Path("lib/libhsa-runtime64.so.1").touch()
    Path("lib/libhsa-runtime64.so").symlink_to("libhsa-runtime64.so.1")
    read(FORMAT_1)
    Path("old").mkdir()
    for name in ("lib", "bundle.json"):
        Path(name).rename(f"old/{name}")

    same = ["fetch", "--dest", "old", "--rocm", "6.2", "--component", "hsa"]
    assert "already holds" in cli(*same, "--no-signatures").err
    assert "no check of signatures, so it is fetched again" in cli(*same).err
    assert "Fetched ROCm 7.2.4" in cli("fetch", "--dest", "old").err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FORMAT_1.replace('"format": 1', '"format": 2'), "from a newer rocmbundle"),
        (FORMAT_1.replace('"lib/libhsa-runtime64.so"', '"../x"'), "not a path inside the bundle"),
        (FORMAT_1[:99], "is damaged"),
        ("[" * 100_000, "is damaged"),
    ],
    ids=["newer", "escaping", "cut", "nested"],
)
def test_an_unusable_description_is_refused(text, words):
    with pytest.raises(BundleError, match=words):
        read(text)


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, True, -5, 1.5, "", "x", [], [[]], {}, {"a": 1}]))
def test_any_wrong_value_is_refused_or_survives_a_round_trip(data, value):
    document = parent = json.loads(FORMAT_1)
    while True:
        key = data.draw(st.sampled_from(range(len(parent)) if isinstance(parent, list) else sorted(parent)))
        if not isinstance(parent[key], (list, dict)) or data.draw(st.booleans()):
            break
        parent = parent[key]
    parent[key] = value

    with contextlib.suppress(BundleError):
        description = read(json.dumps(document))
        assert Description.read(Path()) == description == read(description.to_json().decode())
