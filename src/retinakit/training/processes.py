"""Share work among the processes that Accelerate or torchrun started; one is the usual case."""

import os
import sys
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, gather_object

from retinakit.errors import RetinakitError
from retinakit.parallel import core_count
from retinakit.training.devices import device

Item = TypeVar("Item")
Returned = TypeVar("Returned")

_MOST_LOADERS = 12


def start_accelerator() -> Any:
    """Accelerate's view of the processes. `training.devices` decides the device and precision."""
    # Accelerate's settings are fixed at its first use, which must not tie a notebook to a device.
    launched = "WORLD_SIZE" in os.environ
    cpu = device().type == "cpu" if launched else not torch.accelerator.is_available()
    # The others wait while the first process decodes a whole dataset.
    patience = InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=12))
    return Accelerator(
        device_placement=False, mixed_precision="no", cpu=cpu, kwargs_handlers=[patience]
    )


def processes_here() -> int:
    """The number of processes that share this machine's cores and memory."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def loader_count() -> int:
    """The number of processes that make batches while a GPU trains. A CPU has none to spare."""
    # They are forked, since a new interpreter would run the user's script again.
    if device().type == "cpu" or sys.platform != "linux":
        return 0
    return min(_MOST_LOADERS, core_count() // processes_here())


def once(work: Callable[[], Returned]) -> Returned:
    """Run in the first process alone; every process gets its result, or its error."""
    outcome: list[Any] = [None]
    if start_accelerator().is_main_process:
        try:
            outcome[0] = work()
        except (RetinakitError, OSError) as error:
            outcome[0] = error
    result: Returned = broadcast_object_list(outcome)[0]
    if isinstance(result, RetinakitError | OSError):
        raise result
    return result


def shared_out(
    work: Callable[[Sequence[Item]], list[Returned]], items: Sequence[Item]
) -> list[Returned]:
    """Each process works on a part of `items`; all get every outcome, in order."""
    accelerator = start_accelerator()
    part = -(-len(items) // accelerator.num_processes)
    return list(gather_object(work(items[accelerator.process_index * part :][:part])))
