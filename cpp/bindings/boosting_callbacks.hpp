// Adapts Python losses, metrics and callbacks so that the core can call them while it trains
// without the GIL.
#pragma once

#include "hornbeam/boosting.hpp"
#include "training.hpp"

namespace hornbeam::python {

/// Any function may be None.
struct BoostingCallbacks {
  /// `loss(targets, scores, weights, groups)` returns the gradients and the Hessians.
  py::object loss = py::none();
  /// Each metric's name, its function of the same arguments as `loss`, and `greater_is_better`.
  std::vector<std::tuple<std::string, py::object, bool>> metrics;
  /// `on_round(round, n_rounds, seconds, metrics)` returns whether to stop.
  py::object on_round = py::none();
  /// Receives the arguments of `on_round` a few times a second, after `progress_delay` seconds.
  py::object show_progress = py::none();
  double progress_delay = 0;
};

/// `callbacks` and `released_gil` must outlive `params` and `control`.
void install_callbacks(const BoostingCallbacks& callbacks, GilRelease& released_gil,
                       BoostingParams& params, BoostingControl& control);

}  // namespace hornbeam::python
