#include "synthetic_table.hpp"

#include <algorithm>
#include <cmath>

#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kDenseColumnCount = 37, kSparseColumnCount = 90, kDoubleColumnCount = 3;

/// Returns an approximately standard normal value.
double draw_normal(RandomKey key) {
  return 2 * (key[0].draw_uniform() + key[1].draw_uniform() + key[2].draw_uniform()) - 3;
}

std::uint64_t draw_category(RandomKey key, std::size_t category_count) {
  return key[4].draw_below(category_count);
}

double get_effect(std::uint64_t category) { return draw_normal(RandomKey(7)[category]); }

/// One value in 20 is missing from the odd columns.
bool is_missing(RandomKey row_key, std::size_t column) {
  return column % 2 && row_key[column][3].draw_below(20) == 0;
}

}  // namespace

double SyntheticTable::append_float_row(RandomKey row_key) {
  const auto get_value = [&](std::size_t column) { return draw_normal(row_key[column]); };
  for (std::size_t column = 0; column < kDenseColumnCount; ++column)
    floats_.push_back(is_missing(row_key, column) ? NAN : static_cast<float>(get_value(column)));
  return get_value(0) * get_value(1) + get_value(2) - get_value(4) + std::abs(get_value(36)) - 1;
}

double SyntheticTable::append_discrete_row(RandomKey row_key) {
  for (std::size_t column = 0; column < kDenseColumnCount; ++column)
    floats_.push_back(static_cast<float>(draw_category(row_key[column], 2 + column % 8)));
  const float* values = &floats_[floats_.size() - kDenseColumnCount];
  return 2.0 * (values[0] != values[8]) + 0.25 * values[7] - values[1];
}

double SyntheticTable::append_mixed_row(RandomKey row_key, std::size_t row) {
  const auto get_value = [&](std::size_t column) { return draw_normal(row_key[column]); };
  for (std::size_t column = 0; column < kDoubleColumnCount; ++column) {
    const double value = column == 1 && row % 97 == 0 ? HUGE_VAL : get_value(column);
    doubles_.push_back(is_missing(row_key, column) ? NAN : value);
  }
  const std::uint64_t code = draw_category(row_key[4], 7), color = draw_category(row_key[5], 5);
  const std::uint64_t city = draw_category(row_key[7], 300), shop = draw_category(row_key[8], 70);
  small_integers_.push_back(static_cast<std::int8_t>(20 * get_value(3)));
  codes_.push_back(static_cast<std::int32_t>(code) - 3);
  colors_.push_back(is_missing(row_key, 5) ? std::string_view() : vocabulary_[color]);
  cities_.push_back(is_missing(row_key, 7) ? std::string_view() : vocabulary_[city]);
  shops_.push_back(vocabulary_[shop]);
  return get_value(0) * get_value(1) + get_value(2) + (get_value(3) + get_effect(code)) / 2 +
         get_effect(city) / 2 + get_effect(5 * shop + color);
}

double SyntheticTable::append_review_row(RandomKey row_key) {
  constexpr double kSecondsPerHour = 3600, kFirstTime = 1.7e9;
  const std::uint64_t hour = draw_category(row_key[0], 9000), delay = draw_category(row_key[1], 99);
  const double time = kFirstTime + kSecondsPerHour * static_cast<double>(hour);
  const double number = draw_normal(row_key[2]);
  doubles_.insert(doubles_.end(), {number, is_missing(row_key, 1) ? NAN : time,
                                   time + kSecondsPerHour * static_cast<double>(delay)});
  double signal = number + get_effect(hour % 24) + (delay > 50);
  std::string& sentence = sentences_.emplace_back();
  for (std::size_t i = 0; i < 8; ++i) {
    const std::uint64_t word = draw_category(row_key[3][i], 40);
    sentence += vocabulary_[word] + " ";
    signal += get_effect(word) / 2;
  }
  return signal;
}

double SyntheticTable::append_sparse_row(RandomKey row_key) {
  double signal = 0;
  for (std::size_t column = 0; column < kSparseColumnCount; ++column) {
    if (column > 0 && draw_category(row_key[column], 30) != 0) continue;
    const double value = draw_normal(row_key[column]);
    column_indices_.push_back(static_cast<std::int32_t>(column));
    doubles_.push_back(is_missing(row_key, column) ? NAN : value);
    signal += get_effect(column) * value;
  }
  row_offsets_.push_back(static_cast<std::int32_t>(column_indices_.size()));
  return signal;
}

