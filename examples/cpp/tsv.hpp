// Reads tab-separated values with a header line. An empty field is a missing value.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <istream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

struct Tsv {
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> rows;

  explicit Tsv(std::istream& input) {
    std::string line;
    if (!std::getline(input, line)) throw std::runtime_error("the table is empty or unreadable");
    names = split_line(line);
    while (std::getline(input, line)) {
      if (rows.emplace_back(split_line(line)).size() != names.size())
        throw std::runtime_error("row " + std::to_string(rows.size()) + " must have " +
                                 std::to_string(names.size()) + " fields, like the header");
    }
  }

  std::size_t find_column(const std::string& name) const {
    if (std::count(names.begin(), names.end(), name) != 1)
      throw std::runtime_error("the table needs one column named '" + name + "'");
    return std::find(names.begin(), names.end(), name) - names.begin();
  }

 private:
  static std::vector<std::string> split_line(std::string line) {
    if (!line.empty() && line.back() == '\r') line.pop_back();
    std::istringstream stream(line + '\t');
    std::vector<std::string> fields;
    for (std::string field; std::getline(stream, field, '\t');) fields.push_back(field);
    return fields;
  }
};

/// Returns NaN, which Hornbeam treats as missing, for an empty field, and nothing for other text.
inline std::optional<double> parse_number(const std::string& field) {
  if (field.empty()) return NAN;
  char* end = nullptr;
  const double number = std::strtod(field.c_str(), &end);
  return *end == '\0' ? std::optional(number) : std::nullopt;
}

/// Hornbeam treats a view with null data as missing. "" would be an ordinary category.
inline std::string_view make_text_view(const std::string& field) {
  return field.empty() ? std::string_view() : field;
}
