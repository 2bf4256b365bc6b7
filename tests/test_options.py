import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmbundle import Release
from rocmbundle.model.options import Options, gather_options
from rocmbundle.runtime.errors import UsageError


@pytest.fixture
def options_from(project):
    def gather(table="", environ=None, **arguments):
        (project / "pyproject.toml").write_bytes(f"\ufeff[tool.rocmbundle]\r\n{table}\r\n".encode())
        return gather_options(project, environ or {}, **arguments)

    return gather


def test_a_flag_beats_a_variable_which_beats_the_table(options_from):
    table = 'rocm = "6.1"'

    assert options_from(table, {"ROCMBUNDLE_ROCM": "6.3"}, rocm="6.4").rocm == (6, 4)
    assert options_from(table, {"ROCMBUNDLE_ROCM": "6.3", "ROCM_VERSION": "6.2"}).rocm == (6, 3)
    assert options_from(table, {"ROCMBUNDLE_ROCM": "", "ROCM_VERSION": "6.2"}).rocm == (6, 2)
    assert options_from(table).rocm == (6, 1)
    assert options_from() == Options()


@pytest.mark.parametrize("value", ["lld,device-libs", " LLD ; Device_Libs\r\n", ["device-libs", "lld lld"]])
def test_components_are_read_as_people_type_them(options_from, value):
    assert options_from(component=value).component == ("lld", "device-libs")


def test_a_folder_in_the_table_is_relative_to_the_project(options_from, project):
    options = options_from('mirror = "m"\ninject = false', {"ROCMBUNDLE_OS_MIRROR": "o"})

    assert (options.mirror, options.os_mirror, options.inject) == (str(project / "m"), "o", False)


@pytest.mark.parametrize(
    ("table", "environ", "words"),
    [
        ("rocm = 7.10", {}, "tool.rocmbundle.rocm: expected text in quotes"),
        ("components = ['hip']", {}, "unknown key 'components'. Did you mean 'component'?"),
        ("os_libs = 'host'", {}, "Did you mean 'os-libs'?"),
        ("rocm = ", {}, "pyproject.toml as TOML"),
        (
            "",
            {"ROCMBUNDLE_OS_LIBS": "hots"},
            "$ROCMBUNDLE_OS_LIBS: unknown source of system libraries 'hots'",
        ),
        ("", {"ROCM_VERSION": "6"}, "$ROCM_VERSION: '6' is not a ROCm release"),
    ],
)
def test_a_bad_setting_is_named_with_its_source(options_from, table, environ, words):
    with pytest.raises(UsageError) as caught:
        options_from(table, environ)

    assert words in str(caught.value)


@given(
    st.lists(st.integers(0, 999), min_size=2, max_size=3),
    st.sampled_from(["{}", " {}\r\n", "v{}", "ROCm-{}"]),
)
def test_a_release_reads_back(numbers, spelling):
    assert Release.parse(spelling.format(".".join(map(str, numbers)))) == tuple(numbers)


@given(st.text("0123456789.-² _x", max_size=12))
def test_no_part_of_a_release_is_silently_dropped(text):
    try:
        release = Release.parse(text)
    except UsageError:
        return
    assert str(release) == text.strip().removeprefix("-")


def test_a_release_from_the_variable_of_amds_images_is_announced(cli):
    os.environ["ROCM_VERSION"] = "6.2"

    assert "$ROCM_VERSION asks for ROCm 6.2" in cli("fetch").err


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("100MB", 10**8),
        (" 100 mb", 10**8),
        ("100M", 10**8),
        ("1.5GB", 15 * 10**8),
        ("100MiB", 100 << 20),
        (512, 512),
    ],
)
def test_a_size_is_read_as_people_write_it(options_from, text, size):
    assert options_from(max_size=text).max_size == size


@pytest.mark.parametrize(
    "arguments",
    [{"max_size": "1,5GB"}, {"max_size": "-1"}, {"max_size": "MB"}, {"lib_sdir": "/../x"}],
    ids=str,
)
def test_a_size_or_a_folder_that_is_none_is_refused(options_from, arguments):
    with pytest.raises(UsageError, match=r"--max-size|--lib-sdir"):
        options_from(**arguments)
