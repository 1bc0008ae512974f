from types import ModuleType

ENGINE_KERNEL: str
KERNELS: tuple[str, ...]
KERNEL: str

def best_built(stem: str, limit: str) -> str: ...
def load(stem: str, limit: str | None = None) -> ModuleType: ...
