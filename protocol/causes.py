"""Which causes of failure are the same but for a number, a path or a quoted value."""

import re

_VARYING = re.compile(
    r"""(?P<code>\b(?:status|code|signal|errno)\ -?\d+\b)  # these tell failures apart
    | (?<![^\s'"(\[=]) [^\s/'"(\[=]* / [^\s:,'")\]]+       # a path
    | (?<!\w) (?: '[^'\n]{0,200}' | "[^"\n]{0,200}" )
    | (?<![\w-]) [\w-]+ (?: \.[a-z]\w{0,4} )+ (?=:|$)      # a file's name, as programs quote it
    | -? (?<!\w) \w*? \d \w* (?: [.,+-] \d \w* )*          # a word with a digit
    """,
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)


def cause_pattern(text: str) -> str:
    """The text with `…` for each part that may differ from one instance to the next."""
    return _VARYING.sub(lambda found: found["code"] or "…", text)
