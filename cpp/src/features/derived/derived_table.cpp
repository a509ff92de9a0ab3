#include "features/derived/derived_table.hpp"

#include "features/derived/row_sample.hpp"
#include "features/schema/partitions.hpp"
#include "predict/input/feature_reader.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

/// Text models are fitted on a sample of at most this many rows, and of about this many bytes in
/// each column. That bounds their time and memory.
constexpr std::size_t kMaxTextSampleRows = 1 << 18, kMaxTextSampleBytes = 1 << 24;

std::size_t choose_text_sample_size(const Examples& examples,
                                    const std::vector<std::uint32_t>& columns) {
  constexpr std::size_t kLengthProbeRows = 512;
  const RowSample probe(examples, columns, kLengthProbeRows);
  std::size_t max_byte_count = 1;
  for (const std::uint32_t column : columns) {
    if (probe.column(column).kind != ColumnKind::kText) continue;
    std::size_t byte_count = 0;
    for (const std::string_view text : probe.get_texts(column)) byte_count += text.size();
    max_byte_count = std::max(max_byte_count, byte_count);
  }
  return std::min(kMaxTextSampleRows, kMaxTextSampleBytes * probe.size() / max_byte_count);
}

/// A column with many repeated texts is informative as a categorical column too.
bool is_mostly_distinct(const std::vector<std::string_view>& texts) {
  KeyIndex<std::string_view> index;
  index.insert(texts.data(), texts.size(), nullptr);
  const auto is_present = [](std::string_view text) { return !text.empty(); };
  return 2 * index.keys().size() >
         static_cast<std::size_t>(std::count_if(texts.begin(), texts.end(), is_present));
}

Vocabulary make_empty_text_vocabulary() { return {std::vector<std::string>()}; }

}  // namespace

DerivedTable::DerivedTable(const DerivationJob& job, Executor& executor)
    : executor_(executor), data_(job.data) {
  const LabelledTable& table = job.data.training;
  schema_.n_columns = static_cast<std::uint32_t>(table.features.n_columns());
  schema_.names = job.data.column_names;
  schema_.kinds.assign(schema_.n_columns, ColumnKind::kEmpty);

  if (job.initial_model) {
    adopt_features(job);
  } else {
    schema_.derived.calendar = job.plan.calendar;
    for (const CalendarFeature& feature : job.plan.calendar) {
      const auto zone = job.data.time_zones.find(feature.columns[0]);
      if (zone != job.data.time_zones.end() && feature.field != CalendarField::kDifference)
        schema_.derived.time_zones.insert(*zone);
    }
    fit_texts(job);
  }
  if (features().empty()) return;
  training_features_ = {features().calendar, features().time_zones, {}};
  for (FittedText& text : texts_) training_features_.texts.push_back(std::move(text.encoding));
  data_.training = widen_table(table, /*is_training=*/true);
  Schema widened_schema = schema_;
  convert_derived_to_columns(widened_schema);
  data_.column_names = widened_schema.names;
}

void DerivedTable::fit_texts(const DerivationJob& job) {
  const std::vector<std::uint32_t>& columns = job.plan.text_columns;
  if (columns.empty()) return;
  const RowSample sample(job.examples, columns, choose_text_sample_size(job.examples, columns));
  TableView target_table = sample.table().targets;
  std::vector<std::size_t> class_counts;
  std::vector<double> residuals;
  if (job.compute_residuals) {
    residuals = job.compute_residuals(sample.table());
    target_table = {sample.size(), residuals.size() / sample.size(),
                    ColumnView::of(residuals.data()),
                    static_cast<std::ptrdiff_t>(sample.size() * sizeof(double))};
  } else {
    for (const ClassLabels& labels : job.data.classes) class_counts.push_back(count_labels(labels));
  }
  const TextTargets targets(target_table, class_counts, sample.table().weights);

  for (const std::uint32_t column : columns) {
    const bool has_text = sample.column(column).kind == ColumnKind::kText;
    // A warm start needs a model for each of its columns, even if the new rows have no text.
    if (!has_text && !job.initial_model) continue;
    const std::vector<std::string_view> no_texts(has_text ? 0 : sample.size());
    const std::vector<std::string_view>& texts = has_text ? sample.get_texts(column) : no_texts;
    TextFolds folds(job.examples, sample, texts, executor_);
    FittedText text = fit_text_encoding(texts, targets, folds.sample_folds(), executor_);
    if (job.plan.screens_texts && !text.is_informative) continue;
    text.encoding.column = column;
    schema_.derived.texts.push_back(text.encoding);
    texts_.push_back(std::move(text));
    text_folds_.push_back(std::move(folds));
    schema_.kinds[column] = ColumnKind::kText;
    if (!contains_value(job.params.categorical_features, std::int64_t{column}) &&
        is_mostly_distinct(texts))
      schema_.vocabularies[column] = make_empty_text_vocabulary();
  }
}

