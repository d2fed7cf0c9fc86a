"""OaCA as FlashAttention (Dao et al. 2022) that reads its operands where they are.

A library's kernel needs content and position concatenated, cells and slots concatenated, and the values
padded to the keys' width. Those copies take longer than the attention.
"""

import math

import triton
import triton.language as tl
from torch import Tensor

from layoutdiff.model.attention import LayoutKeys
from layoutdiff.runtime.kernels import LAUNCH_OPTIONS

TILE_QUERIES, TILE_KEYS = tl.constexpr(64), tl.constexpr(64)
HEAD_WIDTHS = (16, 32, 64)  # wider tiles exceed the shared memory of a consumer GPU


def attend(qkv: Tensor, layout: LayoutKeys) -> Tensor:
    """The cells' queries, keys and values [B, P, 3K] → [B, P, K]."""
    (batch_size, cell_count, _), (_, slot_count, heads, head_width) = qkv.shape, layout.v_layout.shape
    operands = [tensor.contiguous() for tensor in (qkv, layout.p_image[0], layout.k_layout, layout.v_layout)]
    mask = None if layout.mask is None else layout.mask.contiguous()
    output = qkv.new_empty(batch_size, cell_count, heads * head_width)
    scale = math.log2(math.e) / math.sqrt(2 * head_width)  # for a softmax in base 2
    grid = triton.cdiv(cell_count, TILE_QUERIES.value), heads, batch_size
    sizes = (cell_count, slot_count, head_width)
    _attend[grid](*operands, mask, output, scale, *sizes, num_stages=2, **LAUNCH_OPTIONS)
    return output


@triton.jit
def _update_softmax(
    scores: tl.tensor, values: tl.tensor, maximum: tl.tensor, denominator: tl.tensor, numerator: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Add one tile of keys to each query's running sums, which are relative to its maximum score."""
    new_maximum = tl.maximum(maximum, tl.max(scores, 1))
    weights, decay = tl.exp2(scores - new_maximum[:, None]), tl.exp2(maximum - new_maximum)
    numerator = tl.dot(weights.to(values.dtype), values, numerator * decay[:, None])
    return new_maximum, denominator * decay + tl.sum(weights, 1), numerator


@triton.jit(do_not_specialize=["cell_count", "slot_count"])
def _attend(
    qkv: tl.tensor,
    p_image: tl.tensor,
    k_layout: tl.tensor,
    v_layout: tl.tensor,
    key_mask: tl.tensor,
    output: tl.tensor,
    scale: tl.tensor,
    cell_count: tl.tensor,
    slot_count: tl.tensor,
    h: tl.constexpr,
) -> None:
    """One tile of queries of one head of one image."""
    image, head, channels = tl.program_id(2).to(tl.int64), tl.program_id(1), tl.num_programs(1) * h
    k = head * h + tl.arange(0, h)[None, :]
    qkv += image * cell_count * 3 * channels + k
    queries = tl.program_id(0) * TILE_QUERIES + tl.arange(0, TILE_QUERIES)[:, None]
    q_content = tl.load(qkv + queries * 3 * channels, queries < cell_count, 0.0)
    q_position = tl.load(p_image + queries * channels + k, queries < cell_count, 0.0)

    maximum = tl.full((TILE_QUERIES,), -float("inf"), tl.float32)
    denominator = tl.zeros((TILE_QUERIES,), tl.float32)
    numerator = tl.zeros((TILE_QUERIES, h), tl.float32)
    for start in range(0, cell_count, TILE_KEYS):
        cells = start + tl.arange(0, TILE_KEYS)[:, None]
        is_cell = cells < cell_count
        content = tl.load(qkv + (cells * 3 + 1) * channels, is_cell, 0.0)
        position = tl.load(p_image + cells * channels + k, is_cell, 0.0)
        values = tl.load(qkv + (cells * 3 + 2) * channels, is_cell, 0.0)
        scores = tl.dot(q_position, tl.trans(position), tl.dot(q_content, tl.trans(content))) * scale
        scores = tl.where(start + tl.arange(0, TILE_KEYS)[None, :] < cell_count, scores, -float("inf"))
        maximum, denominator, numerator = _update_softmax(scores, values, maximum, denominator, numerator)

    k_layout += image * slot_count * 2 * channels + head * h + k  # each head has content beside position
    v_layout += image * slot_count * channels + k
    for start in range(0, slot_count, 16):
        slots = start + tl.arange(0, 16)
        is_attended = slots < slot_count
        rows, is_slot = slots[:, None] * channels, is_attended[:, None]
        if key_mask is not None:
            flags = key_mask + image * (cell_count + slot_count) + cell_count + slots
            is_attended &= tl.load(flags, is_attended, 0) != 0
        slot_content = tl.load(k_layout + 2 * rows, is_slot, 0.0)
        slot_position = tl.load(k_layout + 2 * rows + h, is_slot, 0.0)
        slot_scores = tl.dot(q_position, tl.trans(slot_position), tl.dot(q_content, tl.trans(slot_content)))
        slot_scores = tl.where(is_attended[None, :], slot_scores * scale, -float("inf"))
        maximum, denominator, numerator = _update_softmax(
            slot_scores, tl.load(v_layout + rows, is_slot, 0.0), maximum, denominator, numerator
        )

    output += (image * cell_count + queries) * channels + k
    tl.store(output, numerator / denominator[:, None], queries < cell_count)
