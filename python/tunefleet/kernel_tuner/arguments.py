"""NumPy arguments and answers as a task's `arguments`, with a file for each array."""

import hashlib
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Refused
from ..transport import log
from .call import Call, unsupported
from .signature import Signature

# A campaign's limit on one file.
_MAX_BYTES = 512 << 20
_DECLARATION = re.compile(r"\s*(?:(?:const|unsigned)\s+)*(float|double|int)\b\s*(?:const\b\s*)?(\*?)[\w\s]*")
_DTYPES = {"float": ("float32", "complex64"), "double": ("float64", "complex128"), "int": ("int32", "uint32")}


class Arrays:
    """Files that are named by their content, so that equal arrays are sent once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, Path] = {}

    def add(self, array: Any) -> str:
        # A kernel sees a Fortran-ordered array as it lies in memory.
        flat = array.ravel(order="F" if np.isfortran(array) else "C")
        data = flat.astype(flat.dtype.newbyteorder("<"), copy=False).view(np.uint8)
        name = f"array-{hashlib.sha256(data).hexdigest()[:32]}.bin"
        if name not in self.files:
            self.files[name] = self._folder / name
            data.tofile(self.files[name])
        return name


def on_host(value: Any, place: str) -> Any:
    """A CuPy array or a PyTorch tensor as a NumPy array. Anything else stays as it is."""
    if _is_instance(value, "cupy", "ndarray"):
        return value.get(order="A")
    if _is_instance(value, "torch", "Tensor"):
        try:
            return value.numpy(force=True)
        except TypeError as error:
            raise unsupported(place, f"NumPy cannot hold it: {error}") from None
    return value


def in_kind_of(argument: Any, array: Any) -> Any:
    """The reverse of `on_host`. A tensor stays on the host, as in Kernel Tuner."""
    if _is_instance(argument, "cupy", "ndarray"):
        return sys.modules["cupy"].asarray(array)
    return sys.modules["torch"].from_numpy(array) if _is_instance(argument, "torch", "Tensor") else array


def _is_instance(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def describe(call: Call, signature: Signature | None, arrays: Arrays, is_compared: bool) -> list[dict[str, Any]]:
    """The task's `arguments`. Unless they are compared by the measurer, any array that may be written is an output."""
    count, constants = len(call.arguments), call.cmem_args or {}
    answers = [None] * count if call.answer is None else list(call.answer)
    if len(answers) != count:
        raise Refused(f"`answer` needs an array or None for each of the {count} `arguments`, and has {len(answers)}")
    if signature is not None and len(signature.names) != count:
        signature = None
    written = _written(call, signature)
    has_answer = is_compared and any(answer is not None for answer in answers)
    names = signature.names if signature else []
    if len(set(names) - set(constants)) != count:
        names = [f"argument_{at}" for at in range(count)]

    described = []
    for at, (value, answer) in enumerate(zip(call.arguments, answers, strict=True)):
        argument: dict[str, Any] = {"name": names[at], "type": _type(value, f"arguments[{at}]")}
        if isinstance(value, np.ndarray):
            if value.size == 0:
                raise unsupported(f"arguments[{at}]", "it is empty, and a buffer needs at least one element")
            if value.nbytes > _MAX_BYTES:
                why = f"it has {value.nbytes >> 20:,} MiB, and an array may have up to {_MAX_BYTES >> 20} MiB"
                raise unsupported(f"arguments[{at}]", why)
            argument["file"] = arrays.add(value)
            # Never "write", since Kernel Tuner's kernels may add to an output, or leave a part of it as it was.
            if answer is not None and is_compared:
                argument |= {"access": "read-write", "expected": arrays.add(_like(value, answer, at, call.atol))}
            elif answer is not None or at in written:
                argument["access"] = "scratch" if has_answer else "read-write"
        # A script may give all that `run_kernel` returned as the answer, the scalars too.
        elif answer is not None and is_compared and not np.array_equal(answer, value):
            raise Refused(f"`answer[{at}]` must be None, since a kernel cannot change the scalar `arguments[{at}]`")
        elif value.dtype.kind == "c":
            raise unsupported(f"arguments[{at}]", "pass a complex scalar as two floats")
        else:
            argument["value"] = float(value) if "f" in argument["type"] else int(value)
        described.append(argument)
    for name, given in constants.items():
        value = on_host(given, f"cmem_args[{name!r}]")
        element = _type(value, f"cmem_args[{name!r}]")
        described.append({"name": name, "type": element, "file": arrays.add(np.asarray(value)), "memory": "constant"})
    return described


def warn_of_mismatch(call: Call, signature: Signature) -> None:
    """For a function that is called without its prototype. It only warns, since a macro can change a declaration."""
    declared = [one for one in signature.declarations if one.strip() not in ("", "void")]
    if len(declared) != len(call.arguments):
        log.warning(
            "`%s` has %d parameters, and `arguments` has %d", call.kernel_name, len(declared), len(call.arguments)
        )
        return
    for at, (declaration, value) in enumerate(zip(declared, call.arguments, strict=True)):
        is_array, match = isinstance(value, np.ndarray), _DECLARATION.fullmatch(declaration)
        if match and (value.dtype.name not in _DTYPES[match[1]] or bool(match[2]) != is_array):
            given = f"{'an array' if is_array else 'a scalar'} of {value.dtype}"
            log.warning("`arguments[%d]` is %s, and `%s` takes `%s`", at, given, call.kernel_name, declaration.strip())


def _written(call: Call, signature: Signature | None) -> set[int]:
    """The arrays that the kernel may change."""
    buffers = {at for at, value in enumerate(call.arguments) if isinstance(value, np.ndarray)}
    if call.outputs is None:
        return buffers - signature.inputs if signature else buffers
    if others := [at for at in call.outputs if at not in buffers]:
        raise Refused(f"`outputs` has {others[0]!r}, but the arrays in `arguments` are at {sorted(buffers)}")
    return set(call.outputs)


def _type(value: Any, place: str) -> str:
    if not isinstance(value, np.ndarray | np.generic):
        why = f"it is a `{type(value).__name__}`. Give a NumPy array, or a NumPy scalar such as numpy.int32(n)"
        raise unsupported(place, why)
    kind, bits = value.dtype.kind, 8 * value.dtype.itemsize
    if value.dtype.name == "bfloat16":
        return "bf16"
    kind, bits = ("f", bits // 2) if kind == "c" else ("u", bits) if kind == "b" else (kind, bits)
    if kind not in "iuf" or bits > 64:
        raise unsupported(place, f"its type is {value.dtype}. View it as integers or floats of up to 64 bits")
    return f"{kind}{bits}"


def _like(argument: Any, answer: Any, at: int, atol: float) -> Any:
    """The answer in its argument's type and order."""
    answer = np.asarray(answer)
    _type(answer, f"answer[{at}]")
    if answer.size != argument.size:
        raise Refused(f"`answer[{at}]` has {answer.size} elements, and `arguments[{at}]` has {argument.size}")
    shaped = np.reshape(answer, argument.shape)
    converted = shaped.astype(argument.dtype, order="F" if np.isfortran(argument) else "C", copy=False)
    if argument.dtype.kind in "iub" and not np.array_equal(converted, shaped):
        raise Refused(f"`answer[{at}]` has values that the {argument.dtype} of `arguments[{at}]` cannot hold")
    if argument.dtype.kind in "iub" and atol >= 1:
        raise unsupported(f"atol={atol}", f"`arguments[{at}]` holds integers, which must match exactly")
    return converted
