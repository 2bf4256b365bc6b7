import json
import subprocess
import sys
from pathlib import Path

from helpers import install, run_python
from rocmbundle.model.manifests import catalogue
from rocmbundle.model.sources import generation_of, generations, known_releases, newest_release

CHECKOUT = Path(__file__).parents[1]


def test_list_shows_the_releases_and_components(cli):
    text, report = cli("list").out, json.loads(cli("list", "--json").out)

    assert (report["releases"][0], report["releases"][-1][:4]) == ("5.4.2", "10.2")
    assert [each["name"] for each in report["components"] if each["default"]] == [
        "hip",
        "lld",
        "headers",
        "device-libs",
    ]
    assert {*report["releases"], *report["distros"], *catalogue().components} <= set(text.split())


def test_the_manifests_agree_with_one_another():
    assert list(known_releases()) == sorted(set(known_releases()))
    for generation in generations():
        assert set(generation.packages) == set(catalogue().components)
        assert set(generation.last_release_with.values()) <= set(generation.releases)
        assert all(generation_of(release) is generation for release in generation.releases)
    assert not [name for name in catalogue().uncovered_libraries if catalogue().is_rocm(f"lib{name}.so")]


def test_the_newest_release_for_a_wheel_has_all_its_libraries():
    assert newest_release(["libamdhip64.so.5", "libhsa-runtime64.so.1"])[0] == 5
    assert newest_release(["libamdhip64.so.6", "libamd_comgr.so.2"])[:2] == (6, 3)


def test_a_wheel_built_from_the_sdist_carries_the_manifests(tmp_path):
    def build(target, source):
        command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", tmp_path / target]
        subprocess.run(command, cwd=source, check=True, capture_output=True)
        return next((tmp_path / target).iterdir())

    subprocess.run(["tar", "-xf", build("sdist", CHECKOUT), "--strip-components=1"], check=True)
    site = install(build("wheel", "."), tmp_path / "site")
    code = (
        f"sys.path.insert(0, {str(site)!r}); from rocmbundle.model import sources\n"
        "result = [sources.__file__, len(sources.known_releases())]"
    )

    assert run_python(code)[0] == [str(site / "rocmbundle/model/sources.py"), len(known_releases())]
