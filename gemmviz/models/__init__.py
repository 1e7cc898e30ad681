"""Models that are fitted to runs, and that predict, recommend and explain."""

from gemmviz.models.any_gpu import model_for
from gemmviz.models.model import KINDS, Model, fit

__all__ = ["KINDS", "Model", "fit", "model_for"]
