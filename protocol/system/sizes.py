"""Sizes in bytes as users type them."""

import re

_SIZE = re.compile(r"(\d{1,15}(?:\.\d*)?)\s*(?:([KMGT])I?B?|(B))?")


def parse_size(text: str, default_unit: str) -> int | None:
    """The bytes in a size such as 512M or 1.5GiB, or None if it is not a positive size.

    A bare number is in `default_unit`: B, K, M, G or T. All units are powers of 1,024.
    """
    if not (match := _SIZE.fullmatch(text.strip().upper())):
        return None
    unit = match[2] or match[3] or default_unit
    return int(float(match[1]) * 1024 ** "BKMGT".index(unit)) or None
