"""A stand-in for CUDA graphs. Like one, it replays kernels on fixed memory and runs no Python."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# What waits for the device or copies from the host, and so cannot be recorded.
FORBIDDEN = ("_local_scalar_dense", "is_nonzero", "item", "nonzero", "masked_select", "lift_fresh")


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels = []

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        assert kernel.overloadpacket.__name__ not in FORBIDDEN, kernel
        result = kernel(*arguments, **(options or {}))
        self.kernels.append((kernel, arguments, options or {}, result))
        return result

    def replay(self):
        for kernel, arguments, options, kept in self.kernels:
            with torch.autocast("cpu", enabled=False):
                made = kernel(*arguments, **options)
            for old, new in zip(tree_leaves(kept), tree_leaves(made), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextlib.contextmanager
def recording(graph, pool, capture_error_mode):
    with graph:
        yield


def stand_in(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", recording)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
