"""The gradient of a batch, with its scans distributed over threads.

Threads that each take whole scans rarely synchronise. Parallelising every operation instead costs a
sixth more CPU time.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import TypeVar

import torch
from torch import Tensor, nn

from gliomorph.autoencoder.device_sample import DeviceSample
from gliomorph.autoencoder.gradient import backpropagate_batch
from gliomorph.autoencoder.network import Autoencoder

Item = TypeVar("Item")


class DataParallelPool:
    """A thread pool with one replica of the network each: shared weights, separate gradients."""

    def __init__(self, network: Autoencoder, count: int) -> None:
        self._replicas = [network]
        for _ in range(count - 1):
            shared = {id(weight): nn.Parameter(weight.detach()) for weight in network.parameters()}
            self._replicas.append(deepcopy(network, shared))
        self._pool = ThreadPoolExecutor(count)

    def compute_gradient(
        self, batch: Sequence[Item], load_sample: Callable[[Item], DeviceSample]
    ) -> Tensor:
        """Set the network's gradient for `batch`, and return the loss.

        `load_sample` maps an item of `batch` to its sample. Gradients are summed in a fixed order.
        """
        network, *other_replicas = replicas = self._replicas[: len(batch)]

        def backpropagate_shard(index: int) -> Tensor:
            replicas[index].zero_grad()
            scans = list(map(load_sample, batch[index :: len(replicas)]))
            return backpropagate_batch(replicas[index], scans, loss_weight=len(scans) / len(batch))

        other_losses = self._pool.map(backpropagate_shard, range(1, len(replicas)))
        losses = [backpropagate_shard(0), *other_losses]
        for replica in other_replicas:
            for weight, replica_weight in zip(
                network.parameters(), replica.parameters(), strict=True
            ):
                assert weight.grad is not None and replica_weight.grad is not None
                weight.grad += replica_weight.grad
        return torch.stack(losses).sum()
