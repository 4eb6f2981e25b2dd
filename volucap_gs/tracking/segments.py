"""Sums rows by a key that stays the same for many sums. It is quicker than `index_add_`, and needs no atomics."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Segments(NamedTuple):
    rows: Tensor  # grouped by key
    starts: Tensor  # [keys], into `rows`

    @classmethod
    def by(cls, keys: Tensor, count: int) -> Self:
        """`keys` has one for each row, under `count`."""
        ordered, rows = keys.sort(stable=True)
        return cls(rows, torch.searchsorted(ordered, torch.arange(count, device=keys.device)))

    def sums(self, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """[keys, columns]. `weights` are in the order of `rows`."""
        return embedding_bag(self.rows, values, self.starts, mode="sum", per_sample_weights=weights)
