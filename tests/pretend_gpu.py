"""CUDA's rules without a GPU: tensors asked for on `cuda` live on the CPU, but may not mix with the host's."""

from collections import Counter

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
SCALAR_READS = {"item", "__bool__", "__float__", "__int__", "__index__", "__format__", "equal", "allclose"}
CROSSING = {"copy_", "__getitem__", "__setitem__", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}


def on_gpu(value):
    return isinstance(value, Tensor) and getattr(value.untyped_storage(), "on_gpu", False)


def _placed(result, gpu):
    for leaf in tree_leaves(result) if gpu else ():
        if isinstance(leaf, Tensor):
            leaf.untyped_storage().on_gpu = True
    return result


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cpu", "cuda")))


class PretendGpu(TorchFunctionMode):
    """Counts in `reads` the scalars and the arrays that come back to the host."""

    def __init__(self):
        super().__init__()
        self.reads = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        inputs = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor | np.ndarray)]
        gpu = any(map(on_gpu, inputs))
        if name == "__get__" and function.__self__ is Tensor.device and gpu:
            return CUDA
        if name in ("to", "cpu"):
            return self._moved(name, args, kwargs)
        if kwargs.get("device") is not None:
            wanted, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
            if wanted and "generator" in kwargs:
                raise RuntimeError("a generator on the host cannot fill a tensor on the GPU")
            result = function(*args, **kwargs)
            return result if on_gpu(result) == wanted else _placed(result.clone(), wanted)
        if gpu:
            self._check(name, args, inputs)
        made_on_host = name == "tensor" or (name in CROSSING and not on_gpu(args[0]))
        return _placed(function(*args, **kwargs), gpu and not made_on_host)

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become a numpy array")
        if name in SCALAR_READS or name == "tolist":
            self.reads["arrays" if name == "tolist" and args[0].numel() > 16 else "scalars"] += 1
        scattered = name == "__setitem__" and any(isinstance(index, Tensor) for index in tree_leaves([args[1]]))
        if scattered and isinstance(args[2], Tensor) and args[2].ndim and on_gpu(args[2]) != on_gpu(args[0]):
            raise RuntimeError("indexed assignment needs its values on the same device")
        if name in ("__getitem__", "__setitem__") and not on_gpu(args[0]) and any(map(on_gpu, tree_leaves([args[1]]))):
            raise RuntimeError("indices on the GPU cannot index a tensor on the host")
        if name not in CROSSING | {"new_tensor"} and any(each.ndim and not on_gpu(each) for each in inputs):
            raise RuntimeError(f"{name} mixes the GPU's tensors with the host's")

    def _moved(self, name, args, kwargs):
        source, rest = args[0], [*args[1:], *kwargs.values()]
        wanted = on_gpu(source) and name == "to"
        dtype = source.dtype
        for each in rest:
            if isinstance(each, Tensor):
                wanted, dtype = on_gpu(each), each.dtype
            elif isinstance(each, torch.dtype):
                dtype = each
            elif _is_device(each):
                wanted = torch.device(each).type == "cuda"
        if on_gpu(source) and not wanted:
            self.reads["arrays"] += 1
        return _placed(source.to(dtype, copy=wanted != on_gpu(source) or kwargs.get("copy", False)), wanted)
