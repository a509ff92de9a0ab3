// The engine that evaluates an ImplicitForest on a row-major matrix of floats or doubles. It is
// used for small batches, and for tables with so many features that binning them is slower.
#pragma once

#include <memory>

#include "predict/engines/engine.hpp"
#include "predict/engines/implicit/implicit_forest.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

/// The distance between the keys of consecutive rows. As a constant, it saves one register per
/// traversal. It is an odd number of cache lines, so that the rows use different cache sets.
template <class Real>
constexpr std::size_t kKeyStride = 2 * kMaxImplicitFeatures + 9 * 64 / sizeof(Real);

template <class Real>
struct TypedImplicitKernels {
  /// `keys` is scratch memory for kImplicitTraversals rows.
  void (*add_scores)(const ImplicitForest<Real>&, const TableView&, OrderKey<Real>* keys,
                     ScoreMatrix);
};

struct ImplicitKernels : TypedImplicitKernels<float>, TypedImplicitKernels<double> {
  template <SimdLevel>
  static ImplicitKernels create();
};

template <class Real>
class ImplicitEngine final : public Engine {
 public:
  /// Returns null if the engine does not support the trees.
  static std::unique_ptr<const Engine> compile(TreeSpan trees, std::size_t n_features) {
    auto forest = ImplicitForest<Real>::compile(trees, n_features);
    return forest ? std::make_unique<ImplicitEngine>(std::move(*forest)) : nullptr;
  }

  explicit ImplicitEngine(ImplicitForest<Real> forest) : forest_(std::move(forest)) {}

  std::string_view name() const override { return "implicit"; }

  std::size_t max_rows() const override {
    // The caller checks for cancellation between calls.
    constexpr std::size_t kTraversalsPerCall = 1 << 20;
    return ceil_divide(kTraversalsPerCall, kImplicitTraversals * forest_.n_trees) *
           kImplicitTraversals;
  }

  void add_scores(const TableView& features, ScoreMatrix scores, PredictionContext& context,
                  const CancellationCheck&) const override {
    auto* keys = context.get_engine_scratch<OrderKey<Real>>(kImplicitTraversals * kKeyStride<Real>);
    kernels_.add_scores(forest_, features, keys, scores);
  }

 private:
  const TypedImplicitKernels<Real>& kernels_ = get_kernels<ImplicitKernels>();
  ImplicitForest<Real> forest_;
};

}  // namespace hornbeam
