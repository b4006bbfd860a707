"""Notes a program's launches while it runs."""

import contextlib
import hashlib
import json
import math
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import torch

from ..transport import log
from . import configs, decoding, drivers, encoding, interception, kernels
from .buffers import Buffer, Buffers
from .kernels import Call, Kernel, Unsupported
from .launcher import Launcher
from .recording import Launch, Recording
from .shapes import Shape, leaves

MAX_TENSOR_BYTES = 64 << 20
MAX_TOTAL_BYTES = 1 << 30
_MAX_LAUNCHES_OF_A_KERNEL = 1000
# Where Linux and the GPU drivers put allocations. A count or an index is never this large.
_ADDRESSES = range(1 << 40, 1 << 48)
_MAX_ADDRESS_TABLE = 1 << 16


@contextlib.contextmanager
def record(*, max_tensor_bytes: int = MAX_TENSOR_BYTES, max_total_bytes: int = MAX_TOTAL_BYTES) -> Iterator[Recording]:
    """Notes each distinct launch of a Triton kernel, on any thread. Triton's autotuner benchmarks nothing meanwhile.

    A tensor's real content is kept up to `max_tensor_bytes`. Floats are kept only until the recording holds
    `max_total_bytes`. Of any other tensor a sample is kept, and the recording's `notes` say so.
    """
    drivers.allow_interpreting()
    recorder = _Recorder(max_tensor_bytes, max_total_bytes)
    interception.add(recorder.launch)
    try:
        yield recorder.recording
    finally:
        interception.remove(recorder.launch)
        recorder.finish()


