"""An accelerator that needs no hardware: CPU tensors that say they are on MPS, and obey the rules of CUDA and MPS.

    from tests.simulated_device import simulated_device

    def test_something(simulated_device):  # The fixture's value is the device, which `default_device()` now returns.

It raises DeviceError on tensors of two devices in one operation, on NumPy's view of a tensor off the CPU, on float64,
and on adaptive pooling to a size that does not divide. It watches the thread that entered it, and the forward pass:
autograd keeps each gradient on its tensor's device by itself.

`waits()` lists the operations at which CUDA would make the host wait: reading a value, a result whose shape depends on
values, and a copy to the device, an index included, that does not say `non_blocking`.
"""

import sys
from collections import defaultdict
from contextlib import contextmanager

import pytest
import torch
from accelerate.state import AcceleratorState
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._foreach_utils import _group_tensors_by_device_and_dtype

from recap.core.training.loop import Trainer

DEVICE = torch.device("mps", 0)

# They read a second tensor's shape or copy its values, wherever it is.
_ACROSS_DEVICES = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
# Elsewhere a CPU tensor without dimensions passes for a number.
_WITHOUT_SCALARS = {"stack", "hstack", "vstack"}
_INDEXING = {"__getitem__", "__setitem__"}
_READING = {"item", "tolist", "cpu", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__", "__format__"}
_SHAPED_BY_VALUES = {"nonzero", "argwhere", "unique", "unique_consecutive", "masked_select", "bincount", "isin"}
_listening = []


class DeviceError(BaseException):
    """Not an Exception, so that no handler in the product turns it into a message for the user."""


def is_on_device(tensor):
    """The mark is on the storage, and so follows views, `.data` and `nn.Parameter`."""
    return hasattr(tensor.untyped_storage(), "on_device")


def _mark(tensor):
    if tensor.dtype == torch.float64:
        raise DeviceError("MPS has no float64.")
    tensor.untyped_storage().on_device = True
    return tensor


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _is_device(device):
    return device is not None and torch.device(device).type == DEVICE.type


def _moved(tensor, to_device, dtype, *, copy=False):
    result = tensor.to(dtype or tensor.dtype, copy=copy or to_device != is_on_device(tensor))
    return _mark(result) if to_device else result


def _to(tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], Tensor):
        return _moved(tensor, is_on_device(args[0]), args[0].dtype, copy=copy)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    return _moved(tensor, is_on_device(tensor) if device is None else _is_device(device), dtype, copy=copy)


def _attribute(function, tensor):
    name = function.__self__.__name__
    if not is_on_device(tensor):
        return function(tensor)
    if name == "grad":
        return None if tensor.grad is None else _mark(tensor.grad)
    stated = {"device": DEVICE, "is_cpu": False, "is_mps": True}
    return stated[name] if name in stated else function(tensor)


def _check_pooling(tensor, output_size, *_, dimensions, **__):
    sizes = [output_size] * dimensions if isinstance(output_size, int) else output_size
    for given, wanted in zip(tensor.shape[-dimensions:], sizes, strict=True):
        if wanted and max(given, wanted) % min(given, wanted):
            raise DeviceError(f"MPS has no adaptive pooling from {given} to {wanted}.")


def _check(name, args, kwargs, tensors):
    """Of an operation on at least one tensor of the device."""
    if name in ("numpy", "__array__"):
        raise DeviceError("NumPy cannot read a tensor off the CPU.")
    if name.startswith("adaptive_") and "pool" in name:
        _check_pooling(*args, **kwargs, dimensions=int(name.partition("pool")[2][0]))
    if name in _INDEXING and is_on_device(args[0]):
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        # An index may be anywhere. So may a value that is copied into a slice, but not one that is scattered.
        scatters = any(isinstance(each, list) or (isinstance(each, Tensor) and each.ndim) for each in index)
        tensors = [*_tensors(args[2:])] if scatters else []
    elif name == "__setitem__" and not any(map(is_on_device, _tensors(args[1:2]))):
        return
    is_in_place = name.endswith("_") and not name.endswith("__")
    for tensor in tensors:
        is_number = not tensor.ndim and name not in _WITHOUT_SCALARS and not (is_in_place and tensor is args[0])
        if not is_number and not is_on_device(tensor):
            raise DeviceError(f"{name} got tensors on two devices: one of shape {tuple(tensor.shape)} is on the CPU.")


