"""Builds the kernels with ninja. They use no torch header, so building needs no torch."""

import os
import platform
import shlex
import subprocess
import sysconfig
from pathlib import Path

import ninja
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CPU_TARGETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    CPU_TARGETS["avx2"] = ["-mavx2", "-mfma"]
    CPU_TARGETS["avx512"] = [
        *CPU_TARGETS["avx2"],
        *(f"-mavx512{part}" for part in ("f", "vl", "bw", "dq")),
    ]

# Without contraction every target rounds distances alike, so ties fall the same way. Dropping errno
# and traps lets loops vectorise and changes no value.
CXX_FLAGS = ["-std=c++17", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Icsrc"]
CXX_FLAGS += ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
CXX_FLAGS += ["-Wno-maybe-uninitialized", "-Wno-uninitialized"]  # GCC 12 on its own intrinsics
BINDINGS = "csrc/bindings.cpp"


def environment_flags(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


class NinjaBuild(build_ext):
    def build_extensions(self) -> None:
        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "build.ninja", "w") as file:
            writer = ninja.Writer(file)
            writer.variable("builddir", ninja.escape(str(folder)))
            compile_to_out = "$program -MMD -MF $out.d -c $in -o $out"
            writer.rule("compile", compile_to_out, depfile="$out.d", deps="gcc")
            writer.rule("link", "$program -shared $in -o $out $libraries")
            for extension in self.extensions:
                self.describe(writer, extension, folder / extension.name)
        subprocess.run([Path(ninja.BIN_DIR, "ninja"), "-f", folder / "build.ninja"], check=True)

    def describe(self, writer: ninja.Writer, extension: Extension, folder: Path) -> None:
        compiler = environment_flags("CXX", "c++")
        user_flags = environment_flags("CXXFLAGS")
        objects = []
        for source in extension.sources:
            flags = extension.extra_compile_args
            if source == BINDINGS:
                flags = ["-O1", f"-DPOINTOPS_MODULE={extension.name}"]
                for headers in (pybind11.get_include(), sysconfig.get_path("include")):
                    flags += ["-isystem", headers]
            program = [*compiler, *CXX_FLAGS, *flags, *user_flags]
            objects.append(str(folder / f"{Path(source).name}.o"))
            writer.build(objects[-1], "compile", source, variables=quoted(program=program))
        variables = quoted(
            program=[*compiler, *user_flags],
            libraries=[*extension.extra_link_args, *environment_flags("LDFLAGS")],
        )
        writer.build(self.get_ext_fullpath(extension.name), "link", objects, variables=variables)


def quoted(**commands: list[str]) -> dict[str, str]:
    return {name: ninja.escape(shlex.join(words)) for name, words in commands.items()}


def sources(pattern: str) -> list[str]:
    return [BINDINGS, *sorted(str(path) for path in Path().glob(pattern))]


def cpu_extension(target: str) -> Extension:
    return Extension(
        f"_pointops_cpu_{target}",
        sources("csrc/cpu/*.cpp"),
        extra_compile_args=["-fopenmp", *CPU_TARGETS[target]],
        extra_link_args=["-fopenmp"],
    )


setup(
    ext_modules=[cpu_extension(target) for target in CPU_TARGETS],
    cmdclass={"build_ext": NinjaBuild},
)
