"""Text that a spreadsheet would run as a formula (CSV injection, CWE-1236).

It is written after an apostrophe, which reading takes off again. A spreadsheet may split a line at
semicolons or tabs instead of commas, so what follows one of those is guarded too.
"""

import re

_END = r" *(?:$|[;\t\r\n])"
# After a sign, these compute nothing: more signs, a number, or words that are no cell's address.
_ORDINARY = (
    rf"[-+/ ]*{_END}|[\d.,]+(?:[eE][-+]?\d+)? ?%?{_END}"
    rf"|(?! *\$?[A-Za-z]{{1,3}}\$?\d+{_END})[\w .]*{_END}"
)
_FORMULA = rf"'* *(?:[=@＝＠＋－]|[-+](?!{_ORDINARY}))"
_START = r"(?:^|(?<=[;\t\r\n]))"
_BARE = re.compile(rf"{_START}(?={_FORMULA})")
_GUARDED = re.compile(rf"{_START}'(?={_FORMULA})")
SUSPECT = r"(?s:(?:.*[;\t\r\n])?'* *[-+=@＝＠＋－].*)"  # a quick first test, for `matching`


def guarded(text: str) -> str:
    """The text as it is written."""
    return _BARE.sub("'", text)


def unguarded(text: str) -> str:
    """The text as it was before `guarded`."""
    return _GUARDED.sub("", text)
