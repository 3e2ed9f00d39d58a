"""Times PyTorch on the GPU, with CUDA events. It is not in the requirements."""

import statistics
from collections.abc import Callable

import torch

WARM_UPS = 5


def median_seconds(run: Callable[[], object], repetitions: int, *, queued: bool = False) -> float:
    """Queued runs do not wait for one another, so the GPU's work hides Python's."""
    events = [
        (torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True))
        for _ in range(WARM_UPS + repetitions)
    ]
    for start, end in events:
        end.record()  # An event is made when first recorded, which must not be timed.
        start.record()
        run()
        end.record()
        if not queued:
            end.synchronize()
    torch.cuda.synchronize()
    seconds: list[float] = [start.elapsed_time(end) / 1000 for start, end in events[WARM_UPS:]]
    return statistics.median(seconds)
