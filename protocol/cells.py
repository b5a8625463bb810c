"""Users' text on its way into a CSV file."""


def text_cell(text: str) -> str:
    """Keep a spreadsheet from running it as a formula."""
    return (
        f"'{text}"
        if text.lstrip()[:1] in ("=", "+", "-", "@") or text[:1] in ("\t", "\r")
        else text
    )
