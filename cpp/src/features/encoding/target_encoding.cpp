#include "features/encoding/target_encoding.hpp"

#include <numeric>

#include "data/binning/bin_edges.hpp"
#include "features/encoding/column_pairs.hpp"
#include "features/encoding/shuffled_examples.hpp"
#include "tree/split.hpp"
#include "util/binary_search.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// An encoding stores at most this many pairs of categories, and omits the rarest.
constexpr std::size_t kMaxCategoryPairs = 1 << 18;

struct PairCount {
  std::uint64_t pair;
  std::uint64_t count;
};

/// Returns the global counts of the pairs that hash to this worker.
std::vector<PairCount> reduce_pair_counts(std::vector<PairCount> local_counts,
                                          const RowDistribution& distribution) {
  if (!distribution.is_distributed()) return local_counts;
  std::vector<std::vector<PairCount>> messages(distribution.world_size());
  for (const PairCount item : std::exchange(local_counts, {}))
    messages[RandomKey(item.pair).draw_below(messages.size())].push_back(item);
  std::vector<PairCount> totals;
  KeyIndex<std::uint64_t> index;
  for (const PairCount item : distribution.exchange_items(messages)) {
    std::uint32_t entry;
    index.insert(&item.pair, 1, &entry);
    if (entry > totals.size()) totals.push_back({item.pair, 0});
    totals[entry - 1].count += item.count;
  }
  return totals;
}

/// Keeps the `kMaxCategoryPairs + 1` most frequent pairs, with the rarest of them last.
void truncate_pair_counts(std::vector<PairCount>& counts) {
  if (counts.size() <= kMaxCategoryPairs) return;
  std::nth_element(counts.begin(), counts.begin() + kMaxCategoryPairs, counts.end(),
                   [](PairCount a, PairCount b) { return a.count > b.count; });
  counts.resize(kMaxCategoryPairs + 1);
}

/// Returns the globally most frequent pairs in ascending order, and renumbers `entries` to 1 + an
/// index in that list. All other pairs get entry 0.
std::vector<std::uint64_t> select_frequent_pairs(EntryIndex& entries,
                                                 const RowDistribution& distribution) {
  std::vector<PairCount> counts(entries.pairs.keys().size());
  for (std::size_t i = 0; i < counts.size(); ++i)
    counts[i] = {entries.pairs.keys()[i], entries.counts[i + 1]};
  counts = reduce_pair_counts(std::move(counts), distribution);
  truncate_pair_counts(counts);
  counts = distribution.all_gather(std::move(counts));
  truncate_pair_counts(counts);
  // All pairs that tie with an omitted one are omitted, so the result does not depend on the order.
  const std::uint64_t omitted_count = counts.size() > kMaxCategoryPairs ? counts.back().count : 0;
  const auto is_omitted = [&](PairCount item) { return item.count <= omitted_count; };
  counts.erase(std::remove_if(counts.begin(), counts.end(), is_omitted), counts.end());
  std::sort(counts.begin(), counts.end(), [](PairCount a, PairCount b) { return a.pair < b.pair; });

  std::vector<std::uint64_t> pairs;
  std::vector<std::uint32_t> new_entries(entries.counts.size());
  entries.counts = {0};
  for (const auto& [pair, count] : counts) {
    pairs.push_back(pair);
    entries.counts.push_back(static_cast<std::uint32_t>(count));
  }
  std::vector<std::uint32_t> old_entries(pairs.size());  // 0 if this worker has no such row
  entries.pairs.find(pairs.data(), pairs.size(), old_entries.data());
  for (std::uint32_t i = 0; i < pairs.size(); ++i) new_entries[old_entries[i]] = i + 1;
  for (std::uint32_t& entry : entries.entry_indices) entry = new_entries[entry];
  return pairs;
}

/// Tests whether the covariance between centered targets and a feature differs from 0.
struct CovarianceTest {
  double product_sum = 0;
  double squared_product_sum = 0;
  double count = 0;
  double squared_target_sum = 0;
  double squared_value_sum = 0;

  void add_observation(double target, double value) {
    product_sum += target * value;
    squared_product_sum += (target * value) * (target * value);
    ++count;
    squared_target_sum += target * target;
    squared_value_sum += value * value;
  }

  /// The first variance estimate is robust to heteroscedasticity. The second caps it, because a
  /// large effect on a few rows inflates it.
  bool is_significant() const {
    const double variance =
        std::min(squared_product_sum, 4 * squared_target_sum / count * squared_value_sum);
    return product_sum * product_sum > kMinZScore * kMinZScore * variance;
  }
};

