"""Import of XGBoost, LightGBM, CatBoost and scikit-learn models. See docs/user-guide/migration.md.

Each importer passes the trees of its *source* model, as arrays, to `_core.ModelBuilder`. Reading a
file does not require the source library, except for CatBoost's binary format. `import_model` puts
the source's name before each error message, so messages refer to the source as "it".
"""

import json
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._importers import catboost, common, lightgbm, ubjson, xgboost
from hornbeam._model import Model

# An importer raises these if a field of a file is absent or has the wrong type.
_MALFORMED_FILE_ERRORS = (
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    struct.error,
)
_OBJECT_IMPORTERS = {
    "xgboost": xgboost.import_object,
    "lightgbm": lightgbm.import_object,
    "catboost": catboost.import_object,
}


def _import_file(path: Path, data: Any) -> _core.Model:
    content = path.read_bytes()
    prefix = content[:64].lstrip()
    if prefix.startswith(b"tree"):
        return lightgbm.import_text(content.decode(), data)
    if prefix.startswith(b"CBM1"):
        return catboost.import_binary(content, data)
    if prefix.startswith(b"\x89HBM"):
        raise ValueError("it is a Hornbeam model file; use hornbeam.load")
    if not prefix.startswith(b"{"):
        raise ValueError(
            "it is not XGBoost's JSON or UBJSON, LightGBM's text, or CatBoost's JSON or cbm. "
            "Load a pickle or an older format with its library, and pass the model object"
        )
    try:
        document = ubjson.loads(content) if prefix[1:2].isalpha() else json.loads(content)
    except ValueError as error:
        raise ValueError(f"it is corrupt ({error})") from None
    if "learner" in document:
        return xgboost.import_document(document, data)
    if "features_info" in document:
        return catboost.import_document(document, data)
    raise ValueError("it is not an XGBoost or CatBoost model; write one with save_model")


def _find_object_importer(source: Any) -> Callable[[Any, Any], _core.Model]:
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    # scikit-learn is last, because the other libraries' estimators derive from its base classes.
    library = next((name for name in (*_OBJECT_IMPORTERS, "sklearn") if name in packages), None)
    type_name = type(source).__name__
    if "hornbeam" in packages:
        raise TypeError(
            f"a {type_name} is already a Hornbeam object; a fitted estimator's Model is its model_"
        )
    if library is None:
        raise TypeError(
            "source must be a fitted model of XGBoost, LightGBM, CatBoost or scikit-learn, or the "
            f"path of a saved one; got a {type_name}"
        )
    if not common.uses_library_predict(library, source):
        raise TypeError(
            f"cannot import a {type_name}: it overrides a prediction method of {library}; "
            "pass an instance of the library's own class"
        )
    if library == "sklearn":
        from hornbeam._importers import scikit_learn

        return scikit_learn.import_object
    return _OBJECT_IMPORTERS[library]


def import_model(source: Any, *, data: Any = None) -> Model:
    """Convert an XGBoost, LightGBM, CatBoost or scikit-learn model, preserving its predictions.

    Parameters
    ----------
    source : object, str or path-like
        A fitted model, or the path of a saved model file.
    data : data frame, array-like or None, default=None
        The table that `source` was fitted on. It is required only if `source` does not record its
        categories, in which case the error message asks for it.

    Returns
    -------
    Model
        The converted model.

    Raises
    ------
    ValueError
        If the model cannot be represented exactly, or the file is corrupt.
    TypeError
        If `source` is not a model of a supported class.
    """
    is_file = isinstance(source, str | os.PathLike)
    import_source = _import_file if is_file else _find_object_importer(source)
    name = repr(os.fspath(source)) if is_file else f"this {type(source).__name__}"
    try:
        with np.errstate(all="ignore"):  # The builder rejects non-finite values.
            return Model(import_source(Path(source) if is_file else source, data))
    except ValueError as error:
        raise ValueError(f"cannot import {name}: {error}") from None
    except _MALFORMED_FILE_ERRORS as error:
        if not is_file:
            raise
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise ValueError(f"cannot import {name}: it is corrupt ({cause:.200})") from error


# Pickles store the public path, which does not depend on the layout of private modules.
import_model.__module__ = "hornbeam"
