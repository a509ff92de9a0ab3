#include "boosting/validation/row_dependence.hpp"

#include <algorithm>
#include <cmath>

#include "boosting/validation/dependence/duplicate_rows.hpp"
#include "boosting/validation/dependence/interpolated_rows.hpp"
#include "boosting/validation/dependence/near_duplicates.hpp"
#include "boosting/validation/dependence/repeated_entities.hpp"
#include "boosting/validation/dependence/similar_texts.hpp"
#include "boosting/validation/dependence/time_blocks.hpp"
#include "ensemble/training_setup.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kMinRowsForGroups = 30;
constexpr std::size_t kMinRowsForTimeOrder = 150;

std::string format_column_list(const Schema& schema, const std::vector<std::uint32_t>& columns) {
  constexpr std::size_t kMaxListedCount = 4;
  std::string text = columns.size() > 1 ? "the columns " : "the column ";
  for (std::size_t i = 0; i < std::min(columns.size(), kMaxListedCount); ++i)
    text += (i > 0 ? ", " : "") + schema.label(columns[i]);
  if (columns.size() > kMaxListedCount)
    text += " and " + std::to_string(columns.size() - kMaxListedCount) + " more";
  return text;
}

void append_reason(std::string& reasons, const std::string& reason) {
  reasons += (reasons.empty() ? "" : "; ") + reason;
}

/// The properties of a fit that determine whether it groups repeated entities.
struct FitTraits {
  bool is_split_automatic;
  bool adds_entity_effects;
  bool has_classes;
};

/// Returns whether the model may have to predict new rows of the training entities. That is
/// unlikely if several columns determine the target, because the target is then a known label of
/// the entity.
bool may_recur_at_prediction(const RepeatedEntities& entities) {
  return !entities.has_equal_targets || entities.columns.size() == 1;
}

/// Grouping improves predictions for new entities, but underfits known entities unless
/// `add_entity_effects` follows. An entity with more rows is more likely to recur, so underfitting
/// it costs more.
bool should_group_entities(const RepeatedEntities& entities, const FeatureSample& sample,
                           const FitTraits& fit) {
  if (!may_recur_at_prediction(entities)) return true;
  if (!fit.is_split_automatic) return false;
  if (entities.has_equal_targets) return fit.adds_entity_effects;
  // Longitudinal data observes every entity in the same periods, and is used to forecast those same
  // entities.
  const auto is_period_column = [&](const SampledFeature& feature) {
    constexpr std::size_t kMaxShortPeriodCount = 32;
    return is_timestamp(feature.kind) &&
           (!entities.has_small_groups || feature.distinct_count <= kMaxShortPeriodCount) &&
           !contains_value(entities.columns, feature.column);
  };
  if (contains_if(sample.features, is_period_column)) return false;
  // Without an id column for entity effects, grouping large entities is beneficial only for log
  // loss, which is the most sensitive to leakage.
  return entities.has_small_groups ||
         (fit.adds_entity_effects && (entities.id_column || fit.has_classes));
}

/// Runs the tests for repeated rows and records their findings in `dependence`. Returns, for each
/// example, the index of the example that represents its group.
std::vector<std::uint32_t> group_repeated_rows(const FeatureSample& sample, const Model& model,
                                               const BoostingParams& params, const FitTraits& fit,
                                               RowDependence& dependence, Executor& executor) {
  const Examples& examples = sample.examples;
  const TargetAgreement agreement(examples, fit.has_classes);
  // With fewer repeated rows than this, the bias of the validation loss is negligible.
  const double min_link_count =
      std::max<double>(kMinLinkCount, 0.02 * agreement.compute_effective_count(examples.size()));
  RowGroups groups(examples.size());
  // Links `pairs` and returns true, unless that would merge too few groups.
  const auto merge_groups = [&](const std::vector<RowPair>& pairs, const std::string& description) {
    if (static_cast<double>(pairs.size()) < min_link_count) return false;
    RowGroups linked = groups;
    linked.link_pairs(pairs, examples.size() / 10);
    const std::size_t link_count = groups.get_group_count() - linked.get_group_count();
    if (static_cast<double>(link_count) < min_link_count) return false;
    groups = std::move(linked);
    append_reason(dependence.reason, std::to_string(link_count) + " of " +
                                         std::to_string(examples.size()) + " rows " + description);
    return true;
  };
  merge_groups(find_duplicate_rows(sample, agreement, executor), "are duplicates of other rows");
  const RepeatedEntities entities = find_repeated_entities(sample, agreement, executor);
  if (should_group_entities(entities, sample, fit) &&
      merge_groups(entities.pairs, "repeat an entity, which is identified by " +
                                       format_column_list(model.schema, entities.columns)) &&
      may_recur_at_prediction(entities))
    dependence.entity_id_column = entities.id_column;
  const NeighborSearch search(sample, executor);
  if (model.classes.size() == 1) {
    merge_groups(find_interpolated_rows(search, model.n_outputs(), executor),
                 "belong to a class that was oversampled by interpolation");
  }
  merge_groups(find_near_duplicates(search, agreement, executor),
               "are near duplicates of other rows");
  merge_groups(find_similar_text_rows(sample, params, agreement, executor),
               "have nearly the same text as other rows");
  return groups.choose_representatives();
}

}  // namespace

RowDependence detect_row_dependence(const TrainingData& data, const Examples& examples,
                                    const BoostingParams& params, bool is_split_automatic,
                                    Executor& executor) {
  if (examples.size() < kMinRowsForGroups) return {};
  const FeatureSample sample(
      examples, sample_independently(examples.size(), choose_sample_size(examples.size())), params,
      executor);
  const bool may_encode_targets = params.target_statistics == true || sample.column_fraction < 1 ||
                                  contains_if(sample.features, is_high_cardinality_category);
  if (!is_split_automatic && !may_encode_targets) return {};

  const Model model = make_empty_model(data);
  const FitTraits fit{is_split_automatic, is_split_automatic && !params.n_estimators,
                      !model.classes.empty()};
  RowDependence dependence;
  std::vector<std::uint32_t> groups =
      group_repeated_rows(sample, model, params, fit, dependence, executor);
  const auto store_groups = [&](GroupSource source) {
    dependence.source = source;
    dependence.groups.resize(data.training.features.n_rows());
    for (std::size_t i = 0; i < groups.size(); ++i) dependence.groups[examples.rows[i]] = groups[i];
  };
  if (!dependence.reason.empty()) store_groups(GroupSource::kRepeatedRows);
  if (is_split_automatic && examples.size() >= kMinRowsForTimeOrder) {
    for (const TimeOrder& order : find_time_orders(examples, params, executor)) {
      std::optional<TimeBlocks> blocks =
          find_time_blocks(data, examples, params, order, groups, executor);
      if (!blocks) continue;
      dependence.time_column = order.column;
      dependence.repeated_row_groups = dependence.groups;
      groups = std::move(blocks->blocks);
      store_groups(GroupSource::kTimeBlocks);
      append_reason(dependence.reason,
                    "rows are autocorrelated in " +
                        (order.column ? "the order of column " + model.schema.label(*order.column)
                                      : std::string("row order")) +
                        ", and a random split underestimated a pilot model's loss by " +
                        std::to_string(std::lround(100 * blocks->leakage)) + "%");
      break;
    }
  }
  return dependence;
}

}  // namespace hornbeam
