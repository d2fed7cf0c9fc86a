"""A run's results for reading: a Markdown table and an image grid."""

from PIL import Image

from eval.results.protocol import Protocol, is_external
from eval.results.samples import Region, Samples
from eval.results.score import Score
from layoutdiff.io.markdown import escape_markdown, format_markdown_table
from layoutdiff.layout.drawing import draw_layout, make_image_grid
from layoutdiff.paper.rows import find_row

EARLIER = "-earlier-"  # in the key of a superseded score
GRID_ROWS, GRID_REPEATS, GRID_SIDE = 8, 5, 256

type Results = dict[str, Score | str]  # by metric key: its score, or the reason why there is none


def format_table(samples: Samples, results: Results) -> str:
    protocol = samples.protocol
    row = find_row(protocol["data"], protocol["size"])
    paper_fid = f"{row.fid} ({row.protocol.layouts:,} × {row.protocol.repeats})" if row else ""
    rows = []
    for key, result in results.items():
        published = paper_fid if key == "fid" else ""
        if isinstance(result, Score):
            name = f"{result.metric} (earlier)" if EARLIER in key else result.metric
            remarks = [result.format_remarks()]
            if result.inputs_sha256 != samples.inputs_sha256:
                remarks.insert(0, "the images may have changed since")
            value, sample_size = result.format_estimate(), result.format_sample_size()
            rows.append([name, value, published, sample_size, "; ".join(filter(None, remarks))])
        else:
            rows.append([key, "not measured", published, "", result])
    header = ["metric", "value (95% interval)", "the paper's", "sample size", "remarks"]
    title = escape_markdown(f"{protocol['model']} on {protocol['data']}, {protocol['split']}")
    sections = [
        f"# {title}",
        escape_markdown(_describe_protocol(protocol)),
        format_markdown_table(header, rows),
    ]
    for key, result in results.items():
        if isinstance(result, Score) and "by_size" in result.extra and EARLIER not in key:
            sections.append(_format_sizes(result))
    return "\n\n".join(sections) + "\n"


def _format_sizes(score: Score) -> str:
    rows = (
        [name, f"{subset['boxes']:,}", f"{subset['value']:.1f}", f"{subset['real']:.1f}"]
        for name, subset in score.extra["by_size"].items()
    )
    return format_markdown_table(["share of the image's area", "boxes", score.metric, "real images"], rows)


def describe_counts(layouts: int, repeats: int, size: int) -> str:
    return f"{layouts:,} layouts × {repeats} at {size} px"


def describe_sampling(protocol: Protocol) -> str:
    counts = describe_counts(protocol["layouts"], protocol["repeats"], protocol["size"])
    if is_external(protocol):
        return counts
    guidance = f"guidance {protocol['guidance_scale']:g}"
    if weight := protocol.get("autoguidance"):
        guidance += f" and autoguidance {weight:g}"
    return f"{counts}; {protocol['sampler']}, {protocol['steps']} steps, {guidance}"


def _describe_protocol(protocol: Protocol) -> str:
    verdict = "the paper's protocol"
    if not protocol["is_paper_protocol"]:
        reasons = f" ({'; '.join(deviations)})" if (deviations := protocol.get("deviations")) else ""
        verdict = f"NOT the paper's protocol{reasons}, so not comparable with its figures"
    notes = f" Data: {'; '.join(lines)}." if (lines := protocol.get("data_notes")) else ""
    if is_external(protocol):
        source = f"; supplied images {protocol['images_sha256'][:12]}"
    else:
        source = (
            f", seed {protocol['seed']}, {protocol['precision']}; weights {protocol['weights_sha256'][:12]}"
        )
    return f"{describe_sampling(protocol)}{source}. This is {verdict}.{notes}"


def select_names(samples: Samples, count: int) -> list[str]:
    """At most `count` layouts, evenly spaced through the set."""
    names = list(samples.annotations)
    return names[:: max(len(names) // count, 1)][:count]


def make_sample_grid(samples: Samples) -> Image.Image:
    """One row per layout: the layout, its real image and its generated images."""
    image_sets = [samples.real_by_name, *samples.repeats[:GRID_REPEATS]]
    rows = [
        [
            draw_layout(samples.annotations[name].layout, GRID_SIDE),
            *(Region(paths[name]).load() for paths in image_sets),
        ]
        for name in select_names(samples, GRID_ROWS)
    ]
    return make_image_grid(rows, GRID_SIDE)
