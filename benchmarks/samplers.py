"""The distance of cheap sampling settings from a many-step, fully guided solution, on trained weights."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from layoutdiff import LayoutDiffusionPipeline, save_png
from layoutdiff.autoencoder import images_to_tensor
from layoutdiff.config import SAMPLERS, Sampling
from layoutdiff.data import load_dataset
from layoutdiff.diffusion.guidance import ALL_SIGMAS
from layoutdiff.layout.drawing import draw_layout, make_image_grid
from layoutdiff.pipeline.sampling import create_denoiser
from layoutdiff.runtime.process import configure_allocator


def list_candidates(default: Sampling) -> dict[str, Sampling]:
    multistep = default.override("dpm-solver++")
    guided = replace(multistep, guidance_interval=ALL_SIGMAS)
    return {
        "the reference: 2M, 100 steps": replace(guided, steps=100),
        "the paper's: dpm-solver, 25": guided.override("dpm-solver"),
        "the model's default": default,
        "2M, 10 steps, all guided": replace(guided, steps=10),
        "2M, 15 steps, σ 0.2 to 7": replace(multistep, steps=15, guidance_interval=(0.2, 7)),
        "DDIM, 10 steps": guided.override("ddim", 10),
        "dpm-solver, 10": guided.override("dpm-solver", 10),
        "2M, 21 steps, unguided": replace(multistep, steps=21, guidance_scale=1),
    }


def count_passes(pipe: LayoutDiffusionPipeline, sampling: Sampling) -> int:
    denoiser = create_denoiser(pipe, [], sampling)
    sigmas = SAMPLERS[sampling.sampler].get_sigmas(denoiser.schedule, sampling.steps)[:-1]
    if denoiser.get_one_pass_predictor():
        return len(sigmas)
    return sum(1 + denoiser.is_guided(sigma) for sigma in sigmas)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="a data set, for its validation layouts")
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--sheet", type=Path, help="write an image grid with one row per setting")
    args = parser.parse_args()

    configure_allocator()
    pipe = LayoutDiffusionPipeline.from_pretrained(args.model)
    dataset = (
        load_dataset(args.data, "val").filter_by_vocabulary(pipe.config.vocabulary).subsample(args.count)
    )
    layouts = [dataset.get_layout(i, pipe.config.architecture.max_objects) for i in range(len(dataset))]
    rows = [[draw_layout(layout, 256) for layout in layouts]]
    print(f"{'setting':<32}passes   RMS error, of 255")
    for name, sampling in list_candidates(pipe.config.sampling).items():
        rows.append(list(pipe.generate(layouts, range(len(layouts)), sampling)))
        differences = 127.5 * (images_to_tensor(rows[-1]) - images_to_tensor(rows[1]))
        errors = differences.square().mean(dim=(1, 2, 3)).sqrt()
        pass_count = count_passes(pipe, sampling)
        standard_error = torch.std(errors) / len(errors) ** 0.5
        print(f"{name:<32}{pass_count:6}   {errors.mean():.1f} ± {standard_error:.1f}", flush=True)
    if args.sheet:
        save_png(make_image_grid([row[:10] for row in rows], 128), args.sheet)


if __name__ == "__main__":
    main()
