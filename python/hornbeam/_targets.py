"""The module path under which Hornbeam 0.1 pickled `censored`. Only unpickling imports it."""

from hornbeam._data.targets import censored as censored
