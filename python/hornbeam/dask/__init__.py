"""Training and prediction on a Dask cluster. docs/user-guide/dask.md describes them."""

from hornbeam._versions import check_version

try:
    check_version("distributed")
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("hornbeam.dask needs distributed, from the extra 'dask'") from error

from hornbeam.dask._fit import fit
from hornbeam.dask._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]

# Pickles store the public path, which does not depend on the layout of private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
