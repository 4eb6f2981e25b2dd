"""Runs one kernel on several cores. Each thread claims work items from an atomic counter until none is left.

numba's own `parallel` is avoided: its portable threading layer aborts when two Python threads use it at once.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """The next work item's number, by atomic increment."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", memory, context.get_constant(types.int64, 1), "monotonic")

    return types.int64(counter), codegen


class KernelPool:
    def __init__(self, threads: int) -> None:
        self._worker_count = threads - 1
        self._pool = ThreadPoolExecutor(max(1, self._worker_count), "kernel")

    def run(self, kernel: Callable, *arguments: Any) -> None:
        counter = np.zeros(1, np.int64)
        futures = [self._pool.submit(kernel, counter, *arguments) for _ in range(self._worker_count)]
        kernel(counter, *arguments)
        for future in futures:
            if not future.cancel():
                future.result()