/// Its methods are collective operations, unless they only return local state.
class TargetEncoder {
 public:
  TargetEncoder(const TargetEncodingTask& task, const TargetEncodingOptions& options,
                const FeatureColumns& features, const Schema& schema,
                const std::vector<std::uint32_t>& columns, std::size_t output_count)
      : task_(task),
        options_(options),
        features_(features),
        schema_(schema),
        shuffled_(*task.training, features, columns, options.key[0], options.prior_rows),
        target_indices_(output_count) {
    // For two classes, only the second is encoded.
    std::iota(target_indices_.begin(), target_indices_.end(), task.n_classes == 2 ? 1 : 0);
    for (std::size_t i = 0; i < task.training->n_targets(); ++i) {
      summaries_.push_back(summarize_target(*task.training, task.n_classes, i));
      targets_.push_back(shuffled_.read_by_position(task.training->table.targets.column(i)));
    }
  }

  /// Returns features without values: one for each class or target, and optionally the count.
  std::vector<EncodedFeature> make_features(bool includes_count) const {
    std::vector<EncodedFeature> result;
    for (const std::uint32_t target_index : target_indices_) result.push_back({target_index, {}});
    if (includes_count) result.push_back({EncodedFeature::kCountEncoding, {}});
    return result;
  }

  /// Returns encodings without values for the pairs of columns that are informative.
  std::vector<CategoricalEncoding> select_pairs(const std::vector<PairCandidateColumn>& candidates,
                                                Executor& executor) const {
    std::vector<std::uint32_t> columns;
    // The first worker has all the positions that the selection reads.
    if (distribution_.worker_rank() == 0) {
      for (const ColumnList& pair :
           select_column_pairs(shuffled_.features(), candidates, order_, project_targets(),
                               options_.max_combinations, executor))
        columns.insert(columns.end(), pair.begin(), pair.end());
    }
    columns = distribution_.all_gather(columns);
    std::vector<CategoricalEncoding> encodings;
    for (std::size_t i = 0; i + 1 < columns.size(); i += 2)
      encodings.push_back({{columns[i], columns[i + 1]}, {}, make_features(true)});
    return encodings;
  }

  /// Returns the features to make for `column`: none, unless its means or its counts are
  /// significantly correlated with a target.
  std::vector<EncodedFeature> select_features(std::uint32_t column) const {
    const EntryIndex entries = index_column(column);
    std::vector<double> log_counts;
    for (const double count : entries.counts)
      log_counts.push_back(portable_log(std::max(count, 1.0)));
    const double mean_log_count = average_over_rows(entries, log_counts);
    bool is_mean_informative = false;
    bool is_count_informative = false;
    for (const std::uint32_t target_index : target_indices_) {
      const std::vector<float> targets = center_targets(target_index);
      std::vector<RunningMean> means(entries.counts.size(), {0, order_.prior_rows});
      std::vector<CovarianceTest> mean_test(1);
      const auto scan_rows = [&](const auto&) {
        CovarianceTest test = mean_test[0];  // a local copy can stay in registers
        update_running_means(entries, order_, targets, means.data(),
                             [&](std::size_t i, float mean) {
                               test.add_observation(order_.weight(i) * targets[i], mean);
                             });
        mean_test[0] = test;
      };
      distribution_.scan_partitions(shuffled_.size(), scan_rows, means, mean_test);
      // The rows of a category share its effect, so together they count as one observation.
      CovarianceTest count_test;
      for (std::size_t entry = 0; entry < means.size(); ++entry) {
        if (entries.counts[entry] > 0)
          count_test.add_observation(means[entry].sum, log_counts[entry] - mean_log_count);
      }
      is_mean_informative |= mean_test[0].product_sum > 0 && mean_test[0].is_significant();
      is_count_informative |= count_test.is_significant();
    }
    if (!is_mean_informative && !is_count_informative) return {};
    // If many rows have rare categories, the count also tells a tree how reliable the mean is.
    std::size_t rare_row_count = 0;
    for (const std::uint32_t count : entries.counts)
      rare_row_count += count < 4 * kPriorRows ? count : 0;
    return make_features(is_count_informative ||
                         50 * rare_row_count > task_.training->global_size());
  }

  /// Whether at least 95% of the categories of `column` occur in only one group. Such a column
  /// identifies the groups, and so has no information about a new group.
  bool is_nested_in_groups(std::uint32_t column) const {
    if (order_.starts_group.empty()) return false;
    const std::vector<std::uint32_t> group_counts = index_column(column).count_groups(order_);
    const auto shared_count = std::count_if(group_counts.begin(), group_counts.end(),
                                            [](std::uint32_t count) { return count > 1; });
    return std::count(group_counts.begin(), group_counts.end(), 1) >= 19 * shared_count;
  }

