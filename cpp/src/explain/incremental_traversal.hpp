// The incremental method of PerturbationEvaluator. For each tree, it traverses the unperturbed rows
// once and records the edges whose splits read each group. For each variant it re-evaluates only
// those splits, and traverses again from the first one at which a row takes another branch.
#pragma once

#include <numeric>

#include "explain/perturbation_evaluator.hpp"
#include "model/conditions.hpp"
#include "util/stream_compaction.hpp"

namespace hornbeam {

class alignas(64) PerturbationEvaluator::IncrementalWorker {
 public:
  explicit IncrementalWorker(const PerturbationEvaluator& evaluator)
      : evaluator_(evaluator),
        n_groups_(evaluator.groups_.size()),
        original_(evaluator.reader_, evaluator.used_features_,
                  evaluator.shared_.projections.size()),
        replacement_(evaluator.reader_, evaluator.replaced_features_),
        arrays_(evaluator.n_model_features_ + evaluator.shared_.projections.size()),
        affected_paths_(n_groups_ + 1) {}

  void evaluate_block(const Job& job, Range samples, double* totals,
                      const CancellationCheck& check_cancelled) {
    n_rows_ = samples.size();
    for (auto* buffer : {&active_rows_, &original_leaves_, &previous_leaves_, &leaves_})
      ensure_size(*buffer, n_rows_);
    read_original_features(job.examples, samples);
    read_variant_features(job, samples, check_cancelled);
    sums_.assign((1 + n_groups_ * evaluator_.n_variants_) * n_rows_ * evaluator_.n_sums_, 0);
    last_tree_stamps_.assign((n_groups_ + 1) * n_rows_, 0);
    for (std::uint32_t index = 0; index < evaluator_.trees_.size(); ++index) {
      check_cancelled();
      const Tree& tree = evaluator_.trees_.first[index];
      const auto* is_unchanged = job.is_unchanged.empty() ? nullptr : &job.is_unchanged[index];
      has_only_thresholds(tree) ? add_tree<true>(tree, index, is_unchanged, check_cancelled)
                                : add_tree<false>(tree, index, is_unchanged, check_cancelled);
    }
    emit_scores(job, samples, totals);
  }

 private:
  /// An edge that a row takes, as two node indices.
  struct PathEdge {
    std::uint32_t row, node, child;
  };

  /// The edges of the unperturbed paths in the current tree whose splits read one group.
  struct AffectedPaths {
    std::vector<PathEdge> edges;      ///< The edges of each row are in order of depth.
    std::vector<std::uint32_t> rows;  ///< The distinct rows of `edges`.
  };

  void read_original_features(const Examples& examples, Range samples) {
    original_.read_rows(examples.table.features, {examples.rows.indices(), samples.begin, n_rows_});
    std::size_t index = 0;
    for (const std::uint32_t feature : evaluator_.used_features_)
      arrays_[feature] = original_[index++];
    for (std::uint32_t feature = evaluator_.n_model_features_; feature < arrays_.size();
         ++feature) {
      recompute_feature(feature, original_[index]);
      arrays_[feature] = original_[index++];
    }
    original_arrays_ = arrays_;
  }

  void read_variant_features(const Job& job, Range samples,
                             const CancellationCheck& check_cancelled) {
    const std::size_t n_replaced = evaluator_.replaced_features_.size();
    double* next_array =
        ensure_size(variant_values_,
                    evaluator_.n_variants_ * (n_replaced + evaluator_.n_recomputed_) * n_rows_);
    variant_arrays_.assign(n_groups_, {});
    for (std::size_t variant = 0; variant < evaluator_.n_variants_; ++variant) {
      double* replaced = std::exchange(next_array, next_array + n_replaced * n_rows_);
      check_cancelled();
      job.select_rows(variant, samples, active_rows_.data());
      replacement_.read_rows(job.replacements, {active_rows_.data(), 0, n_rows_});
      for (std::size_t i = 0; i < n_replaced; ++i)
        std::copy_n(replacement_[i], n_rows_, replaced + i * n_rows_);
      for (std::size_t group = 0; group < n_groups_; ++group) {
        for (const FeatureChange change : evaluator_.changes_[group]) {
          if (change.replacement_index == FeatureChange::kRecomputed) {
            recompute_feature(change.feature, next_array);
            arrays_[change.feature] = std::exchange(next_array, next_array + n_rows_);
          } else {
            arrays_[change.feature] = replaced + change.replacement_index * n_rows_;
          }
          variant_arrays_[group].push_back(arrays_[change.feature]);
        }
        restore_arrays(group);
      }
    }
  }

  void restore_arrays(std::size_t group) {
    for (const FeatureChange change : evaluator_.changes_[group])
      arrays_[change.feature] = original_arrays_[change.feature];
  }

