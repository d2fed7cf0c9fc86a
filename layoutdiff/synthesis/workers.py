"""The processes that torchrun starts. They exchange only Python objects, so any number can share a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist

COLLECTIVE_TIMEOUT = timedelta(days=7)  # a process that has finished its share waits for the slowest


@contextmanager
def join_process_group() -> Iterator[None]:
    """Under torchrun, join the other processes and select this one's GPU."""
    if "LOCAL_RANK" not in os.environ:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT)
    yield
    dist.destroy_process_group()


def get_rank_and_world_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def gather_objects[T](value: T) -> list[T]:
    """Every process's `value`. This is also a barrier."""
    values = [value] * get_rank_and_world_size()[1]
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values
