"""Which variants a bundle is to hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kinelens.defaults import PRECISIONS
from kinelens.errors import BackendError, UsageError
from kinelens.manifest import Variant

DEVICES = ("cpu", "cuda")


class Kind(NamedTuple):
    precision: str
    device: str

    def __str__(self) -> str:
        return (
            f"int8 for {'CPUs' if self.device == 'cpu' else 'TensorRT'}"
            if self.precision == "int8"
            else self.precision
        )


FP16 = Kind("fp16", "cuda")
BACKENDS = {
    **{Kind("fp32", device): ["onnxruntime", "openvino", "tensorrt"] for device in DEVICES},
    FP16: ["tensorrt", "onnxruntime"],
    Kind("int8", "cpu"): ["onnxruntime", "openvino"],
    Kind("int8", "cuda"): ["tensorrt"],
}
"""Every kind that export can make, and the back ends that it suits."""


def is_dynamic_int8(variant: Variant) -> bool:
    """A transformer's int8 for CPUs, which finds its ranges anew in each picture."""
    return variant.backends == ["onnxruntime"] and variant.precision == "int8"


def kinds_of(variant: Variant) -> set[Kind]:
    return {
        kind
        for kind, suited in BACKENDS.items()
        if kind.precision == variant.precision and {*suited} & {*variant.backends}
    }


@dataclass(frozen=True)
class Selection:
    """The options of `export` and `describe`."""

    precisions: tuple[str, ...] | None
    device: str | None

    @classmethod
    def of(cls, precision: str | Sequence[str] | None, device: str | None) -> "Selection":
        precisions = (precision,) if isinstance(precision, str) else tuple(precision) if precision else None
        if device not in (None, *DEVICES):
            raise UsageError(f"A bundle's device is cpu or cuda, not {device!r}.")
        for wanted in precisions or ():
            if wanted not in PRECISIONS:
                raise BackendError(
                    f"The model has no {wanted!r} variant; choose from: {', '.join(PRECISIONS)}."
                )
            if device is not None and Kind(wanted, device) not in BACKENDS:
                raise UsageError(f"{wanted} is for GPUs. Leave out the device, or choose another precision.")
        return cls(precisions, device)

    def kinds(self, usual: set[Kind]) -> list[Kind]:
        """`usual` holds if no precision is named."""
        return [
            kind
            for kind in BACKENDS
            if self.device in (None, kind.device)
            and (kind in usual if self.precisions is None else kind.precision in self.precisions)
        ]