  /// Computes a shared projection, or a feature of a column pair, from `arrays_`.
  void recompute_feature(std::uint32_t feature, double* out) const {
    if (feature >= evaluator_.n_model_features_) {
      return evaluate_projection_batch(
          evaluator_.shared_.projections[feature - evaluator_.n_model_features_],
          [&](std::uint32_t input) { return arrays_[input]; }, n_rows_, out);
    }
    const FeatureSource source = evaluator_.sources_.get_source(feature);
    const double* first = arrays_[source.first_column];
    const double* second = arrays_[source.second_column];
    for (std::size_t i = 0; i < n_rows_; ++i)
      out[i] = source.compute_pair_value(first[i], second[i]);
  }

  /// Returns the difference between the sums of `variant` and those of the previous variant, or the
  /// unperturbed sums for variant 0. Storing differences lets unchanged trees be skipped.
  double* get_sum_deltas(std::size_t group, std::size_t variant) {
    return &sums_[(1 + group * evaluator_.n_variants_ + variant) * n_rows_ * evaluator_.n_sums_];
  }

  template <bool only_thresholds>
  static std::uint32_t find_child_index(const Tree& tree, const Node& node, ArrayRow row) {
    if (only_thresholds)
      return node.index + goes_right(row.value(node.operand), node.threshold, node.missing_left);
    return static_cast<std::uint32_t>(&find_child(tree, node, row) - tree.nodes.data());
  }

  /// Advances the first `n_active` of `active_rows_` from their `current_nodes` to their leaves,
  /// and calls `visit` with each edge. All rows descend one level at a time, so that their loads
  /// overlap.
  template <bool only_thresholds, class Visit>
  void descend_to_leaves(const Tree& tree, std::size_t n_active,
                         std::uint32_t* __restrict current_nodes, const Visit& visit) {
    const Node* nodes = tree.nodes.data();
    const double* const* arrays = arrays_.data();
    std::uint32_t* __restrict rows = active_rows_.data();
    for (std::size_t i = 0; i < n_active; ++i)
      rows[i] += nodes[current_nodes[rows[i]]].is_leaf() * kRemoveBit;
    while ((n_active = remove_marked(rows, n_active)) > 0) {
      for (std::size_t i = 0; i < n_active; ++i) {
        const std::uint32_t row = rows[i], node = current_nodes[row];
        const std::uint32_t child =
            find_child_index<only_thresholds>(tree, nodes[node], {arrays, row});
        current_nodes[row] = child;
        visit(PathEdge{row, node, child});
        rows[i] = row + nodes[child].is_leaf() * kRemoveBit;
      }
    }
  }

  /// Computes `original_leaves_` and `affected_paths_`. `stamp` is nonzero and unique to the tree.
  template <bool only_thresholds>
  void traverse_original_rows(const Tree& tree, std::uint32_t stamp) {
    for (AffectedPaths& paths : affected_paths_) paths.edges.clear();
    std::fill_n(original_leaves_.data(), n_rows_, 0);
    std::iota(active_rows_.data(), active_rows_.data() + n_rows_, 0);
    descend_to_leaves<only_thresholds>(tree, n_rows_, original_leaves_.data(), [&](PathEdge edge) {
      const auto record_edge = [&](std::uint32_t feature) {
        const std::size_t end = evaluator_.feature_group_offsets_[feature + 1];
        for (std::size_t i = evaluator_.feature_group_offsets_[feature]; i < end; ++i)
          affected_paths_[evaluator_.feature_groups_[i]].edges.push_back(edge);
      };
      only_thresholds ? record_edge(tree.nodes[edge.node].operand)
                      : for_each_split_feature(tree, tree.nodes[edge.node], record_edge);
    });
    for (std::size_t group = 0; group < n_groups_; ++group) {
      auto& [edges, rows] = affected_paths_[group];
      rows.resize(edges.size());
      std::size_t n_distinct = 0;
      for (const PathEdge edge : edges) {
        rows[n_distinct] = edge.row;
        n_distinct += std::exchange(last_tree_stamps_[group * n_rows_ + edge.row], stamp) != stamp;
      }
      rows.resize(n_distinct);
    }
  }

  /// Computes `leaves_` for the rows of `paths`, with the feature values in `arrays_`.
  template <bool only_thresholds>
  void traverse_affected_rows(const Tree& tree, const AffectedPaths& paths) {
    std::uint32_t* __restrict nodes = leaves_.data();
    const double* const* arrays = arrays_.data();
    for (const std::uint32_t row : paths.rows) nodes[row] = original_leaves_[row];
    // The deepest edges come first, so that a row's first diverging edge is written last.
    for (auto edge = paths.edges.rbegin(); edge != paths.edges.rend(); ++edge) {
      const std::uint32_t child =
          find_child_index<only_thresholds>(tree, tree.nodes[edge->node], {arrays, edge->row});
      nodes[edge->row] += (child != edge->child) * (child - nodes[edge->row]);
    }
    std::copy(paths.rows.begin(), paths.rows.end(), active_rows_.data());
    descend_to_leaves<only_thresholds>(tree, paths.rows.size(), nodes, [](PathEdge) {});
  }

