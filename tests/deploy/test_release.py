"""What scripts/build-release.sh builds, installed as a user would install it."""

import json
import os
import re
import shutil
import sys
import tarfile
import tomllib

import pytest
from old_linux import OldLinux
from support import BINARY, HELM, ROOT, run

pytestmark = pytest.mark.slow

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
WHEEL = f"tunefleet-{VERSION}-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl"
ARCHIVE = f"tunefleet-{VERSION}-linux-x86_64"
SDIST, CHART = f"tunefleet-{VERSION}.tar.gz", f"tunefleet-{VERSION}.tgz"
RELEASE_TOOLS = ROOT / ".tools/release/bin"
# Cargo locks its target folder, so the wheel has its own and does not hold up the suites that run meanwhile.
TARGET = BINARY.parents[1] / "wheel"
BUILD_SECONDS = 1800


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The script's output. An optimised build would take minutes longer, and link the same way."""
    folder = tmp_path_factory.mktemp("release")
    settings = {
        "TUNEFLEET_PROFILE": "dev",
        "CARGO_TARGET_DIR": str(TARGET),
        "PATH": f"{HELM.parent}:{os.environ['PATH']}",
    }
    run(ROOT / "scripts/build-release.sh", folder, env=settings, timeout=BUILD_SECONDS)
    return folder


@pytest.fixture(scope="module")
def machine(release, tmp_path_factory):
    """An old Linux with the wheel and its CUDA extras in `venv`, which is never activated."""
    machine = OldLinux(tmp_path_factory.mktemp("root"))
    target = ["--python-version=3.10", "--platform=manylinux2014_x86_64", "--platform=manylinux_2_17_x86_64"]
    download = ["download", *target, "--only-binary=:all:", "--dest", machine.home / "wheels"]
    run(sys.executable, "-m", "pip", *download, f"{release / WHEEL}[cuda,nvcc]")
    machine("python3 -m venv venv; venv/bin/pip install --no-index --find-links wheels 'tunefleet[cuda,nvcc]'")
    yield machine
    # pytest keeps its folders, and this one holds a gigabyte.
    shutil.rmtree(machine.home)


def test_the_machine_has_an_old_glibc_and_no_rust_or_tunefleet_on_its_path(machine):
    assert machine("""python3 -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))'""") == "glibc 2.17\n"
    assert machine(f"command -v cargo rustc tunefleet || ls {ROOT}/Cargo.toml", check=False).stdout == ""


@pytest.mark.parametrize("starter", ["c", "command"])
def test_the_wheel_tunes_a_starter(machine, starter):
    program = "../venv/bin/tunefleet"
    machine(f"mkdir {starter}; cd {starter}; {program} init {starter}; {program} tune campaign.toml")
    status = json.loads(machine(f"cd {starter}; {program} status --json"))
    (task,) = status["tasks"]
    assert status["state"] == "finished"
    assert list(task["outcomes"]) == ["ok"] and task["outcomes"]["ok"] > 1


def test_the_wheel_runs_a_tune_kernel_script(machine):
    shutil.copy(ROOT / "examples/python/tune_kernel.py", machine.home / "script.py")
    assert "6 configurations on " in machine("venv/bin/python script.py")


@pytest.fixture(scope="module")
def driver(machine):
    """The shell's words that give a program the test double of NVIDIA's driver."""
    shutil.copytree(ROOT / "tests/tests/cuda/fake", machine.home / "driver")
    # The old elf.h has no EM_CUDA.
    machine("""cd driver; c++ -std=c++20 -shared -fPIC -DEM_CUDA=190 -DFAKE_INCLUDE='"/home/driver/include"' \
        -I ../venv/lib/python3.10/site-packages/nvidia/cuda_runtime/include \
        libcuda.cpp -ldl -pthread -o libcuda.so.1""")
    return "LD_LIBRARY_PATH=/home/driver FAKE_CUDA_FOLDER=$PWD"


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_the_extras_tune_the_cuda_starter_on_the_test_driver(machine, driver, compiler):
    program = f"cd {compiler}; {driver} ../venv/bin/tunefleet"
    machine(f"mkdir {compiler}; {program} init cuda; echo '#include <cuda_fp16.h>' >>kernel.cu")
    campaign = machine.home / compiler / "campaign.toml"
    small = campaign.read_text().replace("16777216", "16384").replace("trials = 20", "trials = 3")
    campaign.write_text(f'{small}compiler = "{compiler}"\n')
    machine(f"{program} tune campaign.toml")
    assert json.loads(machine(f"{program} status --json"))["tasks"][0]["outcomes"] == {"ok": 3}


