"""Matplotlib plots of models and explanations.

Each function draws on `ax`, or on a new figure if it is None, and returns the axes.
"""

from hornbeam._versions import check_version

try:
    check_version("matplotlib")
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("hornbeam.plot needs matplotlib, from the extra 'plot'") from error

from hornbeam.plot._bars import contributions, importances
from hornbeam.plot._curves import learning_curve, out_of_bag_curve, partial_dependence
from hornbeam.plot._tree import tree

__all__ = [
    "contributions",
    "importances",
    "learning_curve",
    "out_of_bag_curve",
    "partial_dependence",
    "tree",
]

# Pickles store the public path, which does not depend on the layout of private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