  /// Fills the values of `encoding`, and for each of its features an array of `outputs`, by row.
  void fit_encoding(CategoricalEncoding& encoding, float* const* outputs) const {
    const bool is_pair = encoding.columns.size() == 2;
    EntryIndex entries =
        is_pair ? EntryIndex(shuffled_.features(), encoding.columns, order_, shuffled_.size())
                : index_column(encoding.columns[0]);
    if (is_pair) encoding.pairs = select_frequent_pairs(entries, distribution_);
    const auto is_stored = [&](std::size_t entry) { return entry > 0 || !is_pair; };
    const std::vector<std::uint32_t> validation_entries = find_validation_entries(encoding);

    for (EncodedFeature& feature : encoding.encoded_features) {
      const auto encode_counts = [&](float* values) {
        feature.values.assign(entries.counts.begin(), entries.counts.end());
        for (std::size_t i = 0; i < shuffled_.size(); ++i)
          values[order_.rows[i]] = feature.values[entries.entry_indices[i]];
      };
      const auto encode_means = [&](float* values) {
        const std::vector<float> targets = center_targets(feature.target_index);
        std::vector<RunningMean> means(entries.counts.size(), {0, order_.prior_rows});
        const auto write_mean = [&](std::size_t i, float mean) {
          values[order_.rows[i]] = is_stored(entries.entry_indices[i]) ? mean : 0;
        };
        const auto scan_rows = [&](const auto&) {
          update_running_means(entries, order_, targets, means.data(), write_mean);
        };
        distribution_.scan_partitions(shuffled_.size(), scan_rows, means);
        for (std::size_t entry = 0; entry < means.size(); ++entry)
          feature.values.push_back(is_stored(entry) ? means[entry].value() : 0);
      };
      float* output = *outputs++;
      if (feature.target_index == EncodedFeature::kCountEncoding) {
        shuffled_.write_by_example(output, encode_counts);
      } else {
        shuffled_.write_by_example(output, encode_means);
      }
      for (std::size_t i = 0; i < validation_entries.size(); ++i)
        output[(*task_.validation_rows)[i]] = feature.values[validation_entries[i]];
    }
  }

 private:
  /// Returns the entries of this worker's positions, with the counts of all workers.
  EntryIndex index_column(std::uint32_t column) const {
    EntryIndex entries(shuffled_.features(), {column}, order_, shuffled_.size());
    entries.counts.resize(1 + schema_.vocabularies.at(column).size());
    distribution_.all_reduce(entries.counts);
    return entries;
  }

  /// Returns the mean over all rows of the value of the row's entry.
  double average_over_rows(const EntryIndex& entries, const std::vector<double>& values) const {
    // Four interleaved sums avoid a dependency between consecutive additions.
    std::vector<double> sums(4);
    const std::size_t row_count = task_.training->global_size();
    const std::size_t interleaved_count = row_count - row_count % 4;
    const auto add_row = [&](std::size_t i, std::size_t position) {
      sums[position < interleaved_count ? position % 4 : 0] += values[entries.entry_indices[i]];
    };
    distribution_.scan_in_global_order(shuffled_.size(), sums, add_row);
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) / static_cast<double>(row_count);
  }

  /// Returns, by position, a scaled target or the indicator of a class, minus its mean.
  std::vector<float> center_targets(std::uint32_t target_index) const {
    const std::size_t column = task_.n_classes ? 0 : target_index;
    const std::vector<double>& targets = targets_[column];
    const double mean = summaries_[column].means[target_index - column];
    const double scale = 1 / summaries_[column].scale;
    std::vector<float> result(targets.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = static_cast<float>(task_.n_classes ? (targets[i] == target_index) - mean
                                                     : (targets[i] - mean) * scale);
    }
    return result;
  }

  /// Returns, by position, a random projection of all centered targets onto one dimension.
  std::vector<float> project_targets() const {
    std::vector<float> result = center_targets(target_indices_[0]);
    for (std::size_t k = 1; k < target_indices_.size(); ++k) {
      const std::vector<float> targets = center_targets(target_indices_[k]);
      const auto factor = static_cast<float>(2 * options_.key[1][k].draw_uniform() - 1);
      for (std::size_t i = 0; i < result.size(); ++i) result[i] += factor * targets[i];
    }
    return result;
  }

  std::vector<std::uint32_t> find_validation_entries(const CategoricalEncoding& encoding) const {
    std::vector<std::uint32_t> entries(task_.validation_rows ? task_.validation_rows->size() : 0);
    const std::vector<std::uint64_t>& pairs = encoding.pairs;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const std::size_t row = (*task_.validation_rows)[i];
      entries[i] = features_.categories(encoding.columns[0])[row];
      if (encoding.columns.size() == 1) continue;
      const auto pair =
          pack_category_pair(entries[i], features_.categories(encoding.columns[1])[row]);
      const std::size_t index = count_below(pairs.data(), pairs.size(), pair);
      const bool is_stored = index < pairs.size() && pairs[index] == pair;
      entries[i] = is_stored ? static_cast<std::uint32_t>(index + 1) : 0;
    }
    return entries;
  }

  const TargetEncodingTask& task_;
  const TargetEncodingOptions& options_;
  const FeatureColumns& features_;
  const Schema& schema_;
  const ShuffledExamples shuffled_;
  const OrderedRows& order_ = shuffled_.order();
  const RowDistribution& distribution_ = shuffled_.distribution();
  std::vector<std::uint32_t> target_indices_;  // of the classes or targets that are encoded
  std::vector<TargetSummary> summaries_;
  std::vector<std::vector<double>> targets_;  // by column of y and position
};

