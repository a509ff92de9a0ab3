#include "boosting/validation/dependence/similar_texts.hpp"

#include "features/derived/feature_plan.hpp"
#include "features/derived/text_similarity.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {

std::vector<RowPair> find_similar_text_rows(const FeatureSample& sample,
                                            const BoostingParams& params,
                                            const TargetAgreement& agreement, Executor& executor) {
  const Examples& examples = sample.examples;
  const ColumnChoice choice = params.text_features.value_or(ColumnChoice{true, {}});
  std::vector<RowPair> links;
  for (const SampledFeature& feature : sample.features) {
    if (feature.kind != ColumnKind::kText) continue;
    const auto read_texts = [&](RowList rows) {
      std::vector<std::string_view> texts(rows.size);
      read_text(examples.table.features.column(feature.column), rows, texts.data());
      return texts;
    };
    if (!contains_value(choice.columns, std::int64_t{feature.column})) {
      if (!choice.is_automatic || params.n_estimators) continue;
      std::vector<std::uint32_t> rows;
      for (const std::uint32_t index : sample.sample_indices) rows.push_back(examples.rows[index]);
      if (!is_prose(read_texts({rows.data(), 0, rows.size()}))) continue;
    }
    const std::vector<std::string_view> texts = read_texts(examples.rows.as_row_list());
    std::vector<RowPair> pairs = pair_similar_texts(texts, executor);
    // Equal texts are a repeated entity, which has its own test.
    erase_matching(pairs, [&](RowPair pair) { return texts[pair.first] == texts[pair.second]; });
    if (pairs.size() >= kMinLinkCount && agreement.measure_pairs(pairs).equality >= kMinEquality)
      links.insert(links.end(), pairs.begin(), pairs.end());
  }
  return links;
}

}  // namespace hornbeam
