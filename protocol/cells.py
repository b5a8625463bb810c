"""Escaping of users' text for CSV files."""


def text_cell(text: str) -> str:
    """Keep a spreadsheet from running it as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
