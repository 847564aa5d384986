"""Several processes on one job, as torchrun starts them. Alone, each function does the plain thing.

Every process runs the whole job, and so calls these in the same order. The first is the leader,
and only it writes.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor, distributed
from torch.distributed import ProcessGroup

from auditor.device import choose_device
from auditor.errors import InputError
from auditor.progress import console, track

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
PATIENCE = timedelta(days=1)  # the leader may be waiting for another run's fit

_group: ContextVar[ProcessGroup | None] = ContextVar("the team", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Share the jobs inside with the other processes that torchrun started."""
    is_ours, device, was_quiet = (
        not distributed.is_initialized(),
        choose_device().name,
        console.quiet,
    )
    if device == "mps":
        raise InputError("Processes cannot share an Apple GPU. Use one, or AUDITOR_DEVICE=cpu.")
    if is_ours:
        if device == "cuda":
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if device == "cuda" else "gloo", timeout=PATIENCE)
    # Not the default group: torch keeps that alive, and its threads can then abort Python's exit.
    with _joined(cast(ProcessGroup, distributed.new_group(backend="gloo", timeout=PATIENCE))):
        console.quiet = was_quiet or not leads()
        try:
            yield
            _wait()
        finally:
            console.quiet = was_quiet
            distributed.destroy_process_group(_group.get())
    if is_ours:  # never after an error, when NCCL could wait for the others for ever
        distributed.destroy_process_group()


def leads() -> bool:
    return _place()[0] == 0


def size() -> int:
    return _place()[1]


def each(work: Callable[[T], R], items: Sequence[T], title: str | None = None) -> list[R]:
    """Share out the items, and give every process all the results, or else the error."""
    rank, count = _place()
    own = track(items[rank::count], title) if title else items[rank::count]
    if count == 1:
        return [work(item) for item in own]
    shares: list[Any] = [None] * count
    try:
        with _joined(None):
            results = [work(item) for item in own]
    except Exception as error:
        told = error if isinstance(error, InputError) else RuntimeError(f"{rank=}: {error!r}")
        distributed.all_gather_object(shares, told, _group.get())
        raise
    distributed.all_gather_object(shares, results, _group.get())
    for failure in (share for share in shares if isinstance(share, Exception)):
        raise failure
    return [shares[place % count][place // count] for place in range(len(items))]


def by_leader(function: Callable[P, R]) -> Callable[P, R]:
    """The leader calls it, and the others wait for its result."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        return each(lambda _: function(*arguments, **options), [None])[0]

    return call


@contextmanager
def held_by_leader(context: AbstractContextManager[T]) -> Iterator[T]:
    """The leader enters the context, and stays until all have finished with its value."""
    with ExitStack() as stack:
        yield by_leader(stack.enter_context)(context)
        _wait()


def across(forward: Callable[[slice], Tensor], rows: int) -> Tensor:
    """A network's outputs for a batch that every process has, each computing some of its rows.

    Once `average` has been applied to them, the gradients are those of the whole batch.
    """
    rank, count = _place()
    if count == 1 or rows < count:
        return forward(slice(None))
    part = slice(rank * rows // count, (rank + 1) * rows // count)
    own = forward(part)
    own.register_hook(lambda gradient: count * gradient)
    whole = own.new_zeros(rows, *own.shape[1:])
    whole[part] = own.detach()
    _add_up(whole)
    return torch.cat([whole[: part.start], own, whole[part.stop :]])


def average(tensors: Sequence[Tensor]) -> None:
    """Over the processes, in place."""
    if size() > 1:
        joined = torch.cat([tensor.flatten() for tensor in tensors]) / size()
        _add_up(joined)
        for tensor, mean in zip(tensors, joined.split([x.numel() for x in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))


def _wait() -> None:
    each(bool, [])


def _add_up(tensor: Tensor) -> None:
    distributed.all_reduce(tensor, group=None if tensor.is_cuda else _group.get())


def _place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    group = _group.get()
    return (0, 1) if group is None else (group.rank(), group.size())


@contextmanager
def _joined(group: ProcessGroup | None) -> Iterator[None]:
    token = _group.set(group)
    try:
        yield
    finally:
        _group.reset(token)
