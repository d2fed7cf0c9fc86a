"""Several runs' scores in one table, beside the figures that the paper's authors published."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from eval.results.latex import format_latex_table
from eval.results.paper import CUSTOM_DATASET
from eval.results.protocol import Protocol
from eval.results.report import EARLIER, describe_counts, describe_sampling
from eval.results.samples import Samples
from eval.results.score import DIRECTIONS, Score
from eval.results.store import read_results
from layoutdiff.io.markdown import escape_markdown, format_markdown_table
from layoutdiff.paper.rows import PAPER_PROTOCOLS, Row, find_row

PUBLISHED_LABEL = "LayoutDiffusion (the paper's figure)"


class Entry(NamedTuple):
    """One row of the table."""

    name: str
    scores: dict[str, Score]  # by metric name
    description: str
    deviations: list[str]
    is_published: bool = False

    @property
    def label(self) -> str:
        return f"{self.name} †" if self.deviations else self.name


def get_current_scores(run: Samples) -> dict[str, Score]:
    """By metric name, the latest score of the run's present images."""
    scores = {}
    for _, score in sorted(read_results(run).items(), key=lambda item: EARLIER not in item[0]):
        if isinstance(score, Score) and score.inputs_sha256 == run.inputs_sha256:
            scores[score.metric] = score
            if (value := score.extra.get("kernel_distance")) is not None:
                interval = score.extra.get("kernel_distance_interval")
                # Release 0.1.0 stored no interval, and its estimate is too low on small sets.
                suffix = "" if "kernel_distance_interval" in score.extra else " (with same-layout pairs)"
                scores[f"Kernel distance{suffix}"] = replace(score, value=value, interval=interval)
    return scores


def list_entries(runs: list[Samples]) -> list[Entry]:
    """The runs, and then the paper's row for each of their protocols and sizes."""
    name_counts = Counter(run.protocol["model"] for run in runs)
    rows = dict.fromkeys(find_row(run.protocol["data"], run.protocol["size"]) for run in runs)
    entries = []
    for run in runs:
        protocol, name = run.protocol, run.protocol["model"]
        label = f"{name} ({run.root.name})" if name_counts[name] > 1 else name
        entries.append(
            Entry(label, get_current_scores(run), describe_sampling(protocol), _list_deviations(protocol))
        )
    return entries + [create_published_entry(row) for row in rows if row]


def _list_deviations(protocol: Protocol) -> list[str]:
    """A custom dataset is left out: all of the runs share it, and the table then has no published figure."""
    if "deviations" in protocol:
        return [deviation for deviation in protocol["deviations"] if deviation != CUSTOM_DATASET]
    is_deviating = protocol["data"] in PAPER_PROTOCOLS and not protocol["is_paper_protocol"]
    return ["other layouts or sampling settings"] if is_deviating else []  # format 1 stored no reasons


def create_published_entry(row: Row) -> Entry:
    description = describe_counts(row.protocol.layouts, row.protocol.repeats, row.size)
    return Entry(PUBLISHED_LABEL, {"FID": Score("FID", row.fid, {})}, description, [], is_published=True)


def get_metric_headers(entries: list[Entry]) -> dict[str, str]:
    """By metric name. An arrow points to the better values."""
    return {name: f"{name} {DIRECTIONS.get(name, '')}".strip() for entry in entries for name in entry.scores}


def list_notes(entries: list[Entry]) -> list[str]:
    notes = []
    if any(score.interval for entry in entries for score in entry.scores.values()):
        notes.append("Intervals are 95% confidence intervals over layouts.")
    if any(entry.is_published for entry in entries):
        notes.append("The paper's figures are as its authors published them, and were not measured here.")
    return notes + [
        f"† {entry.name} is not comparable with the paper's figures: {'; '.join(entry.deviations)}."
        for entry in entries
        if entry.deviations
    ]


def format_markdown(entries: list[Entry]) -> str:
    return "\n\n".join(
        [format_markdown_table(*_tabulate(entries)), *map(escape_markdown, list_notes(entries))]
    )


def format_latex(entries: list[Entry]) -> str:
    return format_latex_table(*_tabulate(entries), list_notes(entries))


def _tabulate(entries: list[Entry]) -> tuple[list[str], list[list[str]]]:
    headers = get_metric_headers(entries)
    rows = [
        [e.label, *(e.scores[n].format_estimate() if n in e.scores else "" for n in headers), e.description]
        for e in entries
    ]
    return ["model", *headers.values(), "samples"], rows
