// Options that monitor, stop or resume gradient boosting: callbacks, a time limit, warm starts,
// checkpoints and the bin cache. docs/user-guide/early-stopping.md describes them.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

struct BoostingConfiguration;
struct BoostingResult;
struct PreparedData;

/// The value of a metric after each round, on the validation rows if there are any and otherwise
/// on the training rows.
struct MetricHistory {
  std::string name;
  std::vector<double> values;
};

/// The argument of the `on_round` callback.
struct Progress {
  std::size_t round;     ///< The number of completed rounds.
  std::size_t n_rounds;  ///< The maximum number of rounds.
  double seconds;
  const std::vector<MetricHistory>& history;
  std::function<double()> compute_training_loss;  ///< Empty for a custom loss.
};

/// Caches the most recent binned versions of one training table across fits. The table must stay
/// alive and unchanged. Concurrent fits may share a cache.
class BinCache {
 public:
  /// Returns the entry for `key`, which `prepare` creates on a cache miss.
  std::shared_ptr<const PreparedData> get_or_prepare(
      std::uint64_t key, const std::function<std::shared_ptr<const PreparedData>()>& prepare);

  /// The number of times that the table has been binned.
  std::size_t n_misses() const;

 private:
  static constexpr std::size_t kMaxEntries = 4;

  mutable std::mutex mutex_;
  std::size_t n_misses_ = 0;
  std::vector<std::pair<std::uint64_t, std::shared_ptr<const PreparedData>>> entries_;
};

struct BoostingControl {
  /// Called on the training thread after each new round. Returning true stops training.
  std::function<bool(const Progress&)> on_round;
  /// Receives the completed rounds, if there are any, before an exception propagates.
  std::function<void(BoostingResult)> on_failure;
  std::optional<double> time_limit;      ///< No round starts after this many seconds.
  const Model* initial_model = nullptr;  ///< A warm start. Its rounds count toward `n_estimators`.
  /// Training resumes from this file if it exists, and saves to it.
  std::optional<std::filesystem::path> checkpoint;
  std::optional<double> checkpoint_interval;  ///< In seconds.
  BinCache* cache = nullptr;
  /// If set, it is trained without a search. The parameters must be those of the fit that chose it.
  const BoostingConfiguration* configuration = nullptr;
};

}  // namespace hornbeam
