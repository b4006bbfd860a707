"""The series, CPU time and memory of a scrape of /metrics, against the number of finished campaigns.

    python3 bench/scrape.py target/debug/tunefleet 100 1000 10000

The campaigns are copies of one journal: 20 replayed tasks of three trials each.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TASKS = 20
ORIGINAL = "original-campaign"
CONCURRENT_SCRAPES = 4
TIMED_SCRAPES = 5


def tuned_journal(binary: Path, folder: Path) -> list[str]:
    text = f"name = '{ORIGINAL}'\n"
    for task in range(TASKS):
        cache = {str(x): {"X": x, "time": 1.0 + x + task} for x in range(3)}
        (folder / f"{task}.json").write_text(json.dumps({"tune_params_keys": ["X"], "cache": cache}))
        text += f"[[task]]\nname = 'task-{task}'\nbackend = 'replay'\nrecording = '{task}.json'\n"
    (folder / "campaign.toml").write_text(text)
    subprocess.run([binary, "tune", "campaign.toml", "--state", "state"], cwd=folder, capture_output=True, check=True)
    (path,) = (folder / "state/campaigns").glob("*.journal")
    lines = path.read_text().splitlines()
    path.unlink()
    return lines


def write_copy(journal: list[str], name: str, folder: Path) -> None:
    """The format is that of scheduler/src/journal/lines.rs."""
    header, *commits = (line.replace(ORIGINAL, name) for line in journal)
    text, checksum = header + "\n", 0
    for commit in commits:
        facts = commit.split(" ", 1)[1]
        checksum = zlib.crc32(facts.encode(), checksum)
        text += f"{checksum:08x} {facts}\n"
    (folder / f"state/campaigns/{name}.journal").write_text(text)


def get(port: int, path: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}") as reply:
        return str(reply.read().decode())


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def measure(binary: Path, folder: Path) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [str(binary), "serve", "--state", str(folder / "state"), "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not any("listening" in line for line in server.stderr or []):
                sys.exit("the scheduler did not start")
            # This returns once the campaigns are loaded. Writing 5 then resets the peak of its memory.
            get(port, "v1/measurers")
            Path(f"/proc/{server.pid}/clear_refs").write_text("5")
            before_mib = memory_mib(server.pid, "VmRSS")
            with ThreadPoolExecutor(CONCURRENT_SCRAPES) as pool:
                text, *_ = pool.map(get, [port] * CONCURRENT_SCRAPES, ["metrics"] * CONCURRENT_SCRAPES)
            added_mib = memory_mib(server.pid, "VmHWM") - before_mib
            started = cpu_seconds(server.pid)
            for _ in range(TIMED_SCRAPES):
                get(port, "metrics")
            seconds = (cpu_seconds(server.pid) - started) / TIMED_SCRAPES
        finally:
            server.kill()
    series = sum(line.startswith("tunefleet_") for line in text.splitlines())
    return f"{series} series, {1e3 * seconds:.0f} ms; {before_mib:.0f} MiB, and {added_mib:.0f} more for scrapes"


def main(binary: Path, counts: list[int]) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            journal = tuned_journal(binary, folder)
            for number in range(count):
                write_copy(journal, f"campaign-{number}", folder)
            print(f"{count} finished campaigns: {measure(binary, folder)}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), [int(count) for count in sys.argv[2:]])
