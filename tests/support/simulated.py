"""A second device for machines without a GPU.

Its tensors claim torch's `meta` device and keep their values in a hidden CPU tensor. So the code
for GPUs runs on real numbers, and fails as it would on a GPU where it mixes devices or hands a
tensor to numpy. Unlike on a GPU, an index tensor too has to be on the device.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from graphmill.ops.backend import HOST

DEVICE = torch.device("meta")
COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, hidden):
        layout = {"strides": hidden.stride(), "storage_offset": hidden.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, hidden.shape, dtype=hidden.dtype, device=DEVICE, **layout
        )
        tensor.hidden = hidden
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError("The simulated device is used outside `simulated_device`.")

    def __repr__(self):
        return f"DeviceTensor({self.shape}, {self.dtype})"

    def tolist(self):
        return self.cpu().tolist()


class _SparseMatrix:
    """Stands in for torch's CSR tensor, which cannot be made of subclasses."""

    make = torch.sparse_csr_tensor

    def __init__(self, *arguments):
        self._matrix = self.make(*tree_map_only(torch.Tensor, lambda x: x.hidden, arguments))

    def __matmul__(self, x):
        return DeviceTensor(self._matrix @ x.hidden)


class _Generator(torch.Generator):
    def __new__(cls, device=None):
        return super().__new__(cls, HOST)


class Simulation(TorchDispatchMode):
    """Runs each operator on the CPU. It lists the sizes of the tensors copied in each direction."""

    def __init__(self):
        super().__init__()
        self.to_device = []
        self.to_host = []

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # which spares the import of torch's compiler

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        on_device = [isinstance(x, DeviceTensor) for x in tensors]
        if not any(on_device) and kwargs.get("device") != DEVICE:
            return operator(*args, **kwargs)

        if kwargs.get("device"):
            to_device = kwargs["device"] == DEVICE
            kwargs = kwargs | {"device": HOST}
        else:
            to_device = on_device[0] if operator in COPIES else True
        if operator in COPIES:
            if to_device != on_device[-1]:
                (self.to_device if to_device else self.to_host).append(tensors[-1].numel())
        elif any(x.dim() and not is_on for x, is_on in zip(tensors, on_device, strict=True)):
            raise RuntimeError(f"{operator} got tensors on two devices.")

        args, kwargs = tree_map_only(DeviceTensor, lambda x: x.hidden, (args, kwargs))
        result = operator(*args, **kwargs)
        # An operator that works in place returns its argument.
        wrappers = {id(x.hidden): x for x in tensors if isinstance(x, DeviceTensor)}

        def wrap(x):
            if not (to_device and isinstance(x, torch.Tensor)):
                return x
            return wrappers[id(x)] if id(x) in wrappers else DeviceTensor(x)

        return tree_map(wrap, result)


@contextmanager
def simulated_device():
    """Within it, `DEVICE` works as a device. It gives the `Simulation`."""
    with (
        patch("torch.sparse_csr_tensor", _SparseMatrix),
        patch("torch.Generator", _Generator),
        Simulation() as simulation,
    ):
        yield simulation
