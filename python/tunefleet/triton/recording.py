"""The launches that a program made, and the file that keeps them."""

import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import TunefleetError

_FORMAT, _VERSION = "tunefleet-triton-recording", 1
_INDEX = "recording.json"


@dataclass
class Launch:
    """One distinct launch of a kernel, and how often it was made."""

    kernel: str
    count: int
    grid: list[int]
    """Under the first of its configurations."""
    sizes: dict[str, Any]
    configs: list[dict[str, Any]]
    """The kernel's own that its pruning keeps; for a plain kernel, what the caller passed."""
    key: str = field(repr=False)
    fingerprint: str = field(repr=False)
    numbers: dict[str, int] = field(repr=False)
    layout: str = field(repr=False)
    constants: dict[str, Any] = field(repr=False)
    """The `constexpr` arguments and the options that the caller passed."""
    buffers: list[dict[str, Any]] = field(repr=False)
    documents: dict[str, Any] = field(repr=False)
    """Its `arguments`, `grid` and `configs`, encoded."""


@dataclass(repr=False)
class Recording:
    launches: list[Launch] = field(default_factory=list)
    untunable: dict[str, str] = field(default_factory=dict)
    """The kernels of which some launches could not be recorded, each with the reason."""
    notes: list[str] = field(default_factory=list)
    """What was done about tensors and launches beyond the limits."""
    gpu: str = ""
    kernels: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By fingerprint: the encoded kernel, its configurations before pruning, and its arguments' names."""
    contents: dict[str, bytes] = field(default_factory=dict)
    """The buffers' bytes, by their hashes."""

    def __len__(self) -> int:
        return len(self.launches)

    def __iter__(self) -> Iterator[Launch]:
        return iter(self.launches)

    def __repr__(self) -> str:
        kept_mib = sum(map(len, self.contents.values())) / (1 << 20)
        lines = [f"Kernels: {len(self.kernels)}; distinct launches: {len(self)}; tensors kept: {kept_mib:.1f} MiB"]
        for fingerprint in self.kernels:
            launches = [launch for launch in self.launches if launch.fingerprint == fingerprint]
            calls = sum(launch.count for launch in launches)
            lines.append(f"  {launches[0].kernel}: {len(launches)} distinct of {calls}")
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one zip file, which holds the kernels' source and the tensors. An interruption leaves the old one."""
        index = {"format": _FORMAT, "version": _VERSION, "launches": [asdict(launch) for launch in self.launches]}
        index |= {name: getattr(self, name) for name in ("untunable", "notes", "gpu", "kernels")}
        partial = Path(f"{os.fspath(path)}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_INDEX, json.dumps(index), zipfile.ZIP_DEFLATED)
            for name, content in self.contents.items():
                archive.writestr(f"tensors/{name}", content)
        partial.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recording":
        """Reading runs nothing. Tuning a recording runs the code in it."""
        try:
            with zipfile.ZipFile(path) as archive:
                index = json.loads(archive.read(_INDEX))
                if index["format"] == _FORMAT and index["version"] > _VERSION:
                    raise TunefleetError(f"{os.fspath(path)} is from a later release; upgrade tunefleet")
                launches = [Launch(**launch) for launch in index["launches"]]
                names = {buffer["content"] for launch in launches for buffer in launch.buffers}
                contents = {name: archive.read(f"tensors/{name}") for name in sorted(names)}
                return cls(launches, index["untunable"], index["notes"], index["gpu"], index["kernels"], contents)
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            advice = "write it with the `save` of what `tunefleet.triton.record()` gives"
            raise TunefleetError(f"{os.fspath(path)} is not a recording, or is damaged ({error}); {advice}") from None

    def with_inputs_of(self, earlier: "Recording") -> "Recording":
        """A copy whose launches have the tensors and scalars that they have in `earlier`, if they are in it.

        A task's id covers its inputs, and these differ with every run of a program.
        """
        known = {launch.key: launch for launch in earlier.launches}
        launches = [
            replace(
                launch, buffers=old.buffers, documents={**launch.documents, "arguments": old.documents["arguments"]}
            )
            if (old := known.get(launch.key))
            else launch
            for launch in self.launches
        ]
        contents = {**self.contents, **earlier.contents}
        kept = {buffer["content"]: contents[buffer["content"]] for launch in launches for buffer in launch.buffers}
        return replace(self, launches=launches, contents=kept, untunable=dict(self.untunable))

    def joined(self, other: "Recording") -> "Recording":
        """A copy that also has the launches of `other` that it lacks."""
        keys = {launch.key for launch in self.launches}
        launches = self.launches + [launch for launch in other.launches if launch.key not in keys]
        return replace(
            self, launches=launches, kernels=other.kernels | self.kernels, contents=other.contents | self.contents
        )