// The initial model's text scores may have seen the labels of the training rows. Training therefore
// uses fresh out-of-fold estimates of the same scores, which are those of the first fit if the rows
// are the same.
void DerivedTable::adopt_features(const DerivationJob& job) {
  const Schema& initial_schema = job.initial_model->schema;
  require(initial_schema.n_columns == schema_.n_columns && initial_schema.names == schema_.names,
          "warm_start needs the columns of the first fit; pass the same columns or set "
          "warm_start=False");
  DerivationJob text_job = job;
  text_job.plan = {};
  for (const TextEncoding& text : initial_schema.derived.texts)
    text_job.plan.text_columns.push_back(text.column);
  fit_texts(text_job);

  schema_.derived = initial_schema.derived;
  schema_.vocabularies.clear();
  for (std::size_t i = 0; i < texts_.size(); ++i) {
    const TextEncoding& text = features().texts[i];
    require(text.n_scores == texts_[i].encoding.n_scores,
            "warm_start needs the targets and classes of the first fit; pass the same ones or set "
            "warm_start=False");
    texts_[i].encoding.tokens = text.tokens;
    if (is_free_text_only(initial_schema, text.column))
      schema_.vocabularies[text.column] = make_empty_text_vocabulary();
  }
  std::vector<std::uint32_t> sources;
  for (const std::vector<std::uint32_t>& columns : features().list_source_columns())
    sources.insert(sources.end(), columns.begin(), columns.end());
  for (const std::uint32_t column : sources) schema_.kinds[column] = initial_schema.kind(column);
  // An automatic choice is not repeated: the first fit made it.
  std::vector<std::uint32_t> requested;
  if (!job.plan.screens_texts) requested = job.plan.text_columns;
  for (const CalendarFeature& feature : job.plan.calendar) {
    if (!job.params.calendar_features->is_automatic) requested.push_back(feature.columns[0]);
  }
  for (const std::uint32_t column : requested) {
    require(contains_value(sources, column),
            "warm_start needs the calendar_features and text_features of the first fit, which "
            "derived nothing from column ",
            schema_.label(column), "; restore them or set warm_start=False");
  }
}

void DerivedTable::widen_features(const TableView& table, std::size_t first_row, bool is_training,
                                  FeatureColumns& result) const {
  constexpr std::size_t kRowsPerTask = 1024;
  check_column_kinds(schema_, table, is_training ? "X" : "X_val");
  result.reset(table);
  for (const auto& entry : schema_.vocabularies)
    result.set_column(entry.first, make_all_missing_view());
  std::vector<float*> outputs;
  for (std::size_t i = schema_.n_columns; i < schema_.n_unencoded_features(); ++i)
    outputs.push_back(result.allocate_column<float>(i));

  DerivedFeatureReader::SelectWeights select_weights;
  if (is_training) {
    select_weights = [&](std::size_t text_index, std::size_t row, const TokenizedText& text) {
      const std::size_t fold = text_folds_[text_index].find_fold(first_row + row, text);
      const auto& [words, characters] = texts_[text_index].fold_weights[fold];
      return TextWeights{words.data(), characters.data()};
    };
  }
  const DerivedFeatureReader reader(is_training ? training_features_ : features());
  std::vector<CacheAligned<TextBuffers>> buffers(executor_.n_workers());
  parallel_for_blocks(executor_, table.n_rows(), kRowsPerTask, [&](Range rows, std::size_t worker) {
    std::vector<float*> block_outputs = outputs;
    for (float*& output : block_outputs) output += rows.begin;
    reader.compute_features(table, rows, block_outputs.data(), buffers[worker], select_weights);
  });
}