def test_the_program_finds_the_python_and_the_compilers_of_its_own_environment(machine):
    checks = {check["name"]: check for check in json.loads(machine("venv/bin/tunefleet doctor --json"))["checks"]}
    for name in ("python", "nvrtc", "cuda headers", "nvcc"):
        assert checks[name]["ok"] and "/home/venv/" in checks[name]["detail"], checks[name]
    assert checks["numpy"]["ok"] and "absent" not in checks["numpy"]


def test_the_triton_command_is_installed_and_says_what_it_lacks(machine):
    said = machine("venv/bin/tunefleet-triton --help", check=False).stderr
    assert said == "error: tunefleet.triton needs more packages: pip install torch triton\n"


def test_the_archive_holds_the_program_alone(release, machine):
    with tarfile.open(release / f"{ARCHIVE}.tar.gz") as archive:
        assert archive.getnames() == [ARCHIVE, f"{ARCHIVE}/tunefleet"]
    run("tar", "-xf", release / f"{ARCHIVE}.tar.gz", cwd=machine.home)
    assert machine(f"{ARCHIVE}/tunefleet --version") == f"tunefleet {VERSION}\n"


def test_the_chart_renders_and_every_file_has_a_checksum(release):
    assert f"tunefleet-scheduler:{VERSION}" in run(HELM, "template", "tunefleet", release / CHART)
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=release).splitlines()
    assert sorted(checked) == sorted(f"{name}: OK" for name in (WHEEL, SDIST, CHART, f"{ARCHIVE}.tar.gz"))


def test_pip_builds_the_source_distribution(release, tmp_path):
    # With the script's tools and target folder, little is compiled again. Cargo still looks for every source file.
    settings = {
        "PATH": f"{RELEASE_TOOLS}:{os.environ['PATH']}",
        "MATURIN_PEP517_ARGS": "--profile dev --zig --compatibility manylinux2014",
        "CARGO_TARGET_DIR": str(TARGET),
    }
    install = ["install", "--no-build-isolation", "--no-cache-dir", "--no-deps", "--target", tmp_path, release / SDIST]
    run(RELEASE_TOOLS / "pip", *install, env=settings, timeout=BUILD_SECONDS)
    found = run(sys.executable, "-c", "from tunefleet import binary; print(binary.find())", cwd=tmp_path).strip()
    assert found == str(tmp_path / "bin/tunefleet")
    assert run(found, "schema") == (ROOT / "docs/campaign.schema.json").read_text()
    assert (tmp_path / "bin/tunefleet-triton").is_file()


def test_the_crates_hold_every_file_that_they_embed(tmp_path):
    """Cargo's own verification would show this too, but compiles each crate's dependencies anew for minutes."""
    run("cargo", "package", "--workspace", "--no-verify", "--allow-dirty", "--target-dir", tmp_path, cwd=ROOT)
    embedded = []
    for name in ("tunefleet", "tunefleet-common", "tunefleet-core", "tunefleet-measurer", "tunefleet-search"):
        run("tar", "-xf", f"{name}-{VERSION}.crate", cwd=tmp_path / "package")
        for source in (tmp_path / f"package/{name}-{VERSION}/src").rglob("*.rs"):
            if not source.name.endswith("tests.rs"):
                paths = re.findall(r'include_(?:str|bytes)!\(\s*"(.+?)"', source.read_text())
                embedded += [source.parent / path for path in paths]
    assert len(embedded) > 20
    assert [path for path in embedded if not path.is_file()] == []
