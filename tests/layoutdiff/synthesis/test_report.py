from collections import Counter

from markdown_it import MarkdownIt

from layoutdiff.synthesis.report import Tally, format_report


def test_a_class_name_stays_text():
    label = "<img src=x> | [a](b) *c*"
    html = MarkdownIt().enable("table").render(format_report([], Counter({label: 2}), Tally(), {}))
    assert "<td>&lt;img src=x&gt; | [a](b) *c*</td>\n<td>2</td>" in html
