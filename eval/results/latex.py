"""Tables as LaTeX. A cell is plain text, whatever characters a method's or class's name has."""

from collections.abc import Iterable, Sequence

LATEX_ESCAPES = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*-'"}  # they could extend `\\`, or form a ligature
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "≈": r"$\approx$",
        "×": r"$\times$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)


def escape_latex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX_ESCAPES)


def format_latex_table(header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str]) -> str:
    """A float with the rules of `booktabs`, which `graphicx` shrinks if it is wider than the text."""
    first, *others = (" & ".join(map(escape_latex, row)) + r" \\" for row in [header, *rows])
    lines = [
        r"% \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        *[r"\toprule", first, r"\midrule", *others, r"\bottomrule"],
        r"\end{tabular}}",
        rf"\caption{{{escape_latex(' '.join(notes))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