/// Returns all categorical columns, and for each whether it may be encoded.
std::vector<PairCandidateColumn> list_candidate_columns(const TargetEncodingOptions& options,
                                                        const Schema& schema,
                                                        std::size_t output_count) {
  if (options.target_statistics == true) {
    require(!schema.vocabularies.empty(),
            "target_statistics=True needs a categorical column, but X has none; set "
            "categorical_features or leave target_statistics unset");
    require(output_count <= kMaxEncodedOutputs, "target_statistics=True takes at most ",
            kMaxEncodedOutputs, " classes or targets; got ", output_count,
            ", so leave target_statistics unset");
  }
  const bool is_enabled_by_default = !options.multiway && output_count <= kMaxEncodedOutputs;
  std::vector<PairCandidateColumn> candidates;
  for (const auto& [column, vocabulary] : schema.vocabularies) {
    const bool has_high_cardinality = vocabulary.size() > kMaxSetSplitCategories;
    candidates.push_back({column, options.target_statistics.value_or(is_enabled_by_default &&
                                                                     has_high_cardinality)});
  }
  return candidates;
}

}  // namespace

CategoryLimits add_encoded_features(const TargetEncodingTask& task,
                                    const TargetEncodingOptions& options, FeatureColumns& features,
                                    Schema& schema, Executor& executor) {
  const std::size_t output_count = task.n_classes > 2 ? task.n_classes : task.training->n_targets();
  const std::vector<PairCandidateColumn> candidates =
      list_candidate_columns(options, schema, output_count);
  std::vector<std::uint32_t> categorical_columns;
  std::vector<std::uint32_t> columns;  // those that may be encoded
  for (const PairCandidateColumn& candidate : candidates) {
    categorical_columns.push_back(candidate.column);
    if (candidate.is_target_encoded) columns.push_back(candidate.column);
  }
  if (columns.empty()) return {};

  const TargetEncoder encoder(task, options, features, schema, categorical_columns, output_count);
  // Collective operations must run in the same order on all workers, and on the calling thread.
  Executor serial_executor([&] { executor.check_cancelled(0); });
  Executor& column_executor =
      task.training->distribution.is_distributed() ? serial_executor : executor;
  std::vector<CategoricalEncoding>& encodings = schema.encodings;
  encodings = encoder.select_pairs(candidates, executor);
  std::vector<std::vector<EncodedFeature>> selected(columns.size());
  parallel_for(column_executor, columns.size(), [&](std::size_t i, std::size_t) {
    selected[i] = options.target_statistics ? encoder.make_features(true)
                                            : encoder.select_features(columns[i]);
  });

  CategoryLimits limits;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::uint32_t column = columns[i];
    if (!selected[i].empty()) encodings.push_back({{column}, {}, selected[i]});
    // Categorical splits find interactions with other columns that a mean cannot show, but they are
    // slow unless the categories fit in a histogram.
    const Vocabulary& vocabulary = schema.vocabularies.at(column);
    const bool is_group_id = encoder.is_nested_in_groups(column);
    if (is_group_id || options.target_statistics || vocabulary.size() > kMaxEdges + 1) {
      limits.limit_to_most_frequent(column, features.categories(column), vocabulary, *task.training,
                                    selected[i].empty() && !is_group_id ? kMaxEdges + 1 : 0);
    }
  }

  std::vector<std::vector<float*>> outputs(encodings.size());
  for (std::size_t i = 0, feature = schema.n_columns; i < encodings.size(); ++i) {
    while (outputs[i].size() < encodings[i].encoded_features.size())
      outputs[i].push_back(features.allocate_column<float>(feature++));
  }
  parallel_for(column_executor, encodings.size(), [&](std::size_t i, std::size_t) {
    encoder.fit_encoding(encodings[i], outputs[i].data());
  });
  return limits;
}

}  // namespace hornbeam
