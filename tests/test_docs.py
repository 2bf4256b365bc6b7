"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rocmbundle
from draw_chart import chart
from helpers import ROCMBUNDLE, install, make_wheel, needs_programs, run_python
from rocmbundle.model.options import gather_options
from standin import debian, example, real, toolchain, wheels

CHECKOUT = wheels.CHECKOUT
PAGES = {path.stem: path for path in sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])}
# Each is followed from top to bottom in a clone, with the stand-in whose binaries can do what it asks.
WALKS = {"README": real, "hip-extension": toolchain, "triton-package": real}
# These need a built wheel, and a HIP that compiles. All other pages make do with look-alikes.
WITH_REAL_HIP = ["api", "checking"]
WITH_LOOK_ALIKES = ["ci", "commands", "math-libraries", "shared-wheels"]
UNTRACKED = (".*", "__pycache__", "build", "dist", "third_party", "wheelhouse", "*.egg-info")
PLACEHOLDER = re.compile(r"(dist|wheelhouse)/my_ext-\S*?\.whl")


def blocks(page, *languages):
    found = re.findall(r"```(\w+)\n(.*?)```", PAGES[page].read_text(), re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def follow(page, *changes):
    """Its commands in one shell, and then its Python, in the folder where they end."""
    texts = {language: "".join(text for _, text in blocks(page, language)) for language in ("sh", "python")}
    for language in texts:
        for old, new in changes:
            texts[language] = re.sub(old, new, texts[language])
    code = f"import rocmbundle\n__file__ = 'example.py'\n{texts['python']}"
    environment = {**os.environ, "PATH": f"{ROCMBUNDLE.parent}:{os.environ['PATH']}"}
    run = subprocess.run(
        ["bash", "-exc", f'{texts["sh"]}\npython -c "$0"', code],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    return run.stdout


def use(stand_in):
    os.environ["ROCMBUNDLE_MIRROR"] = str(stand_in.stand_in() / "amd")
    os.environ["ROCMBUNDLE_OS_MIRROR"] = str(stand_in.stand_in() / "almalinux")
    os.environ["ROCMBUNDLE_ROCM"] = stand_in.RELEASE  # over the examples' own
    return r"\b6\.2\b", stand_in.RELEASE


@pytest.fixture(scope="session")
def index():
    """Folders that stand for PyPI."""
    triton = [wheels.wheel("triton==3.3.1").parent] if sys.version_info < (3, 14) else []
    real.stand_in()
    if debian.is_available():
        toolchain.stand_in()
    return [wheels.for_builds(), *triton]


@pytest.mark.real
@needs_programs("cmake", "perl", "g++")
@pytest.mark.parametrize(
    ("page", "last_words"),
    [
        ("README", "5.4.2 .*/ld.lld .*/hip_runtime.h"),
        ("hip-extension", "compiled saxpy for gfx90a"),
        ("triton-package", r"\d+ bytes of GPU code"),
    ],
)
def test_a_newcomer_can_follow_the_page(page, last_words, index, tmp_path):
    if WALKS[page] is toolchain and not (debian.is_available() or os.environ.get("CI")):
        pytest.skip("needs Debian 12")
    if page == "triton-package" and len(index) == 1:
        pytest.skip("Triton 3.3 has no wheel for this Python")
    shutil.copytree(CHECKOUT, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(*UNTRACKED))
    os.environ.update(HOME=str(tmp_path), PIP_NO_INDEX="1", PIP_FIND_LINKS=" ".join(map(str, index)))

    assert re.search(last_words, follow(page, use(WALKS[page])))
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.mark.real
@pytest.mark.parametrize("page", WITH_REAL_HIP)
def test_the_examples_that_compile_a_kernel_run(page, index, tmp_path):
    release = use(real)
    wheel = example.build_wheel(rocmbundle.fetch(rocm=real.RELEASE).path, Path.cwd())
    paths = {"dist": wheel, "wheelhouse": rocmbundle.vendor(wheel)}
    Path(".venv").symlink_to(sys.prefix)

    follow(
        page,
        release,
        (PLACEHOLDER, lambda match: str(paths[match[1]])),
        (r"(rocmbundle doctor[^#\n]*)", r"\1 || [ $? = 1 ] "),  # it rightly finds no GPU
    )
    shutil.rmtree(tmp_path, ignore_errors=True)


@needs_programs("cmake")
@pytest.mark.parametrize("page", WITH_LOOK_ALIKES)
def test_the_other_commands_run(page, package, tmp_path):
    wheel = make_wheel(Path("dist"), package)
    Path("CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.21)\nproject(demo NONE)")
    os.environ["GITHUB_ENV"] = str(tmp_path / "variables")

    follow(page, (PLACEHOLDER, str(wheel)), ("(rocmbundle verify.*)", r"\1 || [ $? = 1 ]"))  # no real hiprtc


def test_the_example_for_the_inside_of_a_wheel_runs(package, bundle, tmp_path):
    ((_, text),) = blocks("run-time", "python")
    wheel = make_wheel(tmp_path, package | {"demo/__init__.py": text.encode()})
    site = install(rocmbundle.vendor(wheel, inject=False, component="headers"), tmp_path / "site")

    assert run_python("import demo; result = (demo.headers / 'hip').is_dir()", site=site)[0]


def test_no_page_has_examples_that_never_run():
    run = {*WALKS, *WITH_REAL_HIP, *WITH_LOOK_ALIKES, "run-time"}

    assert {page for page in PAGES if blocks(page, "sh", "python")} - run == {"architecture"}


@pytest.mark.parametrize(
    "text", [text for page in PAGES for _, text in blocks(page, "toml") if "[tool.rocmbundle]" in text]
)
def test_each_table_of_settings_is_valid(text, project):
    checksums = (f"sha256={number:064}" for number in range(9))
    Path("pyproject.toml").write_text(re.sub(r"sha256=\.\.\.", lambda _: next(checksums), text))

    assert gather_options(project, {}).component


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_each_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_chart_shows_the_figures_of_its_page():
    drawn = chart(PAGES["speed"].read_text())

    assert drawn.count("#2b6cb0") == PAGES["speed"].read_text().count("x** |") > 0
    assert (CHECKOUT / "docs/speed.svg").read_text() == drawn, "run scripts/draw_chart.py"
