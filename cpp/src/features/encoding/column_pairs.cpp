#include "features/encoding/column_pairs.hpp"

#include <algorithm>
#include <cmath>

#include "util/sum.hpp"

namespace hornbeam {
namespace {

/// Only the first kMaxPairSelectionRows rows are encoded. The regression uses the last
/// kMaxScoredRows of those, so that each running mean is based on many earlier rows.
constexpr std::size_t kMaxScoredRows = 1 << 15;
/// Only this many columns, those with the highest z-scores, are paired.
constexpr std::size_t kMaxPairedColumns = 12;
/// Single columns are scored in batches of this size, which bounds the memory.
constexpr std::size_t kBatchSize = 4 * kMaxPairedColumns;

using Vector = std::vector<float>;

double compute_inner_product(const Vector& a, const Vector& b) {
  return sum_unrolled<float>(a.size(),
                             [x = a.data(), y = b.data()](auto i) { return x[i] * y[i]; });
}

void subtract_component(Vector& vector, const Vector& unit_vector) {
  const auto coefficient = static_cast<float>(compute_inner_product(vector, unit_vector));
  for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= coefficient * unit_vector[i];
}

/// Scales `vector` to unit length. If its length is at most `min_length`, it is treated as rounding
/// error: it is set to zero and the result is false.
bool normalize_vector(Vector& vector, double min_length) {
  const double length = std::sqrt(compute_inner_product(vector, vector));
  const float factor = length > min_length ? static_cast<float>(1 / length) : 0;
  for (float& x : vector) x *= factor;
  return factor != 0;
}

/// A single column or a pair of columns.
struct Candidate {
  ColumnList columns;
  Vector regressors[2];  ///< The running target mean and the log count of each row's category.
  double z_score = 0;
};

bool has_higher_z_score(const Candidate& a, const Candidate& b) { return a.z_score > b.z_score; }

/// A weighted least-squares regression of the targets that is extended by Gram-Schmidt steps. Every
/// vector is multiplied by the square roots of the rows' weights.
class ForwardSelection {
 public:
  ForwardSelection(const FeatureColumns& features, const OrderedRows& order,
                   const Vector& centered_targets)
      : features_(features),
        order_(order),
        centered_targets_(centered_targets),
        row_count_(std::min(order.rows.size(), kMaxPairSelectionRows)),
        first_row_(row_count_ - std::min(row_count_, kMaxScoredRows)),
        residuals_(centered_targets.data() + first_row_, centered_targets.data() + row_count_) {
    Vector intercept(residuals_.size());
    for (std::size_t i = 0; i < residuals_.size(); ++i) {
      intercept[i] = compute_sqrt_weight(first_row_ + i);
      residuals_[i] *= intercept[i];
    }
    normalize_vector(residuals_, 0);
    normalize_vector(intercept, 0);
    extend_basis(std::move(intercept), 0);
  }

  std::size_t basis_size() const { return basis_.size(); }

  void compute_regressors(Candidate& candidate) const {
    const EntryIndex entries(features_, candidate.columns, order_, row_count_);
    Vector& means = candidate.regressors[0];
    Vector& log_counts = candidate.regressors[1];
    means = log_counts = Vector(residuals_.size());
    compute_running_means(entries, order_, centered_targets_, [&](std::size_t index, float mean) {
      if (index >= first_row_) means[index - first_row_] = mean * compute_sqrt_weight(index);
    });
    for (std::size_t i = 0; i < log_counts.size(); ++i) {
      const auto count = static_cast<float>(entries.counts[entries.entry_indices[first_row_ + i]]);
      log_counts[i] = portable_log(count) * compute_sqrt_weight(first_row_ + i);
    }
    for (Vector& regressor : candidate.regressors) normalize_vector(regressor, 0);
  }

  /// Sets `z_score` to the higher of the two regressors', with a heteroscedasticity-consistent
  /// standard error. They must already be orthogonal to the basis vectors before `first_vector`.
  void update_z_score(Candidate& candidate, std::size_t first_vector) const {
    candidate.z_score = 0;
    for (Vector& regressor : candidate.regressors) {
      orthogonalize_vector(regressor, first_vector);
      const double variance = sum_unrolled<float>(regressor.size(), [&](std::size_t i) {
        return (regressor[i] * residuals_[i]) * (regressor[i] * residuals_[i]);
      });
      if (compute_inner_product(regressor, regressor) > 1e-4 && variance > 0) {
        const double covariance = compute_inner_product(regressor, residuals_);
        candidate.z_score = std::max(candidate.z_score, std::abs(covariance) / std::sqrt(variance));
      }
    }
  }

