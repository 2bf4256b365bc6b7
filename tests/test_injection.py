import ast
import codecs

from hypothesis import given
from hypothesis import strategies as st

from rocmbundle.wheel.injection import inject_activation


@given(
    comments=st.sampled_from(["", "#!/usr/bin/env python\n", "# a\n\n# b\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "latin-1"]),
    docstring=st.sampled_from(["", '"""é\n\nimport no\n"""\n', "('a'\n 'b')  # c\n", "r'a'; x = 1\n"]),
    future=st.sampled_from(
        ["", "from __future__ import annotations\n", "from __future__ import (\n division,\n)\n"]
    ),
    body=st.sampled_from(
        ["", "import os\n", "# only a comment\n", "@dec\ndef f():\n    'x'\n", "'a'.upper()\n", "()\n"]
    ),
    newline=st.sampled_from(["\n", "\r\n"]),
    ends_in_newline=st.booleans(),
)
def test_the_call_comes_first_and_nothing_else_changes(
    comments, encoding, docstring, future, body, newline, ends_in_newline
):
    coding = "# -*- coding: latin-1 -*-\n" * (encoding == "latin-1")
    future *= ";" not in docstring
    text = coding + comments + docstring + future + body
    source = (text if ends_in_newline else text.rstrip("\n")).replace("\n", newline).encode(encoding)

    result = inject_activation(source, "test")

    compile(result, "test", "exec")
    assert ast.get_docstring(ast.parse(result)) == ast.get_docstring(ast.parse(source))
    assert result.startswith(codecs.BOM_UTF8) == (encoding == "utf-8-sig")
    before, _, rest = result.partition(b"from ._rocmbundle import")
    after = rest.partition(b"# added by rocmbundle")[2].partition(b"\n")[2]
    assert (before + after).rstrip() == source.rstrip()
    assert before.decode(encoding).replace("\r", "").startswith(coding + comments.rstrip())
    assert not any(word in before for word in (b"import os", b"@dec", b"upper"))


def test_a_body_in_a_newer_syntax_is_not_parsed():
    assert inject_activation(b'"doc"\nlazy import x\nwhat ? ever $\n', "test").startswith(b'"doc"\nfrom .')