LabelledTable DerivedTable::widen_table(LabelledTable table, bool is_training) {
  if (!table.shard) {
    widen_features(table.features, 0, is_training, tables_.emplace_back());
    table.features = tables_.back().view();
    return table;
  }
  const Shard& source = *table.shard;
  Shard& shard = shards_.emplace_back(source);
  shard.read_partitions = [this, &source, is_training](const Shard::PartitionVisitor& visit) {
    FeatureColumns widened;
    const std::vector<std::size_t> row_offsets = compute_row_offsets(source);
    read_validated_partitions(source, schema_.n_columns,
                              [&](std::size_t index, const TableView& partition) {
                                widen_features(partition, row_offsets[index], is_training, widened);
                                visit(index, widened.view());
                              });
  };
  table.shard = &shard;
  table.features = {table.features.n_rows(), schema_.n_unencoded_features(),
                    make_all_missing_view(), 0};
  return table;
}

LabelledTable DerivedTable::widen_validation_table(const LabelledTable& table) {
  require(table.features.n_columns() == schema_.n_columns, "X_val has ", table.features.n_columns(),
          " columns, but X has ", schema_.n_columns);
  return widen_table(table, /*is_training=*/false);
}

void DerivedTable::check_column_indices(const char* name,
                                        const std::vector<std::int64_t>& columns) const {
  for (const std::int64_t column : columns) {
    require(column >= 0 && column < schema_.n_columns, name, " has column ", column, ", but X has ",
            schema_.n_columns, " columns");
  }
}

void DerivedTable::widen_monotone_signs(std::vector<std::int64_t>& signs) const {
  require(signs.size() == schema_.n_columns, "monotonic_cst has ", signs.size(),
          " values, but X has ", schema_.n_columns, " columns");
  for (const std::vector<std::uint32_t>& columns : features().list_source_columns()) {
    for (const std::uint32_t column : columns) {
      require(signs[column] == 0, "monotonic_cst constrains column ", schema_.label(column),
              ", but the features that are derived from it are not monotone; set its constraint "
              "to 0");
    }
    signs.push_back(0);
  }
}

void DerivedTable::widen_column_count(const char* name, std::optional<std::int64_t>& count) const {
  if (!count || *count < 1) return;
  require(*count <= schema_.n_columns, name, " must be at most ", schema_.n_columns, "; got ",
          *count);
  count = ceil_divide(static_cast<std::size_t>(*count) * schema_.n_unencoded_features(),
                      schema_.n_columns);
}

void DerivedTable::widen_column_sets(const char* name,
                                     std::vector<std::vector<std::int64_t>>& sets) const {
  const std::vector<std::vector<std::uint32_t>> sources = features().list_source_columns();
  for (std::vector<std::int64_t>& set : sets) {
    check_column_indices(name, set);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (contains_value(set, sources[i].front()) && contains_value(set, sources[i].back()))
        set.push_back(static_cast<std::int64_t>(schema_.n_columns + i));
    }
  }
}

void DerivedTable::attach_features(Model& model) const {
  if (features().empty()) return;
  Schema& schema = model.schema;
  schema.n_columns = schema_.n_columns;
  schema.names = schema_.names;
  schema.kinds.resize(schema.n_columns, ColumnKind::kNumber);
  for (const auto& [column, vocabulary] : schema_.vocabularies) {
    schema.kinds[column] = ColumnKind::kText;
    schema.vocabularies[column] = vocabulary;
  }
  schema.derived = features();
}

Model detach_derived_features(Model model) {
  Schema& schema = model.schema;
  for (const TextEncoding& text : schema.derived.texts) {
    if (!is_free_text_only(schema, text.column)) continue;
    schema.kinds[text.column] = ColumnKind::kEmpty;
    schema.vocabularies.erase(text.column);
  }
  convert_derived_to_columns(schema);
  return model;
}

}  // namespace hornbeam