  /// Moves the regressors into the regression. `first_vector` is as in update_z_score.
  void add_candidate(Candidate& candidate, std::size_t first_vector) {
    for (Vector& regressor : candidate.regressors) extend_basis(std::move(regressor), first_vector);
  }

 private:
  float compute_sqrt_weight(std::size_t index) const {
    return static_cast<float>(std::sqrt(order_.weight(index)));
  }

  void orthogonalize_vector(Vector& vector, std::size_t first_vector) const {
    for (std::size_t i = first_vector; i < basis_.size(); ++i)
      subtract_component(vector, basis_[i]);
  }

  void extend_basis(Vector vector, std::size_t first_vector) {
    orthogonalize_vector(vector, first_vector);
    if (!normalize_vector(vector, 1e-2)) return;
    subtract_component(residuals_, vector);
    basis_.push_back(std::move(vector));
  }

  const FeatureColumns& features_;
  const OrderedRows& order_;
  const Vector& centered_targets_;
  std::size_t row_count_;  // The number of encoded rows.
  std::size_t first_row_;  // The index in `order_` of the first row of the regression.
  Vector residuals_;
  std::vector<Vector> basis_;  // Orthonormal.
};

}  // namespace

std::vector<ColumnList> select_column_pairs(const FeatureColumns& features,
                                            std::vector<PairCandidateColumn> columns,
                                            const OrderedRows& order,
                                            const std::vector<float>& centered_targets,
                                            std::size_t max_pair_count, Executor& executor) {
  if (max_pair_count == 0 || columns.size() < 2) return {};
  ForwardSelection selection(features, order, centered_targets);
  const auto score_candidates = [&](std::vector<Candidate>& candidates) {
    parallel_for(executor, candidates.size(), [&](std::size_t i, std::size_t) {
      selection.compute_regressors(candidates[i]);
      selection.update_z_score(candidates[i], 0);
    });
  };

  std::vector<Candidate> singles, pairs;
  for (std::size_t next = 0; next < columns.size();) {
    std::vector<Candidate> batch;
    for (; next < columns.size() && batch.size() < kBatchSize; ++next)
      batch.push_back({{columns[next].column}, {}});
    score_candidates(batch);
    std::move(batch.begin(), batch.end(), std::back_inserter(singles));
    std::stable_sort(singles.begin(), singles.end(), has_higher_z_score);
    singles.resize(std::min(singles.size(), kMaxPairedColumns));
  }
  for (Candidate& single : singles) selection.add_candidate(single, 0);

  const auto is_dropped = [&](const PairCandidateColumn& candidate) {
    return std::none_of(singles.begin(), singles.end(), [&](const Candidate& single) {
      return single.columns[0] == candidate.column;
    });
  };
  columns.erase(std::remove_if(columns.begin(), columns.end(), is_dropped), columns.end());
  for (auto a = columns.begin(); a != columns.end(); ++a) {
    for (auto b = a + 1; b != columns.end(); ++b) {
      if (a->is_target_encoded || b->is_target_encoded)
        pairs.push_back({{a->column, b->column}, {}});
    }
  }
  score_candidates(pairs);

  std::vector<ColumnList> selected_pairs;
  while (selected_pairs.size() < max_pair_count && !pairs.empty()) {
    const auto best = std::min_element(pairs.begin(), pairs.end(), has_higher_z_score);
    if (!(best->z_score >= kMinZScore)) break;
    const std::size_t first_new_vector = selection.basis_size();
    selected_pairs.push_back(best->columns);
    selection.add_candidate(*best, first_new_vector);
    pairs.erase(best);
    parallel_for(executor, pairs.size(), [&](std::size_t i, std::size_t) {
      selection.update_z_score(pairs[i], first_new_vector);
    });
  }
  return selected_pairs;
}

}  // namespace hornbeam
