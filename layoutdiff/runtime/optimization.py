"""Substitution of faster modules into a network.

Each module becomes an instance of a subclass that overrides only its computation, so the parameters,
their order and the state-dict keys stay the same.
"""

import copy

from torch import nn

from layoutdiff.model.attention import ObjectAwareCrossAttention
from layoutdiff.model.layers import ResidualBlock, UpsamplingConv
from layoutdiff.model.norms import GroupNorm, TokenNorm
from layoutdiff.runtime.attention import FusedAttention
from layoutdiff.runtime.convolutions import (
    PackedConv,
    PackedUpsamplingConv,
    TrainableConv,
    TrainableUpsamplingConv,
)
from layoutdiff.runtime.norms import FusedGroupNorm, FusedTokenNorm
from layoutdiff.runtime.private_api import can_pack, get_hook_registries

DIFFERENTIABLE_SUBSTITUTES: dict[type[nn.Module], type[nn.Module]] = {
    GroupNorm: FusedGroupNorm,
    TokenNorm: FusedTokenNorm,
    UpsamplingConv: TrainableUpsamplingConv,
    ObjectAwareCrossAttention: FusedAttention,
}
INFERENCE_SUBSTITUTES: dict[type[nn.Module], type[nn.Module]] = {
    TrainableConv: PackedConv,
    TrainableUpsamplingConv: PackedUpsamplingConv,
}


def optimize_for_training[Network: nn.Module](network: Network) -> Network:
    """Modify `network` in place, and return it."""
    for module in network.modules():
        module.__class__ = DIFFERENTIABLE_SUBSTITUTES.get(type(module), type(module))
        if type(module) is nn.Conv2d and _preserves_size(module) and can_pack(module.weight):
            module.__class__ = TrainableConv
    return network


def optimize_for_inference[Network: nn.Module](network: Network) -> Network:
    """A copy of `network` for use without gradients. It is invalid once the parameters change."""
    optimized = optimize_for_training(copy_modules(network))
    for module in optimized.modules():
        module.__class__ = INFERENCE_SUBSTITUTES.get(type(module), type(module))
        if isinstance(module, ResidualBlock):
            module.activation.inplace = True
    return optimized


def copy_modules[Network: nn.Module](network: Network) -> Network:
    """A copy that shares the parameters. It has no hooks, since a hook's handle could not remove them."""
    memo: dict[int, object] = {id(parameter): parameter for parameter in network.parameters()}
    for module in network.modules():
        memo |= {id(registry): type(registry)() for registry in get_hook_registries(module)}
    return copy.deepcopy(network, memo)


def _preserves_size(conv: nn.Conv2d) -> bool:
    is_dense = conv.stride == conv.dilation == (1, 1) and conv.groups == 1
    return is_dense and conv.padding == tuple(size // 2 for size in conv.kernel_size)
