#include "objective/ranking.hpp"

#include <memory>
#include <numeric>

#include "util/check.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr double kLog2 = 0.6931471805599453;

struct ScoredGain {
  double score;
  double gain;
};

/// Reorders and truncates `rows`.
double compute_dcg(std::vector<ScoredGain>& rows, const std::vector<double>& discounts,
                   std::size_t top_k) {
  const auto has_higher_score = [](ScoredGain a, ScoredGain b) { return a.score > b.score; };
  const auto top_end = rows.begin() + static_cast<std::ptrdiff_t>(std::min(top_k, rows.size()));
  std::partial_sort(rows.begin(), top_end, rows.end(), has_higher_score);
  // Rows that tie with the last of the top `top_k` are kept, because they share its discount.
  const auto is_below_top = [min_score = top_end[-1].score](ScoredGain row) {
    return row.score < min_score;
  };
  rows.erase(std::remove_if(top_end, rows.end(), is_below_top), rows.end());
  double dcg = 0;
  for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    double gain = 0, discount = 0;
    for (; end < rows.size() && rows[end].score == rows[begin].score; ++end) {
      gain += rows[end].gain;
      discount += end < top_k ? discounts[end] : 0;
    }
    dcg += gain * discount / static_cast<double>(end - begin);
  }
  return dcg;
}

}  // namespace

QueryIndex::QueryIndex(const Examples& examples, std::size_t top_k, std::size_t discount_padding)
    : sample_indices(examples.size()),
      offsets(examples.n_groups + 2),
      gains(examples.size()),
      weights(examples.n_groups),
      queries_per_task(1 + 2048 * examples.n_groups / examples.size()) {
  // A counting sort, in which `offsets[query + 1]` advances from the query's start to its end.
  for (const std::uint32_t query : examples.groups) ++offsets[query + 2];
  const std::size_t max_query_size = *std::max_element(offsets.begin(), offsets.end());
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (std::uint32_t i = 0; i < examples.size(); ++i) {
    const std::size_t sorted_index = offsets[examples.groups[i] + 1]++;
    const double relevance = examples.target(i);
    sample_indices[sorted_index] = i;
    gains[sorted_index] = relevance > 0 ? portable_exp(relevance * kLog2) - 1 : 0;
  }
  for (std::size_t position = 0; position < max_query_size + discount_padding; ++position)
    discounts.push_back(kLog2 / portable_log(static_cast<double>(position + 2)));
  std::vector<double> top_gains;
  for (std::size_t query = 0; query < n_queries(); ++query) {
    const Range rows = get_range(query);
    top_gains.assign(&gains[rows.begin], &gains[rows.begin] + rows.size());
    std::sort(top_gains.begin(), top_gains.end(), std::greater());
    top_gains.resize(std::min(top_k, top_gains.size()));
    const double ideal_dcg =
        std::inner_product(top_gains.begin(), top_gains.end(), discounts.begin(), 0.0);
    for (std::size_t i = rows.begin; ideal_dcg > 0 && i < rows.end; ++i) {
      gains[i] /= ideal_dcg;
      weights[query] += examples.weight(sample_indices[i]) / static_cast<double>(rows.size());
    }
  }
}

MetricFunction make_ndcg_function(const Examples& examples, std::size_t top_k) {
  const auto index = std::make_shared<const QueryIndex>(examples, top_k, 0);
  require(*std::max_element(index->weights.begin(), index->weights.end()) > 0,
          "NDCG is undefined because no query has a row of relevance above 0; check y");
  return [index, top_k](const double* scores, Executor& executor) {
    const auto compute_mean_ndcg = [&](Range queries) {
      WeightedMean mean;
      std::vector<ScoredGain> scored_gains;
      for (std::size_t query = queries.begin; query < queries.end; ++query) {
        const Range rows = index->get_range(query);
        scored_gains.resize(rows.size());
        for (std::size_t i = rows.begin; i < rows.end; ++i)
          scored_gains[i - rows.begin] = {scores[index->sample_indices[i]], index->gains[i]};
        mean.add(compute_dcg(scored_gains, index->discounts, top_k), index->weights[query]);
      }
      return mean;
    };
    return compute_blockwise_mean(executor, index->n_queries(), index->queries_per_task,
                                  compute_mean_ndcg)
        .value();
  };
}

}  // namespace hornbeam
