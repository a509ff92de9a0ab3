#include "features/schema/schema_builder.hpp"

#include "data/sparse/sparse_rows.hpp"
#include "features/schema/vocabularies.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {
namespace {

/// Fills the keys and counts of `categories`. Unless `key_indices` is null, it gets the key index
/// of each of `rows`.
template <class Key>
void count_categories(const ColumnView& column, RowList rows, CategoryCounts& categories,
                      std::uint32_t* key_indices, const CancellationCheck& check_cancelled) {
  KeyCounts<Key> counter;
  const auto add_block = [&](const Key* keys, std::size_t offset, std::size_t size) {
    if (offset % (1 << 16) == 0) check_cancelled();
    std::uint32_t block_indices[ColumnReader::kMaxBlockRows];
    counter.add_keys(keys, size, block_indices);
    if (!key_indices) return;
    for (std::size_t i = 0; i < size; ++i) key_indices[rows[offset + i]] = block_indices[i];
  };
  for_each_value_block<Key>(column, rows, add_block);
  categories.keys = std::vector<Key>(counter.index.keys());
  categories.counts = std::move(counter.counts);
}

std::string serialize_key(std::string_view text) { return std::string(text); }
std::string serialize_key(double number) {
  return std::string(view_as_bytes(std::vector{number + 0.0}));  // adding 0 turns -0 into 0
}

}  // namespace

SchemaBuilder::SchemaBuilder(const Examples& examples, const ConditionParams& conditions,
                             Schema& schema)
    : examples_(examples),
      conditions_(conditions),
      schema_(schema),
      is_declared_(schema.n_columns),
      types_(schema.n_columns) {
  for (const std::int64_t column : conditions.categorical_features) {
    require(column >= 0 && column < schema.n_columns, "categorical_features has column ", column,
            ", but X has ", schema.n_columns, " columns");
    is_declared_[static_cast<std::size_t>(column)] = true;
  }
}

void SchemaBuilder::merge_type(std::size_t column, ColumnType type) {
  if (type.kind == ColumnKind::kEmpty) return;
  const ColumnType previous = std::exchange(types_[column], type);
  if (previous.kind == ColumnKind::kEmpty) return;
  if (previous.kind == type.kind && previous.is_categorical == type.is_categorical) return;
  throw_invalid_input("column ", schema_.label(column),
                      " of X has different types in different partitions; convert it to one type");
}

void SchemaBuilder::add_partition(const TableView& table, RowList rows, FeatureColumns* key_indices,
                                  Executor& executor) {
  std::vector<ColumnType> types(types_.size());
  parallel_for_blocks(executor, types.size(), 64, [&](Range columns, std::size_t) {
    for (std::size_t i = columns.begin; i < columns.end; ++i) {
      const ColumnView view = table.column(i);
      if (!has_values(view, rows)) continue;
      types[i] = {view.kind,
                  is_declared_[i] || view.is_categorical || view.kind == ColumnKind::kText};
      merge_type(i, types[i]);
    }
  });

  std::vector<std::pair<CategoricalColumn*, std::uint32_t*>> tasks;
  for (std::uint32_t i = 0; i < types.size(); ++i) {
    if (!types[i].is_categorical) continue;
    CategoricalColumn& column = categorical_columns_[i];
    column.categories.column = i;
    column.categories.is_declared |= is_declared_[i] || table.column(i).is_categorical;
    tasks.emplace_back(&column,
                       key_indices ? key_indices->allocate_column<std::uint32_t>(i) : nullptr);
  }
  parallel_for(executor, tasks.size(), [&](std::size_t task, std::size_t thread) {
    CategoricalColumn& column = *tasks[task].first;
    std::uint32_t* output = tasks[task].second;
    if (output && rows.size < table.n_rows()) std::fill_n(output, table.n_rows(), 0);
    const ColumnView view = table.column(column.categories.column);
    const auto count_column = view.kind == ColumnKind::kText ? count_categories<std::string_view>
                                                             : count_categories<double>;
    count_column(view, rows, column.categories, output, [&] { executor.check_cancelled(thread); });
    if (!examples_.distribution.is_distributed()) return;
    // The partition is released after this call, so its keys are copied.
    const auto add_to_totals = [&](const auto& keys) {
      for (std::size_t i = 0; i < keys.size(); ++i)
        column.totals[serialize_key(keys[i])] += column.categories.counts[i + 1];
    };
    std::visit(add_to_totals, column.categories.keys);
  });
}

