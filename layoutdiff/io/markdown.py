"""Tables as Markdown. A cell is plain text, whatever characters a method's or class's name has."""

import re
from collections.abc import Iterable, Sequence

# An underscore between two alphanumeric characters is never emphasis.
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")


def escape_markdown(text: str) -> str:
    return MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (map(escape_markdown, row) for row in [header, ["---"] * len(header), *rows])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
