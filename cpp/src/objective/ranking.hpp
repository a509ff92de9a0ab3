// Normalized discounted cumulative gain (NDCG), which is both a metric and the basis of the
// LambdaMART loss. The groups of the examples are the queries. A row of relevance r at position p,
// counted from 1, contributes the gain 2^r - 1 times the discount 1 / log2(1 + p).
#pragma once

#include "objective/loss_functions.hpp"

namespace hornbeam {

/// The samples sorted by query, with their gains.
struct QueryIndex {
  /// `discounts` extends `discount_padding` positions beyond the longest query.
  QueryIndex(const Examples& examples, std::size_t top_k, std::size_t discount_padding);

  std::size_t n_queries() const { return weights.size(); }
  /// Returns a range of `sample_indices` and `gains`.
  Range get_range(std::size_t query) const { return {offsets[query], offsets[query + 1]}; }

  std::vector<std::uint32_t> sample_indices;
  std::vector<std::size_t> offsets;
  std::vector<double> gains;      ///< Divided by the ideal DCG of the query.
  std::vector<double> discounts;  ///< By position.
  std::vector<double> weights;  ///< The mean sample weight of each query; 0 if no row is relevant.
  std::size_t queries_per_task;
};

/// The function returns the weighted mean NDCG at `top_k` of the queries that have a relevant row.
/// Rows with equal scores get the mean discount of their positions.
MetricFunction make_ndcg_function(const Examples& examples, std::size_t top_k);

}  // namespace hornbeam
