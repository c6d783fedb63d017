"""A CUDA graph's rules on a CPU, so that the loop around it is tested without a GPU.

A capture changes no tensor and reads no value. A replay repeats the captured operators on the same
memory, and none of the Python between them.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operator is not torch.ops.aten._local_scalar_dense.default, "the host read a value"
        if operator.namespace != "aten" or operator.is_view:
            return operator(*args, **kwargs)
        for declared, given in zip(operator._schema.arguments, args, strict=False):
            # Batch norm writes to its statistics without declaring it.
            if declared.is_write or declared.name.startswith("running_"):
                self.overwritten += [(tensor.data, tensor.clone()) for tensor in _tensors(given)]
        outputs = operator(*args, **kwargs)
        memory = tree_map_only(torch.Tensor, lambda tensor: tensor.data, (args, kwargs, outputs))
        self.calls.append((operator, *memory))
        return outputs

    def replay(self):
        for operator, args, kwargs, outputs in self.calls:
            results = operator(*args, **kwargs)
            for place, result in zip(_tensors(outputs), _tensors(results), strict=True):
                place.copy_(result)


@contextmanager
def _capture(graph, stream):
    with torch.random.fork_rng([]), graph:
        yield
    for place, before in reversed(graph.overwritten):
        place.copy_(before)


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


def record_graphs(patch):
    stream = SimpleNamespace(wait_stream=lambda _: None)
    for name in "Stream", "current_stream":
        patch.setattr(torch.cuda, name, lambda *_: stream)
    patch.setattr(torch.cuda, "stream", nullcontext)
    patch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    patch.setattr(torch.cuda, "graph", _capture)
