"""The fitted model that all estimators and importers produce. It depends only on NumPy."""

from hornbeam._model.model import Model, get_model, load

__all__ = ["Model", "get_model", "load"]
