#include "features/derived/row_sample.hpp"

#include "data/binning/quantiles.hpp"
#include "data/feature_columns.hpp"
#include "features/schema/partitions.hpp"
#include "model/text/tokenizer.hpp"
#include "util/byte_stream.hpp"

namespace hornbeam {
namespace {

void write_sampled_column(const ColumnView& column, RowList rows, ByteWriter& message) {
  const ColumnKind kind = has_values(column, rows) ? column.kind : ColumnKind::kEmpty;
  message.write_fields(kind, column.is_categorical);
  const auto write_texts = [&](const std::string_view* texts, std::size_t, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      // Truncated text stays a valid category unless it ends within a character.
      std::size_t size = std::min(texts[i].size(), TokenizedText::kMaxBytes);
      while (size > 0 && size < texts[i].size() && (texts[i][size] & 0xc0) == 0x80) --size;
      message.write_varint(texts[i].data() ? size + 1 : 0);
      message.append(texts[i].substr(0, size));
    }
  };
  const auto write_numbers = [&](const double* numbers, std::size_t, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) message.write(numbers[i]);
  };
  if (kind == ColumnKind::kText) {
    for_each_value_block<std::string_view>(column, rows, write_texts);
  } else if (kind != ColumnKind::kEmpty) {
    for_each_value_block<double>(column, rows, write_numbers);
  }
}

/// Returns, for each local partition: its first row in the sample, its row count, and its columns.
std::string serialize_sampled_rows(const Examples& examples, const RowSample& sample,
                                   const std::vector<std::uint32_t>& columns) {
  const Shard* shard = examples.table.shard;
  const auto partitions = examples.distribution.get_local_partitions(examples.size());
  const auto row_offsets = shard ? compute_row_offsets(*shard) : std::vector<std::size_t>(1);
  ByteWriter message;
  const auto write_partition = [&](std::size_t index, const TableView& table) {
    const Range positions = sample.find_positions(partitions[index]);
    std::vector<std::uint32_t> rows;
    for (std::size_t i = positions.begin; i < positions.end; ++i) {
      const std::size_t local_index = sample.sample_indices()[i] - partitions[index].global_offset;
      rows.push_back(static_cast<std::uint32_t>(examples.rows[local_index] - row_offsets[index]));
    }
    message.write_varint(positions.begin);
    message.write_varint(rows.size());
    for (const std::uint32_t column : columns)
      write_sampled_column(table.column(column), {rows.data(), 0, rows.size()}, message);
  };
  if (shard) {
    read_validated_partitions(*shard, examples.table.features.n_columns(), write_partition);
  } else {
    write_partition(0, examples.table.features);
  }
  return std::move(message).finish();
}

}  // namespace

RowSample::RowSample(const Examples& examples, const std::vector<std::uint32_t>& columns,
                     std::size_t max_rows)
    : sample_indices_(draw_stratified_indices(examples.global_size(), RandomKey(), max_rows)),
      views_(examples.table.features.n_columns(), make_all_missing_view()),
      table_{{size(), views_}, {0, ColumnView()}, {}} {
  for (ColumnView& view : views_) view.kind = ColumnKind::kEmpty;
  const std::string local_message = serialize_sampled_rows(examples, *this, columns);
  for (const std::string_view message : examples.distribution.all_gather_bytes(local_message))
    read_message(messages_.emplace_back(message), columns);

  const LabelledTable& source = examples.table;
  const auto gather_column = [&](ColumnView column) {
    return gather_numbers(examples, {source.targets.n_rows(), column}).column(0);
  };
  table_.targets = gather_numbers(examples, source.targets);
  if (source.weights) table_.weights = gather_column(*source.weights);
  if (source.offsets) table_.offsets = gather_numbers(examples, *source.offsets);
  if (source.groups) table_.groups = gather_column(*source.groups);
}

Range RowSample::find_positions(const RowDistribution::RowPartitionInfo& partition) const {
  const auto find_position = [&](std::size_t local_index) {
    const auto match = std::lower_bound(sample_indices_.begin(), sample_indices_.end(),
                                        local_index + partition.global_offset);
    return static_cast<std::size_t>(match - sample_indices_.begin());
  };
  return {find_position(partition.sample_range.begin), find_position(partition.sample_range.end)};
}

void RowSample::read_message(std::string_view message, const std::vector<std::uint32_t>& columns) {
  for (ByteReader reader(message); !reader.at_end();) {
    const std::size_t first_row = reader.read_varint();
    const std::size_t end_row = first_row + reader.read_varint();
    for (const std::uint32_t column : columns) {
      const auto kind = reader.read<ColumnKind>();
      const bool is_categorical = reader.read<bool>();
      if (kind == ColumnKind::kEmpty) continue;
      ColumnView& view = views_[column];
      if (kind == ColumnKind::kText) {
        std::vector<std::string_view>& texts = texts_.try_emplace(column, size()).first->second;
        for (std::size_t row = first_row; row < end_row; ++row) {
          if (const std::size_t code = reader.read_varint())
            texts[row] = reader.read_bytes(code - 1);
        }
        view = ColumnView::of(texts.data());
      } else {
        std::vector<double>& numbers = numbers_.try_emplace(column, size(), NAN).first->second;
        for (std::size_t row = first_row; row < end_row; ++row)
          numbers[row] = reader.read<double>();
        view = ColumnView::of(numbers.data());
      }
      // If the partitions disagree on the kind, schema inference reports that later.
      view.kind = kind;
      view.is_categorical = is_categorical;
    }
  }
}

TableView RowSample::gather_numbers(const Examples& examples, const TableView& table) {
  std::vector<double>& values = matrices_.emplace_back();
  for (std::size_t column = 0; column < table.n_columns(); ++column) {
    const std::vector<double> gathered = examples.distribution.gather_at_indices(
        sample_indices_,
        [&](std::size_t index) { return read_number(table.column(column), examples.rows[index]); });
    values.insert(values.end(), gathered.begin(), gathered.end());
  }
  return {size(), table.n_columns(), ColumnView::of(values.data()),
          static_cast<std::ptrdiff_t>(size() * sizeof(double))};
}

}  // namespace hornbeam
