#include "features/projection/feature_moments.hpp"

#include "data/binning/quantiles.hpp"
#include "model/conditions.hpp"
#include "model/feature_moments.hpp"

namespace hornbeam {

void compute_feature_moments(const Examples& examples, Model& model) {
  constexpr std::size_t kSampleRows = 4096;
  std::vector<std::optional<ClipBounds>> bounds;  // by feature
  for_each_term(model, [&](const ProjectionTerm& term) {
    if (bounds.empty()) bounds.resize(model.schema.n_features());
    bounds[term.feature] = term.bounds;
  });
  model.schema.column_moments.clear();
  if (bounds.empty()) return;

  const std::vector<std::size_t> global_indices =
      draw_stratified_indices(examples.global_size(), RandomKey(), kSampleRows);
  const auto weights = examples.distribution.gather_at_indices(
      global_indices, [&](std::size_t sample_index) { return examples.weight(sample_index); });
  for (std::uint32_t column = 0; column < model.schema.n_columns; ++column) {
    const ColumnView view = examples.table.features.column(column);
    if (!bounds[column] || view.kind == ColumnKind::kText) continue;
    const auto values =
        examples.distribution.gather_at_indices(global_indices, [&](std::size_t sample_index) {
          return bounds[column]->clip(read_number(view, examples.rows[sample_index]));
        });
    model.schema.column_moments[column] =
        compute_feature_moments(values, [&](std::size_t i) { return weights[i]; });
  }
}

}  // namespace hornbeam
