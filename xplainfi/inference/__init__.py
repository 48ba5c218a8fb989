"""One file per `ci_method`, and the statistics under them. Importing this registers them."""

from xplainfi.inference import auto, cpi, influence, lei, nadeau_bengio, none, quantile, raw

__all__ = ["auto", "cpi", "influence", "lei", "nadeau_bengio", "none", "quantile", "raw"]
