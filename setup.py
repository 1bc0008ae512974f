"""Compiles every .pyx file. A name that ends in an instruction set gets that set's flags.

STEW_BUILD=checked turns on Cython's bounds checks; STEW_BUILD=sanitized adds ASan and UBSan.
"""

import os
import platform
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt", "-mfma"]
X86_FLAGS = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512bitalg"]}
MODE = os.environ.get("STEW_BUILD", "release")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"] if MODE == "sanitized" else []
# Without contraction, a weighted sum rounds alike with and without fused multiply-add.
FLAGS = ["-O1" if SANITIZERS else "-O3", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", *SANITIZERS]
FLAGS += ["-Wno-unused-function"]  # clang's, about the helpers that Cython emits


def extensions() -> list[Extension]:
    found = []
    for source in sorted(path for top in ("tetris_gym", "agents", "regression") for path in Path(top).rglob("*.pyx")):
        instruction_set = source.stem.rpartition("_")[2]
        if instruction_set in X86_FLAGS and platform.machine().lower() not in ("x86_64", "amd64"):
            continue
        found.append(
            Extension(
                ".".join(source.with_suffix("").parts),
                [str(source)],
                include_dirs=[numpy.get_include()],
                define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
                extra_compile_args=FLAGS + X86_FLAGS.get(instruction_set, []),
                extra_link_args=SANITIZERS,
            )
        )
    # STEW_ONLY=name rebuilds only the matching modules while developing.
    return [extension for extension in found if os.environ.get("STEW_ONLY", "") in extension.name]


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