class _Recorder:
    def __init__(self, max_tensor_bytes: int, max_total_bytes: int) -> None:
        self.recording = Recording()
        self._max_tensor_bytes, self._max_total_bytes, self._total_bytes = max_tensor_bytes, max_total_bytes, 0
        self._lock = threading.Lock()
        # By `id`, since hashing a kernel parses it. Each entry is held, so that its `id` is not used again.
        self._launchers: dict[int, tuple[Any, Launcher | None]] = {}
        self._launches: dict[Hashable, Launch] = {}
        self._by_key: dict[str, Launch] = {}
        self._distinct: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._sampled: dict[tuple[str, bool], set[str]] = {}

    def launch(self, entry: Any, call: Call) -> Any:
        with self._lock:
            launcher = self._launcher(entry)
        if launcher is None:
            return NotImplemented
        signature = launcher.shapes.signature(call)
        with self._lock:
            try:
                launch = self._find(launcher, signature, call)
            except Exception as error:
                # Recording must not break the program. If the fault is the program's, Triton raises it next.
                reason = str(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {error}"
                self.recording.untunable.setdefault(launcher.kernel.name, reason)
                launch = None
        result = launcher.run(signature, call)
        with self._lock:
            if launch is not None:
                launch.count += 1
        return result

    def finish(self) -> None:
        recording = self.recording
        # One that never counted raised an error in the program.
        recording.launches = [launch for launch in self._by_key.values() if launch.count]
        recording.kernels = {launch.fingerprint: recording.kernels[launch.fingerprint] for launch in recording}
        recording.gpu = drivers.device_name() if recording.launches else ""
        for (kernel, is_float), names in self._sampled.items():
            tensors = ", ".join(f"`{name}`" for name in sorted(names))
            limit = "`max_tensor_bytes` or `max_total_bytes`" if is_float else "`max_tensor_bytes`"
            risk = "" if is_float else ", which loses the order of indices or a mask"
            recording.notes.append(
                f"{kernel}: the content of {tensors} is too large to keep, so tuning draws it from a sample of its "
                f"values{risk}; raise {limit} to keep it"
            )
        for kernel, count in self._dropped.items():
            kept = f"only its first {_MAX_LAUNCHES_OF_A_KERNEL} distinct launches are kept"
            recording.notes.append(f"{kernel}: {kept}; {count} launches of other shapes are left out")
        for note in recording.notes:
            log.warning("%s", note)
        for kernel, reason in recording.untunable.items():
            log.warning("%s has launches that cannot be tuned: %s", kernel, reason)

    def _launcher(self, entry: Any) -> Launcher | None:
        if id(entry) not in self._launchers:
            try:
                self._launchers[id(entry)] = entry, Launcher(Kernel(entry))
            except Unsupported as error:
                self._launchers[id(entry)] = entry, None
                self.recording.untunable.setdefault(kernels.name_of(entry), str(error))
        return self._launchers[id(entry)][1]

    def _find(self, launcher: Launcher, signature: Hashable, call: Call) -> Launch | None:
        kernel = launcher.kernel
        named = [pair for name, value in kernel.named(call).items() if name != "grid" for pair in leaves(name, value)]
        tensors = [(name, value) for name, value in named if isinstance(value, torch.Tensor)]
        buffers = Buffers(tensors)
        places = {name: buffers.locate(tensor) for name, tensor in tensors}
        grid = _grid(kernel, launcher.choices(signature, call)[0], call)
        if 0 in grid:
            return None
        identity = (id(launcher), signature, grid, tuple(places.values()))
        if identity not in self._launches:
            shape = launcher.shapes.shape(call)
            own = kernel.pruned_configs(call) if kernel.autotuner else [_as_called(kernel, call)]
            own_keys = sorted(map(configs.key_of, own))
            key = encoding.digest([kernel.fingerprint, own_keys, shape.numbers, shape.layout, grid, places])
            if key not in self._by_key:
                if self._distinct[kernel.fingerprint] >= _MAX_LAUNCHES_OF_A_KERNEL:
                    self._dropped[kernel.name] += 1
                    return None
                # Copying a tensor would spoil the capture. Programs run a step before they capture it.
                if not drivers.is_interpreting() and _is_capturing():
                    raise Unsupported("it was first launched while a CUDA graph was being captured")
                _refuse_unusable(named)
                self._by_key[key] = self._describe(kernel, call, shape, own, key, buffers, grid)
                self._distinct[kernel.fingerprint] += 1
            self._launches[identity] = self._by_key[key]
        return self._launches[identity]

    def _describe(
        self,
        kernel: Kernel,
        call: Call,
        shape: Shape,
        own: list[Any],
        key: str,
        buffers: Buffers,
        grid: tuple[int, ...],
    ) -> Launch:
        keywords = {name: value for name, value in call.kwargs.items() if name not in ("grid", "warmup")}
        parts = {"arguments": (call.args, keywords), "grid": call.kwargs["grid"], "configs": own}
        documents = json.loads(
            json.dumps({name: encoding.encode(part, buffers.locate) for name, part in parts.items()})
        )
        # Better to say now that the grid cannot be carried over than to fail every trial.
        copied = Call(call.args, {**call.kwargs, "grid": decoding.decode(documents["grid"])})
        try:
            _grid(kernel, own[0], copied)
        except Exception as error:
            raise Unsupported(f"its grid cannot be computed outside the program: {error}") from None
        self.recording.kernels.setdefault(
            kernel.fingerprint,
            {
                "document": kernel.document,
                "configs": [configs.values_of(config) for config in kernel.configs],
                "arguments": kernel.arg_names,
                "tunable": sorted(kernel.constexprs - kernel.computed),
                "computed": sorted(kernel.computed),
            },
        )
        named = {**kernel.defaults, **kernel.named(call)}
        return Launch(
            kernel=kernel.name,
            count=0,
            grid=list(grid),
            sizes=shape.sizes,
            configs=[configs.values_of(config) for config in own],
            key=key,
            fingerprint=kernel.fingerprint,
            numbers=shape.numbers,
            layout=shape.layout,
            constants={
                name: configs.plain(named[name]) for name in named if name in {*kernel.constexprs, *configs.OPTIONS}
            },
            buffers=[self._keep(kernel.name, buffer) for buffer in buffers.all],
            documents=documents,
        )

    def _keep(self, kernel: str, buffer: Buffer) -> dict[str, Any]:
        is_float, size = buffer.tensor.is_floating_point(), buffer.size_bytes
        has_room = not is_float or self._total_bytes + size <= self._max_total_bytes
        is_whole = size <= self._max_tensor_bytes and has_room
        content = buffer.content() if is_whole else buffer.sample()
        if not is_whole and len(content) >= size:
            content, is_whole = buffer.content(), True
        if not is_whole:
            self._sampled.setdefault((kernel, is_float), set()).update(buffer.names)
        name = hashlib.sha256(content).hexdigest()[:32]
        if name not in self.recording.contents:
            self.recording.contents[name] = content
            self._total_bytes += len(content)
        return {**buffer.describe(), "content": name, "is_sample": not is_whole}


def _grid(kernel: Kernel, config: Any, call: Call) -> tuple[int, ...]:
    grid = call.kwargs["grid"]
    return tuple(map(int, grid(kernel.grid_arguments(config, call)) if callable(grid) else grid))


def _as_called(kernel: Kernel, call: Call) -> Any:
    """A plain kernel's one configuration: its warps, its stages, and the constants that divide its grid."""
    named = {"num_warps": 4, **kernel.defaults, **kernel.named(call)}

    def divides_grid(name: str) -> bool:
        try:
            small, large = (_grid(kernel, configs.of_plain_kernel({name: size}), call) for size in (1, 1 << 20))
        except Exception:
            # The grid refuses such values, so it is safer to leave the constant alone.
            return False
        return math.prod(large) < math.prod(small)

    blocks = {name for name in kernel.constexprs if type(named.get(name)) is int and divides_grid(name)}
    names = (blocks | {"num_warps", "num_stages"}) - kernel.computed
    return configs.of_plain_kernel({name: named.get(name) for name in sorted(names)})


def _is_capturing() -> bool:
    return bool(torch.cuda.is_available() and torch.cuda.is_current_stream_capturing())


def _refuse_unusable(arguments: list[tuple[str, Any]]) -> None:
    for name, value in arguments:
        if isinstance(value, torch.Tensor):
            is_table = value.dtype in (torch.int64, torch.uint64) and 0 < value.numel() <= _MAX_ADDRESS_TABLE
            if is_table and value.flatten()[0].item() in _ADDRESSES and all(map(_is_address, value.flatten().tolist())):
                raise Unsupported(f"`{name}` holds addresses, which mean nothing in another process")
        elif hasattr(value, "data_ptr") or hasattr(value, "block_shape"):
            raise Unsupported(f"`{name}` is a {type(value).__name__}, and only PyTorch's tensors can be recorded")
        elif type(value) is int and "ptr" in name.lower() and _is_address(value):
            raise Unsupported(f"`{name}` is an address, which means nothing in another process")


def _is_address(number: int) -> bool:
    return number in _ADDRESSES and number % 4 == 0
