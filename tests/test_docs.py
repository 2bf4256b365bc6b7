"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from helpers import make_wheel

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
COMMANDS = sorted(
    {
        line.partition("  #")[0].strip()
        for page in PAGES
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
        for line in block.splitlines()
        # verify and doctor rightly find fault with look-alikes, and `run` would replace this process.
        if re.match(r"rocmbundle (?!verify|doctor|run|env.*>>)", line)
    }
)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_succeeds(cli, command, package):
    wheel = make_wheel(Path("dist"), package)
    assert cli("lock", "--rocm", "6.2").status == cli("fetch").status == 0
    words = [wheel if word.endswith(".whl") else word for word in shlex.split(command)[1:]]

    result = cli(*words)

    assert result.status == 0, result.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
