"""Distil Stable Diffusion's decoder into a small one."""

import argparse
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save
from torch import Tensor
from tqdm import tqdm, trange

from layoutdiff import InputError
from layoutdiff.autoencoder import LatentAutoencoder, images_to_tensor
from layoutdiff.autoencoder.small_decoder import SmallDecoder
from layoutdiff.config import SD_VAE, validate_integer
from layoutdiff.data import LayoutDataset, load_dataset
from layoutdiff.errors import NumericalError, exit_on_error
from layoutdiff.io.files import write_bytes
from layoutdiff.io.images import resize_to_square
from layoutdiff.runtime import hardware
from train.data.splits import select_readable_images
from train.optimizers import Muon, split_decoder_parameters

IMAGE_SIDE, BATCH_SIZE, WINDOW_SIDE, LEARNING_RATE = 256, 16, 8, 2e-3


def compute_distillation_targets(teacher: LatentAutoencoder, dataset: LayoutDataset) -> tuple[Tensor, Tensor]:
    """The images' latents [P, 4, h, w], and the teacher's decoding of them [P, 3, H, W]."""
    latents, targets = [], []
    for indices in tqdm(torch.arange(len(dataset)).split(BATCH_SIZE), "teacher"):
        images = [resize_to_square(dataset.load_image(i, IMAGE_SIDE), IMAGE_SIDE) for i in indices.tolist()]
        latents.append(teacher.encode(images_to_tensor(images)))
        targets.append(teacher.decode(latents[-1]).clamp(-1, 1).half())
    return torch.cat(latents), torch.cat(targets)


def compute_local_spectra(x: Tensor) -> Tensor:
    """Each window's Fourier magnitudes, without the phases."""
    windows = x.unfold(2, WINDOW_SIDE, WINDOW_SIDE).unfold(3, WINDOW_SIDE, WINDOW_SIDE)
    return torch.fft.rfft2(windows, norm="ortho").abs()


def compute_distillation_loss(output: Tensor, target: Tensor) -> Tensor:
    """A pixel loss alone gives blur, since the student cannot match a texture's phase. Spectra need none."""
    shift = torch.randint(WINDOW_SIDE, (2,)).tolist()  # a fixed grid of windows would be visible
    output_spectra, target_spectra = (compute_local_spectra(x.roll(shift, (2, 3))) for x in (output, target))
    return F.l1_loss(output, target) + 2 * F.l1_loss(output_spectra, target_spectra)


def distil_decoder(latents: Tensor, targets: Tensor, steps: int, dtype: torch.dtype) -> SmallDecoder:
    torch.manual_seed(0)
    student = SmallDecoder().to(latents.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    hidden_kernels, others = split_decoder_parameters(student)
    optimizers = [
        Muon(hidden_kernels, LEARNING_RATE, 0.05, dtype),
        torch.optim.AdamW(others, LEARNING_RATE, weight_decay=0, fused=True),
    ]
    schedulers = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / (steps / 100), 1 - step / steps))
        for o in optimizers
    ]
    for _ in trange(steps, desc="student", mininterval=5):
        indices = torch.randint(len(latents), (BATCH_SIZE,), device=latents.device)
        with torch.autocast(latents.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            output = student(latents[indices])
        compute_distillation_loss(output.float(), targets[indices].float()).backward()
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()
        student.zero_grad()
    if not all(p.isfinite().all() for p in student.parameters()):
        raise NumericalError(f"the decoder's weights are not finite after {steps} steps")
    return student.requires_grad_(False)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.decoder", description=__doc__)
    parser.add_argument("data", help="the data set's directory")
    parser.add_argument("out", type=Path, help="the .safetensors file to write")
    parser.add_argument("--images", "--photos", type=int, default=2048, help="one in 16 is held out")
    parser.add_argument("--steps", type=int, default=6000)
    args = parser.parse_args(argv)
    if args.out.exists():
        raise InputError(f"{args.out} exists; choose another file")
    steps = validate_integer("--steps", args.steps, 1, 10**9)
    image_count = validate_integer("--images", args.images, 2, 10**5)

    dtype = hardware.choose_dtype(device := hardware.choose_device())
    dataset = load_dataset(args.data, "train").filter_existing_images()
    dataset = select_readable_images(dataset, image_count).require_nonempty()
    if len(dataset) < 2:
        raise InputError(f"{args.data} must have at least 2 readable images, not {len(dataset)}")
    latents, targets = compute_distillation_targets(LatentAutoencoder(SD_VAE, device, dtype), dataset)
    is_held_out = torch.arange(len(latents)) % 16 == 1
    student = distil_decoder(latents[~is_held_out], targets[~is_held_out], steps, dtype)
    write_bytes(args.out, save({k: t.bfloat16().contiguous() for k, t in student.state_dict().items()}))

    outputs = torch.cat([student(z[None]) for z in latents[is_held_out]]).clamp(-1, 1)
    psnr = 10 * math.log10(4 / F.mse_loss(outputs, targets[is_held_out].float()))
    print(f"PSNR against the teacher, on {len(outputs)} held-out images: {psnr:.1f} dB")


if __name__ == "__main__":
    with exit_on_error():
        main()
