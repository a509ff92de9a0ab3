#include "features/derived/feature_plan.hpp"

#include <unordered_map>

#include "features/derived/row_sample.hpp"
#include "features/schema/vocabularies.hpp"
#include "model/calendar.hpp"
#include "model/text/tokenizer.hpp"
#include "model/validation_checks.hpp"
#include "util/vector_algorithms.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t kProbeRowCount = 2048;
/// Differences are taken between this many time columns, since their number grows quadratically.
constexpr std::size_t kMaxDifferencedColumns = 8;

struct CalendarCycle {
  CalendarField field;
  double days;
};
constexpr CalendarCycle kCalendarCycles[] = {
    {CalendarField::kMinute, 1.0 / 24},   {CalendarField::kHour, 1},
    {CalendarField::kWeekday, 7},         {CalendarField::kDayOfMonth, 31},
    {CalendarField::kDaysToMonthEnd, 31}, {CalendarField::kMonth, 366},
    {CalendarField::kDayOfYear, 366}};

/// Returns the range of the finite values of `get_value(row)`, or a negative number if there are
/// none.
template <class GetValue>
double measure_span(std::size_t row_count, const GetValue& get_value) {
  double min = HUGE_VAL, max = -HUGE_VAL;
  for (std::size_t row = 0; row < row_count; ++row) {
    const double value = get_value(row);
    if (!std::isfinite(value)) continue;
    min = std::min(min, value);
    max = std::max(max, value);
  }
  return max - min;
}

bool is_text_kind(ColumnKind kind) { return kind == ColumnKind::kText; }

/// One of the two parameters, with the kind of column that it takes.
struct ColumnRequest {
  const char* name;
  const std::optional<ColumnChoice>& choice;
  bool (*accepts_kind)(ColumnKind);
  const char* remedy;

  /// The kinds of a distributed table are unknown until its rows are read.
  std::vector<std::uint32_t> list_candidates(const LabelledTable& table) const {
    std::vector<std::uint32_t> columns;
    if (!choice) return columns;
    const TableView& features = table.features;
    for (const std::int64_t column : choice->columns) {
      require(column >= 0 && static_cast<std::size_t>(column) < features.n_columns(), name,
              " has column ", column, ", but X has ", features.n_columns(), " columns");
      columns.push_back(static_cast<std::uint32_t>(column));
    }
    if (choice->is_automatic && (table.shard || !features.is_numeric_matrix())) {
      for (std::uint32_t column = 0; column < features.n_columns(); ++column) {
        if (table.shard || accepts_kind(features.column(column).kind)) columns.push_back(column);
      }
    }
    sort_and_deduplicate(columns);
    return columns;
  }
};

std::array<ColumnRequest, 2> list_requests(const ConditionParams& params) {
  return {{{"calendar_features", params.calendar_features, is_timestamp,
            "dates or timestamps; convert it with pandas.to_datetime"},
           {"text_features", params.text_features, is_text_kind, "text; convert it to strings"}}};
}

void add_calendar_candidates(const RowSample& sample, const std::vector<std::uint32_t>& columns,
                             const std::map<std::uint32_t, TimeZone>& time_zones,
                             std::vector<CalendarFeature>& features) {
  for (const std::uint32_t column : columns) {
    std::vector<double> times = sample.get_numbers(column);
    if (const auto zone = time_zones.find(column); zone != time_zones.end()) {
      for (double& time : times) time = convert_to_local_time(zone->second, time);
    }
    const double span = measure_span(times.size(), [&](std::size_t row) { return times[row]; });
    for (const CalendarCycle cycle : kCalendarCycles) {
      const auto get_field = [&](std::size_t row) {
        return compute_calendar_field(cycle.field, times[row]);
      };
      // Within one cycle, a field repeats the timestamp, and its later values were never seen.
      if (span > cycle.days * kSecondsPerDay && measure_span(times.size(), get_field) > 0)
        features.push_back({cycle.field, {column}});
    }
  }
}

void add_difference_candidates(const RowSample& sample, std::vector<std::uint32_t> columns,
                               std::vector<CalendarFeature>& features) {
  columns.resize(std::min(columns.size(), kMaxDifferencedColumns));
  for (auto first = columns.begin(); first != columns.end(); ++first) {
    for (auto second = first + 1; second != columns.end(); ++second) {
      const std::vector<double>& first_times = sample.get_numbers(*first);
      const std::vector<double>& second_times = sample.get_numbers(*second);
      const auto get_difference = [&](std::size_t row) {
        return compute_time_difference(first_times[row], second_times[row]);
      };
      // The time between a local time and an instant is unknown.
      if (sample.column(*first).kind == sample.column(*second).kind &&
          measure_span(sample.size(), get_difference) > 0)
        features.push_back({CalendarField::kDifference, {*first, *second}});
    }
  }
}

}  // namespace

