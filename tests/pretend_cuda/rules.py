"""What CUDA refuses of an operator's arguments, and which operators make the host wait."""

import torch

from tests.pretend_cuda.placement import HOST, device_of, on_card, tensors_in

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Most operators take a host tensor of no dimensions for a number. These do not.
_JOINING = {"cat", "stack"}
# The host needs a value from these, be it only the size of their result.
_READING = {
    *("_local_scalar_dense", "equal", "allclose", "_linalg_check_errors"),
    *("nonzero", "masked_select", "bincount", "repeat_interleave", "_unique2", "unique_dim", "unique_consecutive"),
}


def name_of(operator):
    return operator.overloadpacket.__name__


def written_by(operator, args, kwargs):
    """The tensors that the operator changes in place."""
    if not operator._schema.is_mutable:
        return []
    parameters = operator._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return tensors_in([given.get(each.name) for each in parameters if each.is_write])


def require_one_device(operator, args, kwargs):
    """For an operator that has an argument on a card."""
    name = name_of(operator)
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name == "copy_":
        return
    if name in _INDEXING:
        # Indices may be on the host, from which torch sends them.
        args = (args[0], [index for index in tensors_in(args[1]) if on_card(index)], *args[2:])
    counted = [each for each in tensors_in(args, kwargs) if on_card(each) or each.dim() or name in _JOINING]
    devices = {str(device_of(each)) for each in counted + written_by(operator, args, kwargs)}
    if len(devices) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {sorted(devices)}")


def makes_the_host_wait(operator, args):
    """For an operator that has an argument on a card."""
    name = name_of(operator)
    if name == "copy_":
        return HOST in (device_of(args[0]), device_of(args[1]))
    if name in _INDEXING:
        return any(not on_card(index) or index.dtype == torch.bool for index in tensors_in(args[1]))
    return name in _READING
