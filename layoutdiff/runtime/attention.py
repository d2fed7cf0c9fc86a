"""OaCA through each device's fastest kernel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from layoutdiff.model.attention import ObjectAwareCrossAttention


class FusedAttention(ObjectAwareCrossAttention):
    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
        if q.device.type == "cpu" and q.dtype == torch.bfloat16:  # there, 3× as fast as the fused kernel
            scores, slots = q * q.shape[-1] ** -0.5 @ k.mT, slice(self.side**2, None)
            if mask is not None:
                scores[..., slots].masked_fill_(~mask[..., slots], -torch.inf)
            return scores.softmax(dim=-1) @ v
        if q.is_cuda and mask is not None:  # which rules out flash attention; the others take narrow values
            return super().attend(q, k, v, mask)
        h = v.shape[-1]  # the fused kernels require values as wide as the keys
        return F.scaled_dot_product_attention(q, k, F.pad(v, (0, k.shape[-1] - h)), mask)[..., :h]
