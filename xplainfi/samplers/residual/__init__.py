"""The default conditional sampler: predict a feature from the others, then add real residuals."""

from xplainfi.samplers.residual.sampler import ConditionalResidualSampler

__all__ = ["ConditionalResidualSampler"]