bool is_prose(const std::vector<std::string_view>& texts) {
  constexpr std::size_t kMinDistinctCount = 30;
  constexpr double kMinMeanWordCount = 2.5, kMinSentenceWordCount = 8, kMinRecurringFraction = 0.3;
  KeyCounts<std::string_view> counter;
  std::vector<std::uint32_t> key_indices(texts.size());
  counter.add_keys(texts.data(), texts.size(), key_indices.data());
  const std::vector<std::string_view>& distinct_texts = counter.index.keys();
  if (distinct_texts.size() < kMinDistinctCount) return false;
  // The fraction of rows whose value occurs once estimates how often new rows have a new value.
  const auto single_count = std::count(counter.counts.begin() + 1, counter.counts.end(), 1);
  const bool has_new_values =
      50 * static_cast<std::size_t>(single_count) >= texts.size() - counter.counts[0] ||
      2 * static_cast<std::size_t>(single_count) >= distinct_texts.size();
  const double min_word_count = has_new_values ? kMinMeanWordCount : kMinSentenceWordCount;

  std::unordered_map<std::uint32_t, std::size_t> counts_by_key;
  std::size_t half_word_count = 0, token_count = 0;
  TokenizedText text;
  for (const std::string_view value : distinct_texts) {
    text.tokenize(value.substr(0, 1000));
    for (std::size_t i = 0; i < text.n_tokens(); ++i) {
      const std::u32string_view token = text.get_token(i);
      const bool has_digit = contains_if(token, [](char32_t c) { return c >= U'0' && c <= U'9'; });
      if (has_digit || !is_word_character(token[0])) continue;
      // The parts of an id such as "ab-cd-ef" do not follow spaces. In a script without spaces, a
      // word has about two characters.
      half_word_count += is_unspaced_character(token[0]) ? 1 : token.data()[-1] == U' ' ? 2 : 0;
      ++counts_by_key[compute_ngram_key(token)];
      ++token_count;
    }
  }
  std::size_t recurring_count = 0;
  for (const auto& [key, count] : counts_by_key) recurring_count += count > 1 ? count : 0;
  return static_cast<double>(half_word_count) >=
             2 * min_word_count * static_cast<double>(distinct_texts.size()) &&
         static_cast<double>(recurring_count) >=
             kMinRecurringFraction * static_cast<double>(token_count);
}

bool may_derive_features(const LabelledTable& table, const ConditionParams& params) {
  return contains_if(list_requests(params), [&](const ColumnRequest& request) {
    return !request.list_candidates(table).empty();
  });
}

DerivedFeaturePlan plan_derived_features(const TrainingData& data, const Examples& examples,
                                         const ConditionParams& params,
                                         const DerivedFeatureLimits& limits) {
  const std::array<ColumnRequest, 2> requests = list_requests(params);
  const ColumnRequest &calendar_request = requests[0], &text_request = requests[1];
  Schema schema;
  schema.names = data.column_names;
  for (const auto& [column, zone] : data.time_zones) validate_time_zone(zone);
  std::vector<std::uint32_t> time_columns = calendar_request.list_candidates(examples.table);
  std::vector<std::uint32_t> text_columns = text_request.list_candidates(examples.table);
  std::vector<std::uint32_t> columns = time_columns;
  columns.insert(columns.end(), text_columns.begin(), text_columns.end());
  sort_and_deduplicate(columns);
  const RowSample sample(examples, columns, kProbeRowCount);

  const auto is_declared = [&](std::uint32_t column) {
    return contains_value(params.categorical_features, std::int64_t{column});
  };
  const auto is_unsuitable = [&](const ColumnRequest& request, std::uint32_t column) {
    const ColumnKind kind = sample.column(column).kind;
    const auto& signs = limits.monotonic_cst;
    const bool is_constrained = signs && column < signs->size() && (*signs)[column] != 0;
    if (!contains_value(request.choice->columns, std::int64_t{column})) {
      return !request.accepts_kind(kind) || is_constrained || is_declared(column) ||
             (is_text_kind(kind) && !is_prose(sample.get_texts(column)));
    }
    require(request.accepts_kind(kind) || kind == ColumnKind::kEmpty, request.name, " has column ",
            schema.label(column), ", which does not hold ", request.remedy,
            ", or derive no features from it");
    require(!is_constrained, "monotonic_cst constrains column ", schema.label(column),
            ", but the features that ", request.name,
            " derives from it are not monotone; remove it from one of them");
    // A sparse text column may have values in the larger sample that its features are fitted on.
    return kind == ColumnKind::kEmpty && !request.accepts_kind(ColumnKind::kText);
  };
  erase_matching(time_columns,
                 [&](std::uint32_t column) { return is_unsuitable(calendar_request, column); });
  erase_matching(text_columns,
                 [&](std::uint32_t column) { return is_unsuitable(text_request, column); });

  DerivedFeaturePlan plan{
      {}, text_columns, params.text_features && params.text_features->is_automatic};
  add_calendar_candidates(sample, time_columns, data.time_zones, plan.calendar);
  erase_matching(time_columns, [&](std::uint32_t column) {
    return is_declared(column) || sample.column(column).is_categorical ||
           column == limits.id_column;
  });
  if (limits.allows_differences) add_difference_candidates(sample, time_columns, plan.calendar);
  return plan;
}

}  // namespace hornbeam