SyntheticTable::SyntheticTable(TableType type, std::size_t n_rows) : type_(type), row_offsets_{0} {
  for (int i = 0; i < 300; ++i)
    vocabulary_.push_back((i % 3 ? "w" : "größer, wörtlich ") + std::to_string(i));
  for (std::size_t row = 0; row < n_rows; ++row) {
    const RandomKey key = RandomKey(1)[type == TableType::kDuplicates ? row % (n_rows / 3) : row];
    double signal = 0.3 * draw_normal(key[100]);
    switch (type) {
      case TableType::kMixed: signal += append_mixed_row(key, row); break;
      case TableType::kSparse: signal += append_sparse_row(key); break;
      case TableType::kDiscrete: signal += append_discrete_row(key); break;
      case TableType::kReviews: signal += append_review_row(key); break;
      default: signal += append_float_row(key);
    }
    if (type == TableType::kEntities) {
      const std::size_t entity = row % (n_rows / 12);
      for (std::size_t i = 1; i <= 3; ++i)
        floats_[floats_.size() - 2 * i - 1] = static_cast<float>(get_effect(i * n_rows + entity));
      signal += 3 * get_effect(entity);
    } else if (type == TableType::kTimeSeries) {
      floats_[row * kDenseColumnCount] = static_cast<float>(row);
      signal += 3 * get_effect(row / 15);
    }
    signal_.push_back(signal);
    weights_.push_back(row % 50 == 0 ? 0 : portable_exp(draw_normal(key[101])));
    query_ids_.push_back(static_cast<std::int32_t>(draw_category(key[102], 3 + row / 30)));
  }
  reviews_.assign(sentences_.begin(), sentences_.end());
  for (std::size_t row = 0; is_sparse() && row < n_rows; ++row) {
    sparse_views_.push_back({ColumnView::of(&row_offsets_[row]),
                             ColumnView::of(column_indices_.data()),
                             ColumnView::of(doubles_.data()), column_indices_.size()});
  }
}

TableView SyntheticTable::get_rows(std::size_t first_row, std::size_t row_count,
                                   std::vector<ColumnView>& views) const {
  if (is_sparse()) return {row_count, kSparseColumnCount, &sparse_views_[first_row]};
  if (type_ != TableType::kMixed && type_ != TableType::kReviews) {
    return TableView::row_major(&floats_[first_row * kDenseColumnCount], row_count,
                                kDenseColumnCount);
  }
  const auto matrix = TableView::row_major(&doubles_[first_row * kDoubleColumnCount], row_count,
                                           kDoubleColumnCount);
  if (type_ == TableType::kReviews) {
    views = {matrix.column(0), matrix.column(1), matrix.column(2),
             ColumnView::of(&reviews_[first_row])};
    views[1].kind = views[2].kind = ColumnKind::kLocalTime;
    return {row_count, views};
  }
  views = {matrix.column(0),
           matrix.column(1),
           matrix.column(2),
           ColumnView::of(&small_integers_[first_row]),
           ColumnView::of(&codes_[first_row]),
           ColumnView::of(&colors_[first_row]),
           ColumnView::of(&cities_[first_row]),
           ColumnView::of(&shops_[first_row])};
  views[4].is_categorical = true;
  return {row_count, views};
}

TrainingData SyntheticTable::make_training_data(TargetType target_type, bool is_weighted) {
  targets_.clear();
  const auto append_targets = [&](std::initializer_list<double> values) {
    targets_.insert(targets_.end(), values);
  };
  for (std::size_t row = 0; row < n_rows(); ++row) {
    const double y = signal_[row], time = std::ceil(10 * portable_exp(y / 2));
    switch (target_type) {
      case TargetType::kReal: append_targets({y}); break;
      case TargetType::kPositive: append_targets({portable_exp(y / 2)}); break;
      case TargetType::kFraction: append_targets({std::clamp(y / 4 + 0.5, 0.0, 1.0)}); break;
      case TargetType::kMultiOutput: append_targets({y, std::abs(y), y > 1 ? 100.0 : 0}); break;
      case TargetType::kBinary: append_targets({y > 0 ? 1.0 : 0}); break;
      case TargetType::kMulticlass:
      case TargetType::kRelevance: append_targets({std::clamp(std::floor(y) + 2, 0.0, 3.0)}); break;
      case TargetType::kRightCensored:
        append_targets({time, row % 3 == 0 ? HUGE_VAL : time});
        break;
      case TargetType::kIntervalCensored:
        append_targets({row % 5 == 0 ? 0 : time, row % 2 == 0 ? 1.5 * time : time});
        break;
    }
  }
  const auto targets = TableView::row_major(targets_.data(), n_rows(), targets_.size() / n_rows());
  TrainingData data{{get_rows(0, n_rows(), training_views_), targets, {}}, {}, {}};
  if (is_weighted) data.training.weights = ColumnView::of(weights_.data());
  if (target_type == TargetType::kRelevance)
    data.training.groups = ColumnView::of(query_ids_.data());
  if (target_type == TargetType::kBinary) data.classes = {std::vector<std::string>{"no", "yes"}};
  if (target_type == TargetType::kMulticlass)
    data.classes = {std::vector<std::int64_t>{-1, 0, 1, 2}};
  return data;
}

}  // namespace hornbeam