def _is_waiting_index(index):
    if isinstance(index, Tensor):
        return index.dtype == torch.bool if is_on_device(index) else index.ndim > 0
    return isinstance(index, list) and len(index) > 0


def _waits(name, args, kwargs):
    first_is_there = bool(args) and isinstance(args[0], Tensor) and is_on_device(args[0])
    if name in ("to", "type_as", "copy_"):
        if name != "to" or (args[1:] and isinstance(args[1], Tensor)):
            crosses = isinstance(args[1], Tensor) and first_is_there != is_on_device(args[1])
        else:
            device = torch._C._nn._parse_to(*args[1:], **{key: kwargs[key] for key in kwargs.keys() - {"copy"}})[0]
            crosses = device is not None and first_is_there != _is_device(device)
        return crosses and args[0].numel() > 0 and not kwargs.get("non_blocking")
    if name in ("tensor", "as_tensor"):
        return _is_device(kwargs.get("device")) and not first_is_there
    if name in _INDEXING:
        copied = [value for value in _tensors(args[2:]) if value.ndim and not is_on_device(value)]
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        return first_is_there and (bool(copied) or any(map(_is_waiting_index, index)))
    if name == "repeat_interleave":
        return any(map(is_on_device, _tensors(args[1:]))) and "output_size" not in kwargs
    return first_is_there and (
        name in _READING | _SHAPED_BY_VALUES | {"new_tensor"} or (name, len(args)) == ("where", 1)
    )


@contextmanager
def waits():
    """Gives a list, which grows by the name and the caller of each such operation."""
    _listening.append(found := [])
    try:
        yield found
    finally:
        _listening.pop()


class _SimulatedDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            return _attribute(function, args[0])
        if _listening and _waits(name, args, kwargs):
            _listening[-1].append(f"{name} in {sys._getframe(1).f_code.co_qualname}")
        if name in ("to", "type_as"):
            return _to(*args, **kwargs)
        if name == "cpu":
            return _moved(args[0], False, None)
        if name in _ACROSS_DEVICES or name in ("__set__", "_parse_to", "device"):
            return function(*args, **kwargs)

        tensors = [*_tensors(args), *_tensors(kwargs.values())]
        to_device = any(map(is_on_device, tensors))
        if kwargs.get("device") is not None:
            to_device = _is_device(kwargs["device"])
            if name in ("as_tensor", "asarray") and isinstance(args[0], Tensor):
                return _moved(args[0], to_device, kwargs.get("dtype"))
            kwargs = kwargs | {"device": "cpu"} if to_device else kwargs
        elif name == "tensor":
            to_device = to_device and isinstance(args[0], Tensor)
        elif to_device:
            _check(name, args, kwargs, tensors)
        if to_device and kwargs.get("generator") is not None:
            raise DeviceError(f"{name} got tensors and a generator on two devices.")
        result = function(*args, **kwargs)
        if to_device:
            for tensor in _tensors([result]):
                _mark(tensor)
        return result


def _grouped_by_device(lists):
    """torch groups gradients in C++, where their real device shows."""
    groups = _group_tensors_by_device_and_dtype(lists)
    return {(group[0][0][0].device, dtype): group for (_, dtype), group in groups.items()}


@contextmanager
def on_simulated_device():
    """For a fixture that outlives a test. Accelerate keeps its device for the whole process, and must forget it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_TORCH_DEVICE", str(DEVICE))
        patch.setattr("torch.nn.utils.clip_grad._group_tensors_by_device_and_dtype", _grouped_by_device)
        AcceleratorState._reset_state(reset_partial_state=True)
        try:
            with _SimulatedDevice():
                yield DEVICE
        finally:
            AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture
def simulated_device():
    with on_simulated_device() as device:
        yield device


@pytest.fixture
def step_waits(monkeypatch):
    """By task, where its training steps made the host wait."""
    step, by_task = Trainer.step, defaultdict(set)

    def counted(trainer, micro_batches):
        with waits() as found:
            step(trainer, micro_batches)
        by_task[trainer.task.name].update(found)

    monkeypatch.setattr(Trainer, "step", counted)
    return by_task
