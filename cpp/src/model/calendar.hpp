// Computes calendar features from timestamps, which are seconds since 1970.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "hornbeam/derived_features.hpp"

namespace hornbeam {

constexpr std::int64_t kSecondsPerDay = 86'400;
/// The calendar fields of a timestamp beyond this magnitude, 30 million years, are missing.
constexpr double kMaxCalendarSeconds = 1e15;

inline double convert_to_local_time(const TimeZone& zone, double utc_seconds) {
  const auto next = std::upper_bound(zone.transitions.begin(), zone.transitions.end(), utc_seconds);
  return utc_seconds + zone.offsets[static_cast<std::size_t>(next - zone.transitions.begin())];
}

/// The value of CalendarField::kDifference.
inline float compute_time_difference(double first_seconds, double second_seconds) {
  return static_cast<float>(second_seconds - first_seconds);
}

/// A date of the proleptic Gregorian calendar, without its year.
struct CalendarDate {
  std::uint32_t month, day_of_month, day_of_year, days_in_month;
};

/// `day_index` counts from 1970-01-01.
inline CalendarDate convert_to_date(std::int64_t day_index) {
  // The calendar repeats every 400 years. Counting years from March puts each leap day last.
  constexpr std::int64_t kDaysPerCycle = 146'097, kDaysFromCycleStartTo1970 = 719'468;
  const std::int64_t remainder = (day_index + kDaysFromCycleStartTo1970) % kDaysPerCycle;
  const auto day =
      static_cast<std::uint32_t>(remainder < 0 ? remainder + kDaysPerCycle : remainder);
  const std::uint32_t century = (4 * day + 3) / kDaysPerCycle;
  const std::uint32_t day_of_century = day - century * (kDaysPerCycle / 4);
  const std::uint32_t year_of_century = (4 * day_of_century + 3) / 1461;
  const std::uint32_t days_from_march = day_of_century - 1461 * year_of_century / 4;
  const std::uint32_t months_from_march = (5 * days_from_march + 2) / 153;
  const auto count_days_before = [](std::uint32_t months) { return (153 * months + 2) / 5; };

  const bool is_next_year = months_from_march >= 10;
  const std::uint32_t year = 100 * century + year_of_century + is_next_year;
  const bool is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
  const std::uint32_t month_start = count_days_before(months_from_march);
  return {is_next_year ? months_from_march - 9 : months_from_march + 3,
          days_from_march - month_start + 1,
          is_next_year ? days_from_march - 305 : days_from_march + 60 + is_leap_year,
          months_from_march == 11 ? 28u + is_leap_year
                                  : count_days_before(months_from_march + 1) - month_start};
}

/// `field` must not be `kDifference`.
inline float compute_calendar_field(CalendarField field, double local_seconds) {
  if (!(std::abs(local_seconds) <= kMaxCalendarSeconds)) return NAN;
  const auto day_index = static_cast<std::int64_t>(std::floor(local_seconds / kSecondsPerDay));
  const auto second_of_day =
      static_cast<std::int64_t>(std::floor(local_seconds)) - day_index * kSecondsPerDay;
  if (field == CalendarField::kMinute) return static_cast<float>(second_of_day / 60 % 60);
  if (field == CalendarField::kHour) return static_cast<float>(second_of_day / 3600);
  // 1970-01-01 was a Thursday.
  if (field == CalendarField::kWeekday) return static_cast<float>((day_index % 7 + 10) % 7);
  const CalendarDate date = convert_to_date(day_index);
  switch (field) {
    case CalendarField::kDayOfMonth: return static_cast<float>(date.day_of_month);
    case CalendarField::kDaysToMonthEnd:
      return static_cast<float>(date.days_in_month - date.day_of_month);
    case CalendarField::kMonth: return static_cast<float>(date.month);
    default: return static_cast<float>(date.day_of_year);
  }
}

}  // namespace hornbeam
