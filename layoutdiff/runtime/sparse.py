"""A sparse matrix whose product with a dense one is `embedding_bag`'s weighted sum of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

PADDING_INDEX = -1


@dataclass
class SparseMatrix:
    """In compressed sparse rows: row i has the entries from offsets[i] to offsets[i + 1]."""

    columns: Tensor
    weights: Tensor
    offsets: Tensor
    column_count: int

    @classmethod
    def from_terms(cls, columns: Tensor, weights: Tensor, column_count: int) -> Self:
        """Broadcast together, their last axis is the terms of one row, and the others enumerate the rows."""
        columns, weights = torch.broadcast_tensors(columns, weights)
        is_term = (columns != PADDING_INDEX) & (weights != 0)
        return cls(columns[is_term], weights[is_term], _get_offsets(is_term.sum(dim=-1)), column_count)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __matmul__(self, x: Tensor) -> Tensor:
        """[column_count, K] → [rows, K]."""
        return F.embedding_bag(
            self.columns,
            x,
            self.offsets,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )

    @cached_property
    def T(self) -> Self:
        rows, order = torch.repeat_interleave(self.offsets.diff()), self.columns.argsort(stable=True)
        offsets = _get_offsets(self.columns.bincount(minlength=self.column_count))
        return type(self)(rows[order], self.weights[order], offsets, len(self))


def _get_offsets(term_counts: Tensor) -> Tensor:
    return F.pad(term_counts.flatten().cumsum(0), (1, 0)).int()
