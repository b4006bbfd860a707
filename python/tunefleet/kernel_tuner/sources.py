"""A kernel's source and the headers that it includes, laid out to travel with a campaign."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Refused
from .call import Call, unsupported
from .space import Space

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
_FOLDER_FLAG = re.compile(r"(-I|--include-path=)\s*(.+)")
_LANGUAGES = {"CUDA": True, "PYCUDA": True, "CUPY": True, "NVCUDA": True, "C": False}


@dataclass(frozen=True)
class Sources:
    is_cuda: bool
    path: str
    """The main file's name in `files`."""
    files: dict[str, bytes]
    flags: list[str]

    @property
    def text(self) -> str:
        """All of the files, for searching."""
        return b"\n".join(self.files.values()).decode(errors="replace")


def gather(call: Call, space: Space) -> Sources:
    given = list(call.kernel_source) if isinstance(call.kernel_source, list | tuple) else [call.kernel_source]
    if not given or not all(map(_is_file_name, given[1:])):
        raise unsupported("kernel_source", "a list must hold the source, and then only the names of files")
    here = Path.cwd()
    if _is_file_name(given[0]):
        main, content = _absolute(given[0]), _read(given[0])
    else:
        main, content = here / "kernel", (_generated(given[0], space) if callable(given[0]) else given[0]).encode()
    is_cuda = _is_cuda(call, main, content)
    # Kernel Tuner's C compiler is g++, which takes a `.c` file for C++ too.
    is_plain_c = main.suffix == ".c" and call.compiler is not None and "++" not in call.compiler
    suffix = ".cu" if is_cuda else ".c" if is_plain_c else ".cpp"
    main = main if main.suffix == suffix else main.with_name(main.name + suffix)
    files = {main: content} | {_absolute(name): _read(name) for name in given[1:]}

    flags, folders = _split_flags(call)
    # Kernel Tuner compiles a copy in the working folder, so a source may include what lies there.
    used = _add_headers(files, [*folders, here])
    root = os.path.commonpath([*used, *(path.parent for path in files)])
    digest = hashlib.sha256(repr([(os.path.relpath(path, root), data) for path, data in files.items()]).encode())

    def place(path: Path) -> str:
        return Path(f"source-{digest.hexdigest()[:8]}", path.relative_to(root)).as_posix()

    flags += [f"-I{place(folder)}" for folder in dict.fromkeys([*folders, here]) if folder in used]
    return Sources(is_cuda, place(main), {place(path): data for path, data in files.items()}, flags)


def _is_file_name(source: Any) -> bool:
    if not (isinstance(source, str | os.PathLike) or callable(source)):
        raise Refused(f"`kernel_source` must be text, a file's name or a function, and is {source!r}")
    return isinstance(source, os.PathLike) or (isinstance(source, str) and not re.search(r"[\n;{}#]", source))


def _absolute(name: Any) -> Path:
    return Path(os.path.abspath(name))


def _read(name: Any) -> bytes:
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise Refused(f"`kernel_source`: cannot read {os.fspath(name)!r}: {error.strerror}") from None


def _generated(generator: Any, space: Space) -> str:
    """One file with each text that the generator gives, of which a macro picks one."""
    numbers: dict[str, int] = {}
    column = space.tabulate(
        "kernel_source", "tunefleet_source", lambda config: numbers.setdefault(generator(dict(config)), len(numbers))
    )
    return "".join(f"#if {column} == {number}\n#line 1\n{text}\n#endif\n" for text, number in numbers.items())


def _is_cuda(call: Call, main: Path, content: bytes) -> bool:
    has_device_code = b"__global__" in content
    guess = "CUDA" if has_device_code else "OpenCL" if b"__kernel" in content else "C"
    language = call.lang or ("Fortran" if main.suffix.upper().startswith(".F") else guess)
    if language.upper() not in _LANGUAGES:
        raise unsupported(f"lang={language!r}", "only CUDA and C are tuned")
    is_cuda = _LANGUAGES[language.upper()]
    if not is_cuda and (has_device_code or main.suffix == ".cu" or re.search(rb"<<<|#include <cuda", content)):
        raise unsupported("lang='C'", "host code that uses CUDA needs a `launcher` in a campaign; see docs/cuda.md")
    return is_cuda


def _split_flags(call: Call) -> tuple[list[str], list[Path]]:
    """The flags that stay as they are, and the relative include folders. Absolute ones are the measuring machine's."""
    if isinstance(call.compiler_options, str) or not all(isinstance(one, str) for one in call.compiler_options or []):
        raise Refused("`compiler_options` must be a list of strings")
    flags, folders = [], []
    options = (option.strip() for option in call.compiler_options or [] if option.strip())
    for option in options:
        flag = option + next(options, "") if option == "-I" else option
        if not (match := _FOLDER_FLAG.fullmatch(flag)):
            flags.append(flag)
        elif os.path.isabs(match[2]):
            flags.append(f"-I{match[2]}")
        else:
            folders.append(_absolute(match[2]))
    return flags, folders


def _add_headers(files: dict[Path, bytes], folders: list[Path]) -> set[Path]:
    """Adds what the files include, and gives the folders that were needed for it."""
    used, pending = set(), list(files)
    while pending:
        path = pending.pop()
        for bracket, name in _INCLUDE.findall(files[path]):
            beside = [path.parent] if bracket == b'"' else []
            for folder in [] if os.path.isabs(name) else beside + folders:
                header = _absolute(folder / os.fsdecode(name))
                # With no suffix it may be a program that is named like a standard header, such as `random`.
                if header.is_file() and (beside or header.suffix or folder != folders[-1]):
                    used |= {folder} - set(beside)
                    if header not in files:
                        files[header] = header.read_bytes()
                        pending.append(header)
                    break
    return used
