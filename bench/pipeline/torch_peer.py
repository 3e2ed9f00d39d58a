"""PyTorch as the peer, on the GPU. It is not in the requirements."""

import torch

from bench.common.torch_clock import median_seconds
from bench.pipeline.data import Batch, Pipeline

REPETITIONS = 51


class TorchPipeline:
    """One batch and the sorted keys, in GPU memory. A key's position is its value."""

    def __init__(self, pipeline: Pipeline, batch: Batch) -> None:
        self._batch = batch
        self._medians = torch.tensor(pipeline.medians, device="cuda")
        self._offsets = torch.tensor(pipeline.offsets, device="cuda")
        self._scales = torch.tensor(pipeline.scales, device="cuda")
        self._tables = [torch.tensor(table.keys, device="cuda") for table in pipeline.tables]
        self._numbers = [torch.tensor(column, device="cuda") for column in batch.numbers]
        self._keys = [torch.tensor(column, device="cuda") for column in batch.keys]

    def _transform(self) -> torch.Tensor:
        numbers = torch.stack(self._numbers, dim=1)
        imputed = torch.where(numbers.isnan(), self._medians, numbers)
        ordinals = []
        for table, keys in zip(self._tables, self._keys, strict=True):
            positions = torch.searchsorted(table, keys).clamp_(max=len(table) - 1)
            ordinals.append(positions.masked_fill_(table[positions] != keys, -1))
        scaled = (imputed - self._offsets) * self._scales
        return torch.cat([scaled, torch.stack(ordinals, dim=1).float()], dim=1)

    def eager_seconds(self) -> float:
        self._batch.check(self._transform().cpu().numpy())
        return median_seconds(self._transform, REPETITIONS)

    def replayed_seconds(self) -> float:
        """As a CUDA graph, which leaves out the cost of launching from Python."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = self._transform()
        seconds = median_seconds(graph.replay, REPETITIONS)
        self._batch.check(output.cpu().numpy())
        return seconds
