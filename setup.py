"""Builds the kernels with ninja. They use no torch header, so building needs no torch."""

import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CPU_TARGETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    CPU_TARGETS["avx2"] = ["-mavx2", "-mfma"]
    CPU_TARGETS["avx512"] = ["-mfma", *(f"-mavx512{part}" for part in ("f", "vl", "bw", "dq"))]
CUDA_ARCHITECTURES = [75, 80, 90, 100, 120]  # by default, all of these that the toolkit knows
NEWEST_PTX = 90  # the kernels use nothing newer, so later cards' code is assembled from this PTX

# Without contraction every back end rounds distances alike, so ties fall the same way. Dropping
# errno and traps lets loops vectorise and changes no value.
CXX_FLAGS = ["-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall"]
CXX_FLAGS += ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
CXX_FLAGS += ["-Wno-maybe-uninitialized", "-Wno-uninitialized"]  # GCC 12 on its own intrinsics
NVCC_FLAGS = ["-std=c++17", "-O3", "--fmad=false", "--extended-lambda", "--expt-relaxed-constexpr"]
NVCC_FLAGS += ["-Xcompiler=-fPIC,-fvisibility=hidden"]
BINDINGS = "csrc/bindings.cpp"
# Importing this from the package would import torch.
source_hash = runpy.run_path(str(Path(__file__).parent / "pointops/source_hash.py"))["source_hash"]
NINJA_RULES = [
    "rule compile",
    "  command = $program -MMD -MF $out.d -c $in -o $out",
    "  description = $out",
    "  depfile = $out.d",
    "  deps = gcc",
    "rule link",
    "  command = $program -shared $in -o $out",
    "  description = $out",
]


def environment_flags(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def sources(pattern: str) -> list[str]:
    return [BINDINGS, *sorted(str(path) for path in Path().glob(pattern))]


class Kernels(Extension):
    """One back end's module, built by the C++ compiler."""

    def compile_command(self, source: str) -> list[str]:
        flags = ["-x", "c++", *self.extra_compile_args]
        if source == BINDINGS:
            flags = ["-O1", f"-DPOINTOPS_MODULE={self.name}"]
            flags += [f'-DPOINTOPS_SOURCE_HASH="{source_hash(Path("csrc"))}"']
            for headers in (pybind11.get_include(), sysconfig.get_path("include")):
                flags += ["-isystem", headers]
        compiler = environment_flags("CXX", "c++")
        return [*compiler, *CXX_FLAGS, *flags, "-Icsrc", *environment_flags("CXXFLAGS")]

    def link_command(self) -> list[str]:
        flags = [*environment_flags("CXXFLAGS"), *environment_flags("LDFLAGS")]
        return [*environment_flags("CXX", "c++"), *self.extra_link_args, *flags]


class CudaKernels(Kernels):
    """nvcc links the CUDA runtime statically, so the module loads where there is no driver."""

    def __init__(self, nvcc: str) -> None:
        super().__init__("_pointops_cuda", sources("csrc/cuda/*.cu"))
        self.nvcc = [nvcc, *architecture_flags(architectures(nvcc))]

    def compile_command(self, source: str) -> list[str]:
        if source == BINDINGS:
            return super().compile_command(source)
        return [*self.nvcc, *NVCC_FLAGS, "-Icsrc", *environment_flags("NVCCFLAGS")]

    def link_command(self) -> list[str]:
        return [*self.nvcc, "--cudart=static", "--no-device-link"]


def architectures(nvcc: str) -> list[int]:
    listed = os.environ.get("TORCH_CUDA_ARCH_LIST")
    if not listed:
        known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
        return [number for number in CUDA_ARCHITECTURES if f"sm_{number}" in known]
    matches = [
        re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", word) for word in re.findall(r"[^;\s]+", listed)
    ]
    # Images often list cards that are older than the kernels support.
    numbers = sorted({int(match[1] + match[2]) for match in matches if match} - set(range(75)))
    if not numbers or not all(matches):
        raise SystemExit(
            f'TORCH_CUDA_ARCH_LIST must be like "8.6;9.0", from 7.5 up; got "{listed}"'
        )
    return numbers


def architecture_flags(numbers: list[int]) -> list[str]:
    """Machine code for each card, and the last one's PTX, which newer cards compile on loading."""
    targets = [(f"compute_{min(number, NEWEST_PTX)}", f"sm_{number}") for number in numbers]
    last_ptx, _ = targets[-1]
    return [f"-gencode=arch={ptx},code={code}" for ptx, code in [*targets, (last_ptx, last_ptx)]]


def find_nvcc() -> str | None:
    folders = [f"{os.environ['CUDA_HOME']}/bin"] if "CUDA_HOME" in os.environ else []
    return shutil.which(
        "nvcc", path=os.pathsep.join([*folders, *os.get_exec_path(), "/usr/local/cuda/bin"])
    )


def extensions() -> list[Kernels]:
    found: list[Kernels] = [
        Kernels(
            f"_pointops_cpu_{target}",
            sources("csrc/cpu/*.cpp"),
            extra_compile_args=["-fopenmp", *flags],
            extra_link_args=["-fopenmp"],
        )
        for target, flags in CPU_TARGETS.items()
    ]
    nvcc = find_nvcc()
    if nvcc and os.environ.get("POINTOPS_BUILD_CUDA") != "0":
        if re.search(
            r"release (1[01]|\d)\.", subprocess.check_output([nvcc, "--version"], text=True)
        ):
            raise SystemExit(
                f"{nvcc} is older than CUDA 12: set CUDA_HOME, or POINTOPS_BUILD_CUDA=0"
            )
        found.append(CudaKernels(nvcc))
    return found


class NinjaBuild(build_ext):
    def build_extensions(self) -> None:
        build(
            {self.get_ext_fullpath(module.name): module for module in self.extensions},
            Path(self.build_temp),
        )


def build(modules: dict[str, Kernels], folder: Path) -> None:
    """Builds each module at its path, with the objects in `folder`."""
    lines = [f"builddir = {escaped(folder)}", *NINJA_RULES]

    def add(target: object, rule: str, inputs: Sequence[object], program: list[str]) -> None:
        lines.append(f"build {escaped(target)}: {rule} {' '.join(map(escaped, inputs))}")
        lines.append(f"  program = {escaped(shlex.join(program))}")

    for path, module in modules.items():
        objects = [folder / module.name / f"{Path(source).name}.o" for source in module.sources]
        for source, target in zip(module.sources, objects, strict=True):
            add(target, "compile", [source], module.compile_command(source))
        add(path, "link", objects, module.link_command())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text("\n".join([*lines, ""]))
    ninja = shutil.which("ninja") or Path(sysconfig.get_path("scripts"), "ninja")
    jobs = os.environ.get("MAX_JOBS", str(os.cpu_count()))
    subprocess.run([ninja, "-j", jobs, "-f", folder / "build.ninja"], check=True)


def build_into(folder: Path) -> None:
    """Builds every module into a folder for PYTHONPATH, without pip."""
    build({str(folder / f"{module.name}.so"): module for module in extensions()}, folder)


def escaped(text: object) -> str:
    return re.sub(r"[$ :]", r"$\g<0>", str(text))


if __name__ == "__main__":
    setup(ext_modules=extensions(), cmdclass={"build_ext": NinjaBuild})
