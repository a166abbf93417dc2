"""Scripts that rebuild the bundled models from public data."""

import shlex
import sys
from typing import Any

EXTRA = ("onnx", "safetensors", "torch")


def _name_missing_extra(kind: Any, error: BaseException, trace: Any) -> None:
    if isinstance(error, ModuleNotFoundError) and error.name in EXTRA:
        command = f"{shlex.quote(sys.executable)} -m pip install '.[training]'"
        print(f"Training needs {error.name}. In this clone, run: {command}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


sys.excepthook = _name_missing_extra
