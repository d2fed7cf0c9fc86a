"""The discriminator that makes a decoder generate texture, and how its loss is balanced with the others."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.2


class Discriminator(nn.Module):
    """Scores each latent cell's pixels, given the latents: 1 for real ones, and 0 for decoded ones."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(8, 64, 4, stride=2, padding=1),
            nn.LeakyReLU(SLOPE),
            nn.Conv2d(64, 128, 4, stride=2, padding=1),
            nn.LeakyReLU(SLOPE),
            nn.Conv2d(128, 256, 4, stride=2, padding=1),
        )
        self.latents = nn.Conv2d(4, 256, 3, padding=1)
        self.head = nn.Sequential(
            nn.LeakyReLU(SLOPE), nn.Conv2d(256, 256, 3, padding=1), nn.LeakyReLU(SLOPE), nn.Conv2d(256, 8, 1)
        )
        for module in (*self.body, *self.head[:-1]):
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, SLOPE)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        """Pixels [B, 3, 8h, 8w] and latents [B, 4, h, w] → [B, h, w]."""
        detail = 4 * (x - F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))  # texture is otherwise faint
        x = F.pad(torch.cat([x, detail], dim=1), (0, 0, 0, 0, 0, 2))  # tensor cores need 8 channels
        h = self.body(x.contiguous(memory_format=torch.channels_last)) + 0.5 * self.latents(z)
        return self.head(h).float().mean(dim=1)


def balance_gradients(weighted_losses: list[tuple[float, Tensor]], x: Tensor) -> Tensor:
    """A gradient at `x` to which each loss contributes a norm equal to its weight (Défossez et al. 2022)."""
    gradients = [(weight, torch.autograd.grad(loss, x)[0]) for weight, loss in weighted_losses]
    return torch.stack([weight * gradient / (gradient.norm() + 1e-12) for weight, gradient in gradients]).sum(
        0
    )
