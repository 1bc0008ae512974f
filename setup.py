"""Compiles every .pyx file. One whose name ends in `_avx2` or `_avx512` is built with that instruction set.

Such a module may be imported only on a processor that has every feature in its list below. To check that, all
extensions get the C macros `STEW_RUNS_AVX2` and `STEW_RUNS_AVX512`, made from the same lists. Each is an expression
that is true when the running processor has all the features, and 0 when the target is not x86-64:

    cdef extern from *:
        bint STEW_RUNS_AVX2

STEW_BUILD=checked turns on Cython's bounds checks; STEW_BUILD=sanitized adds ASan and UBSan.
STEW_ONLY=name builds only the modules that have `name` in theirs.
"""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGES = ("tetris_gym", "agents", "regression")
# Each feature is both a compiler flag, after `-m`, and an argument of `__builtin_cpu_supports`.
AVX2 = ["avx2", "bmi", "bmi2", "popcnt", "fma"]
X86_FEATURES = {"avx2": AVX2, "avx512": [*AVX2, "avx512f", "avx512bw", "avx512vl", "avx512bitalg"]}
X86_NAMES = {"x86_64", "amd64"}

MODE = os.environ.get("STEW_BUILD", "release")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"] if MODE == "sanitized" else []
# Without contraction, a weighted sum rounds alike with and without fused multiply-add.
FLAGS = ["-O1" if SANITIZERS else "-O3", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", *SANITIZERS]
FLAGS += ["-Wno-unused-function"]  # clang's, about the helpers that Cython emits


def target_architectures() -> list[str]:
    """What the compiler builds for: not the host's architecture in a cross build, and two in a universal2 one."""
    for flags in (os.environ.get("ARCHFLAGS"), os.environ.get("CFLAGS"), sysconfig.get_config_var("CFLAGS")):
        if named := re.findall(r"(?:^|\s)-arch\s+(\S+)", flags or ""):
            return sorted(set(named))
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    triple = subprocess.check_output([*compiler, "-dumpmachine"], text=True)  # such as aarch64-linux-gnu
    return [triple.partition("-")[0]]


def architecture_flags(architecture: str, instruction_set: str) -> list[str]:
    """The processor checks, and the flags of a module's own instruction set."""
    if architecture not in X86_NAMES:
        return [f"-DSTEW_RUNS_{name.upper()}=0" for name in X86_FEATURES]
    flags = [f"-m{feature}" for feature in X86_FEATURES.get(instruction_set, [])]
    for name, features in X86_FEATURES.items():
        check = "&&".join(f'__builtin_cpu_supports("{feature}")' for feature in features)
        flags.append(f"-DSTEW_RUNS_{name.upper()}=({check})")
    return flags


def target_flags(architectures: list[str], instruction_set: str) -> list[str]:
    if len(architectures) == 1:
        return architecture_flags(architectures[0], instruction_set)
    # One run of clang builds every architecture, and `-Xarch_NAME flag` gives a flag to one of them.
    flags = []
    for architecture in architectures:
        for flag in architecture_flags(architecture, instruction_set):
            flags += [f"-Xarch_{architecture}", flag]
    return flags


def extensions() -> list[Extension]:
    architectures = target_architectures()
    found = []
    for source in sorted(path for package in PACKAGES for path in Path(package).rglob("*.pyx")):
        name = ".".join(source.with_suffix("").parts)
        instruction_set = source.stem.rpartition("_")[2]
        if os.environ.get("STEW_ONLY", "") not in name:
            continue
        if instruction_set in X86_FEATURES and X86_NAMES.isdisjoint(architectures):
            continue
        found.append(
            Extension(
                name,
                [str(source)],
                include_dirs=[numpy.get_include()],
                define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
                extra_compile_args=FLAGS + target_flags(architectures, instruction_set),
                extra_link_args=SANITIZERS,
            )
        )
    return found


checked = MODE != "release"
setup(
    ext_modules=cythonize(
        extensions(),
        build_dir=f"build/cython-{MODE}",
        compiler_directives={
            "language_level": 3,
            "boundscheck": checked,
            "initializedcheck": checked,
            "wraparound": False,
            "cdivision": True,
            "show_performance_hints": not checked,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
