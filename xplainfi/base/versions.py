"""The versions of the libraries that a number may depend on."""

import platform
import sys

_PACKAGES = (
    *("xplainfi", "numpy", "pandas", "scipy", "sklearn"),
    *("xgboost", "lightgbm", "catboost", "statsmodels", "sksurv", "lifelines", "imblearn"),
)


def versions_in_use() -> dict[str, str]:
    """Return those of Python, and of the libraries that have been imported."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {k: str(v) for k, v in found.items() if v}
