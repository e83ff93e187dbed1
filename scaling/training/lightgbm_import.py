"""LightGBM's training interface, imported without the optional libraries that it integrates with.

`import lightgbm` also imports scikit-learn and pandas if they are installed. That takes several
times longer than LightGBM itself, in every worker, and the boosting model uses neither.
"""

import importlib
import sys
import threading
from typing import Any

_OPTIONAL_MODULES = ("sklearn", "pandas", "dask", "matplotlib")


def _import_lightgbm() -> Any:
    """Return a private copy of the package, so that a later `import lightgbm` is complete."""
    # On a Dask worker, another thread could be importing the hidden modules.
    if "lightgbm" in sys.modules or threading.current_thread() is not threading.main_thread():
        return importlib.import_module("lightgbm")
    hidden_names = [name for name in _OPTIONAL_MODULES if name not in sys.modules]
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(hidden_names))  # An entry of None makes an import fail.
    try:
        return importlib.import_module("lightgbm")
    finally:
        for name in list(modules):
            if name in hidden_names or name.partition(".")[0] == "lightgbm":
                del modules[name]


lightgbm = _import_lightgbm()
