"""Whether synthetic images help a detector that has 40 real training images of BCCD.

    git clone https://github.com/Shenggan/BCCD_Dataset
    python -m benchmarks.synthesis BCCD_Dataset/BCCD runs/bccd

Every stage resumes. Processes with different `--arms` or `--seeds` can train side by side.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.detector import CopyPaste, Detector, Example, compute_ap, load_examples
from layoutdiff.data import load_dataset
from layoutdiff.io.files import write_json
from layoutdiff.io.markdown import format_markdown_table
from layoutdiff.runtime.hardware import choose_device
from layoutdiff.runtime.process import configure_allocator
from layoutdiff.synthesis.writer import CocoWriter

REAL_IMAGE_COUNT = 40
MODES = ("scene", "inpaint")
# Half of each batch is real. The arms differ in the other half.
ARMS = {
    "ordinary": "ordinary augmentation",
    "copy-paste": "with copy-paste",
    "scene": "with synthesized scenes",
    "inpaint": "with inpainted images",
    "all-real": "with all of the real training images",
}
BASELINES = ("ordinary", "copy-paste")
HELD_OUT_SPLITS = ("test", "val")


def write_real_subset(args: argparse.Namespace) -> None:
    """The only images that the generator and the verifier see."""
    dataset = load_dataset(args.bccd).subsample(REAL_IMAGE_COUNT)
    class_names = dict(enumerate(map(str, dataset.vocabulary.names), start=1))
    with CocoWriter(args.out / "real", class_names, ["train"], "A subset of BCCD") as writer:
        for index in range(len(dataset)):
            if not writer.has_annotations("train", (path := dataset.get_path(index)).stem):
                writer.add_real_image(path, "train", path.stem, dataset.get_layout(index))


def get_finetune_argv(args: argparse.Namespace) -> list[str]:
    return ["finetune", f"data={args.out / 'real'}", f"out={args.out / 'model'}", *args.finetune]


def get_synthesize_argv(args: argparse.Namespace, mode: str) -> list[str]:
    paths = [str(args.out / "real"), f"--model={args.out / 'model'}", f"--out={args.out / mode}"]
    return ["synthesize", *paths, f"--mode={mode}", f"--count={args.count}", *args.synthesize.split()]


def train_detector(args: argparse.Namespace, arm: str, seed: int) -> None:
    device, start_time = choose_device(), time.perf_counter()
    dataset = load_dataset(args.out / "real")
    labels = list(map(str, dataset.vocabulary.names))
    real = additional = load_examples(dataset, labels, device)
    if arm not in BASELINES:
        additional = load_examples(
            load_dataset(args.out / arm if arm in MODES else args.bccd), labels, device
        )
    copy_paste, rng = CopyPaste(real) if arm == "copy-paste" else None, np.random.default_rng(seed)

    def sample_batch() -> list[Example]:
        first, second = (
            [examples[index] for index in rng.integers(len(examples), size=args.batch_size // 2)]
            for examples in (real, additional)
        )
        return first + ([copy_paste(example, rng) for example in second] if copy_paste else second)

    torch.manual_seed(seed)
    detector, scores = Detector(len(labels), device).fit(sample_batch, args.steps, args.cached_batches), {}
    for split in HELD_OUT_SPLITS:
        examples = load_examples(load_dataset(args.bccd, split), labels, device)
        scores[split] = compute_ap(examples, detector.detect_objects(examples), labels)
    seconds = time.perf_counter() - start_time
    result = {
        "steps": args.steps,
        "batch_size": args.batch_size,
        "images": len(additional),
        "seconds": seconds,
    }
    write_json(get_result_path(args, arm, seed), result | scores)
    print(f"{arm}, seed {seed}: {seconds:.0f} s", flush=True)


def get_result_path(args: argparse.Namespace, arm: str, seed: int) -> Path:
    return (
        args.out / "results" / f"{arm}-{args.steps}x{args.batch_size}-{args.cached_batches}-seed{seed}.json"
    )


def print_table(args: argparse.Namespace, split: str) -> None:
    """The mean and the standard deviation over seeds."""
    rows, means = [], {}
    for arm, description in ARMS.items():
        paths = [get_result_path(args, arm, seed) for seed in args.seeds]
        if scores := [json.loads(path.read_text())[split] for path in paths if path.exists()]:
            columns = {name: [score[name] for score in scores] for name in scores[0]}
            means[arm] = statistics.mean(columns["AP"])
            cells = [
                f"{statistics.mean(values):.1f}"
                + (f" ± {statistics.stdev(values):.1f}" if values[1:] else "")
                for values in columns.values()
            ]
            rows.append([description, str(len(scores)), *cells])
    header = [f"{split} split", "seeds", *columns]
    print(f"\n{format_markdown_table(header, rows)}\n")
    for mode in (mode for mode in MODES if means.keys() >= {mode, *BASELINES}):
        print(
            f"{mode}: {means[mode] - max(map(means.__getitem__, BASELINES)):+.1f} AP over the better baseline"
        )


def parse_arguments(argv: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bccd", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--arms", nargs="+", choices=list(ARMS), default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the detector")
    parser.add_argument("--steps", type=int, default=500, help="of the detector")
    parser.add_argument("--batch-size", type=int, default=16, help="of the detector")
    parser.add_argument(
        "--cached-batches", type=int, default=0, help="freeze the backbone, and repeat this many"
    )
    parser.add_argument("--count", type=int, default=200, help="synthetic images per mode")
    parser.add_argument("--synthesize", metavar="OPTIONS", default="", help="more options for that command")
    parser.add_argument("--finetune", metavar="KEY=VALUE", nargs="*", default=[], help="the trainer's keys")
    return parser.parse_args(argv)


def main() -> None:
    args = parse_arguments()
    configure_allocator()
    write_real_subset(args)
    for arm in args.arms:
        seeds = [seed for seed in args.seeds if not get_result_path(args, arm, seed).exists()]
        if seeds and arm in MODES:
            subprocess.run([sys.executable, "-m", "train", *get_finetune_argv(args)], check=True)
            subprocess.run([sys.executable, "-m", "layoutdiff", *get_synthesize_argv(args, arm)], check=True)
        for seed in seeds:
            train_detector(args, arm, seed)
    for split in HELD_OUT_SPLITS:
        print_table(args, split)


if __name__ == "__main__":
    main()