  template <bool only_thresholds>
  void add_tree(const Tree& tree, std::uint32_t tree_index, const std::vector<bool>* is_unchanged,
                const CancellationCheck& check_cancelled) {
    const std::size_t first_sum = evaluator_.median_ ? tree_index : tree.first_output;
    const std::size_t n_outputs = tree.n_outputs, n_sums = evaluator_.n_sums_;
    const auto get_value = [n_outputs, nodes = tree.nodes.data(), values = tree.leaf_values.data()](
                               std::uint32_t leaf, std::size_t k) {
      return values[nodes[leaf].operand * n_outputs + k];
    };
    traverse_original_rows<only_thresholds>(tree, tree_index + 1);
    for (std::size_t row = 0; row < n_rows_; ++row) {
      for (std::size_t k = 0; k < n_outputs; ++k)
        sums_[row * n_sums + first_sum + k] += get_value(original_leaves_[row], k);
    }
    for (std::size_t group = 0; group < n_groups_; ++group) {
      const std::uint32_t* rows = affected_paths_[group].rows.data();
      const std::size_t n_affected = affected_paths_[group].rows.size();
      if (n_affected == 0) continue;
      const std::vector<FeatureChange>& changes = evaluator_.changes_[group];
      const std::uint32_t* old_leaves = original_leaves_.data();
      for (std::size_t variant = 0; variant < evaluator_.n_variants_; ++variant) {
        if (is_unchanged && (*is_unchanged)[variant]) continue;
        if (variant % 256 == 255) check_cancelled();
        for (std::size_t i = 0; i < changes.size(); ++i)
          arrays_[changes[i].feature] = variant_arrays_[group][variant * changes.size() + i];
        const std::uint32_t* new_leaves = leaves_.data();
        traverse_affected_rows<only_thresholds>(tree, affected_paths_[group]);
        double* __restrict deltas = get_sum_deltas(group, variant) + first_sum;
        for (std::size_t k = 0; k < n_outputs; ++k) {
          for (std::size_t i = 0; i < n_affected; ++i) {
            const std::size_t row = rows[i];
            deltas[row * n_sums + k] +=
                get_value(new_leaves[row], k) - get_value(old_leaves[row], k);
          }
        }
        std::swap(leaves_, previous_leaves_);
        old_leaves = new_leaves;
      }
      restore_arrays(group);
    }
  }

  /// Converts the sums of every variant to raw scores, and passes them to `job.consume_scores`.
  void emit_scores(const Job& job, Range samples, double* totals) {
    const Model& model = evaluator_.model_;
    const std::size_t size = n_rows_ * evaluator_.n_sums_, n_outputs = model.n_outputs();
    const double divisor =
        model.aggregation == Aggregation::kMean ? static_cast<double>(model.trees.size()) : 1;
    std::vector<double> raw_scores(n_rows_ * n_outputs);
    std::vector<double> current_sums(sums_.begin(), sums_.begin() + size);
    const auto emit_variant = [&](std::size_t group, std::size_t variant) {
      for (std::size_t row = 0; row < n_rows_; ++row) {
        const double* sums = &current_sums[row * evaluator_.n_sums_];
        for (std::size_t k = 0; k < n_outputs; ++k) {
          const double score = evaluator_.median_
                                   ? evaluator_.median_->compute_median(sums, 1, median_scratch_)
                                   : (model.base_scores[k] + sums[k]) / divisor;
          raw_scores[row * n_outputs + k] = score + job.examples.offset(samples.begin + row, k);
        }
      }
      job.consume_scores(group, variant, samples, raw_scores.data(), totals);
    };
    emit_variant(n_groups_, 0);
    for (std::size_t group = 0; group < n_groups_; ++group) {
      std::copy_n(sums_.begin(), size, current_sums.begin());
      for (std::size_t variant = 0; variant < evaluator_.n_variants_; ++variant) {
        const double* deltas = get_sum_deltas(group, variant);
        for (std::size_t i = 0; i < size; ++i) current_sums[i] += deltas[i];
        emit_variant(group, variant);
      }
    }
  }

  const PerturbationEvaluator& evaluator_;
  const std::size_t n_groups_;
  std::size_t n_rows_ = 0;
  FeatureArrays original_, replacement_;
  Buffer<double> variant_values_;  ///< The storage of `variant_arrays_`.
  /// The current and the unperturbed values of each feature.
  std::vector<const double*> arrays_, original_arrays_;
  std::vector<std::vector<const double*>> variant_arrays_;  ///< For each group, variants x changes.
  /// The unperturbed sums as rows x sums, followed by the deltas of each group and variant.
  std::vector<double> sums_;
  std::vector<WeightedValue> median_scratch_;
  /// One per group, and a last one that collects the edges of features in no group.
  std::vector<AffectedPaths> affected_paths_;
  Buffer<std::uint32_t> active_rows_;
  /// Groups x rows: the stamp of the last tree in which the row's path read the group.
  std::vector<std::uint32_t> last_tree_stamps_;
  /// The node index of each row's leaf in the current tree.
  Buffer<std::uint32_t> original_leaves_, previous_leaves_, leaves_;
};

}  // namespace hornbeam
