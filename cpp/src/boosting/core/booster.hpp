// The booster runs rounds of Newton boosting. A round computes the derivatives of the loss, grows
// either one tree for each output or one tree with vector leaves, and updates the training scores.
#pragma once

#include <memory>
#include <vector>

#include "boosting/params/booster_params.hpp"
#include "boosting/sampling/gradient_sketcher.hpp"
#include "boosting/sampling/ordered_boosting.hpp"
#include "boosting/sampling/row_sampler.hpp"
#include "tree/driver/newton/newton_grower.hpp"

namespace hornbeam {

/// Calls may pass any single-threaded executor, but always the same multi-threaded one.
class Booster {
 public:
  Booster(const BoostingTask& task, BoosterParams params);

  std::vector<BinnedTree> grow_round(std::size_t round, Executor& executor);
  /// Applies an existing round, which leaves the same state as growing that round did.
  void replay_round(const Tree* trees, const TableView& features, Executor& executor);

  const double* scores() const { return state_.scores.output(0); }

 private:
  /// The buffers for growing one tree at a time.
  struct Workspace {
    Workspace(const Booster& booster, std::size_t n_workers);

    NewtonGrower grower;
    GradientSketcher sketcher;
    RowSampler sampler;
    LeafFitter fitter;
    Buffer<std::uint32_t> leaf_indices;  // By sample.
  };

  template <class ProcessTree>
  void for_each_tree(Executor& executor, const ProcessTree& process_tree);
  BinnedTree grow_tree(std::size_t tree_index, const Derivatives& derivatives, RandomKey key,
                       Workspace& workspace, Executor& executor);
  void add_to_scores(const Tree& tree, Workspace& workspace, Executor& executor);

  const BoostingTask& task_;
  const Examples& examples_;
  BoosterParams params_;
  GradientFunction gradient_function_;
  BoostingState state_;
  std::optional<OrderedBoosting> ordered_;
  // One for each thread, and a last one for trees that all threads grow together.
  std::vector<std::unique_ptr<Workspace>> workspaces_;
};

}  // namespace hornbeam
