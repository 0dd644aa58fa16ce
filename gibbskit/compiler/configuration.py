"""numba's configuration, read without the cost of importing numba."""

import os
from pathlib import Path

_CONFIG_FILE = Path(".numba_config.yaml")
_RUNTIME_VARIABLES = {
    "NUMBA_CACHE_DIR",
    "NUMBA_DISABLE_JIT",
    "NUMBA_NUM_THREADS",
    "NUMBA_THREADING_LAYER",
}


def read_numba_settings() -> tuple[object, ...]:
    """The environment variables and configuration file that can change generated code."""
    names = {name for name in os.environ if name.startswith("NUMBA_")} - _RUNTIME_VARIABLES
    content = _CONFIG_FILE.read_bytes() if os.path.isfile(_CONFIG_FILE) else None
    return content, *((name, os.environ[name]) for name in sorted(names))


def is_jit_disabled() -> bool:
    """As in numba, `NUMBA_DISABLE_JIT` must be a nonzero integer to take effect."""
    if os.path.isfile(_CONFIG_FILE):
        from numba.core import config

        config.reload_config()
        return bool(vars(config)["DISABLE_JIT"])
    try:
        return bool(int(os.environ.get("NUMBA_DISABLE_JIT", 0)))
    except ValueError:
        return False
