from types import ModuleType

ENGINE_KERNEL: str
KERNELS: tuple[str, ...]
KERNEL: str
"""The instruction set in use: `avx512`, `avx2` or `baseline`. The environment variable `STEW_KERNEL` picks another."""

def best_built(stem: str, limit: str) -> str: ...
def load(stem: str, limit: str | None = None) -> ModuleType: ...
