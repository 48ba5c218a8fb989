"""One file per `ci_method`, and the statistics under them. Importing this registers them."""

from xplainfi.inference import cpi, influence, lei, nadeau_bengio, none, quantile, raw

__all__ = ["cpi", "influence", "lei", "nadeau_bengio", "none", "quantile", "raw"]