void SchemaBuilder::merge_workers() {
  if (!examples_.distribution.is_distributed()) return;
  ByteWriter message;
  for (std::uint32_t i = 0; i < types_.size(); ++i) {
    message.write(types_[i].kind);
    message.write(types_[i].is_categorical);
    if (!types_[i].is_categorical) continue;
    CategoricalColumn& column = categorical_columns_.at(i);
    message.write(column.categories.is_declared);
    message.write_varint(column.totals.size());
    for (const auto& [key, count] : std::exchange(column.totals, {})) {
      message.write(key);
      message.write(count);
    }
  }
  for (const std::string_view bytes : examples_.distribution.all_gather_bytes(message.bytes())) {
    ByteReader reader(bytes);
    for (std::uint32_t i = 0; i < types_.size(); ++i) {
      const ColumnType type{reader.read<ColumnKind>(), reader.read<bool>()};
      merge_type(i, type);
      if (!type.is_categorical) continue;
      CategoricalColumn& column = categorical_columns_[i];
      column.categories.is_declared |= reader.read<bool>();
      for (std::uint64_t key_count = reader.read_varint(); key_count > 0; --key_count) {
        std::uint32_t& total = column.totals[reader.read<std::string>()];
        total += reader.read<std::uint32_t>();
      }
    }
  }
  for (auto& [index, column] : categorical_columns_) {
    CategoryCounts& categories = column.categories;
    categories.column = index;
    categories.counts = {0};
    std::vector<std::string_view> keys;
    for (const auto& [key, count] : column.totals) {
      keys.push_back(key);
      categories.counts.push_back(count);
    }
    categories.counts[0] =
        static_cast<std::uint32_t>(examples_.global_size() - categories.count_rows());
    if (types_[index].kind == ColumnKind::kText) {
      categories.keys = std::move(keys);
    } else {
      categories.keys = concatenate_messages<double>(keys);
    }
  }
}

std::vector<std::vector<std::uint32_t>> SchemaBuilder::build_schema(
    const ForEachBatch& for_each_batch, Executor& executor) {
  merge_workers();
  schema_.kinds.clear();
  const auto is_number = [](ColumnType type) { return type.kind == ColumnKind::kNumber; };
  if (!std::all_of(types_.begin(), types_.end(), is_number)) {
    for (const ColumnType type : types_) schema_.kinds.push_back(type.kind);
  }
  std::vector<CategoryCounts> columns;
  for (auto& [index, column] : categorical_columns_)
    columns.push_back(std::move(column.categories));
  return build_vocabularies(columns, examples_, for_each_batch, conditions_.handle_unknown, schema_,
                            executor);
}

FeatureColumns infer_schema(Examples& examples, const ConditionParams& conditions, Schema& schema,
                            Executor& executor) {
  const TableView& table = examples.table.features;
  const RowList rows = examples.rows.as_row_list();
  SchemaBuilder builder(examples, conditions, schema);
  validate_sparse_matrix(table, "X", executor);
  FeatureColumns features(table);
  builder.add_partition(table, rows, &features, executor);
  const std::vector<std::vector<std::uint32_t>> categories =
      builder.build_schema([&](const auto& visit) { visit({table, rows, 0}); }, executor);

  std::vector<std::uint32_t> categorical_columns;
  for (std::uint32_t i = 0; i < schema.n_columns; ++i) {
    if (schema.vocabularies.count(i)) categorical_columns.push_back(i);
    if (schema.kind(i) == ColumnKind::kEmpty && !table.is_numeric_matrix())
      features.set_column(i, make_all_missing_view());
  }
  parallel_for(executor, categories.size(), [&](std::size_t i, std::size_t) {
    // `features` owns this array, which holds key indices until now.
    auto* values = const_cast<std::uint32_t*>(features.categories(categorical_columns[i]));
    for (std::size_t row = 0; row < table.n_rows(); ++row) values[row] = categories[i][values[row]];
  });
  examples.table.features = features.view();
  return features;
}

}  // namespace hornbeam
