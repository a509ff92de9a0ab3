// Implements `import_arrow_column`, which reads arrays of the Arrow C data interface in place.
#include <cstdio>
#include <map>

#include "data/columns/arrow_abi.hpp"
#include "data/columns/computed_column.hpp"
#include "data/columns/decimal.hpp"
#include "data/columns/read_column.hpp"
#include "util/check.hpp"

namespace hornbeam {
namespace {

/// Owns an Arrow struct, and calls its release callback on destruction.
template <class Struct>
struct ArrowHandle : Struct {
  ArrowHandle() : Struct{} {}
  ArrowHandle(const ArrowHandle&) = delete;
  ~ArrowHandle() {
    if (this->release) this->release(this);
  }
};

bool load_bit(const void* bits, std::size_t index) {
  return static_cast<const std::uint8_t*>(bits)[index / 8] >> index % 8 & 1;
}

template <class Item>
Item load_item(const void* items, std::size_t index) {
  return load_strided<Item>(items, sizeof(Item), index);
}

double convert_half_to_double(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double magnitude = exponent == 31 ? (fraction ? NAN : HUGE_VAL)
                           : exponent     ? std::ldexp(1024 + fraction, exponent - 25)
                                          : std::ldexp(fraction, -24);
  return bits >> 15 ? -magnitude : magnitude;
}

/// Returns the name of the schema's extension type, or an empty string. The metadata is a count of
/// pairs, and then each key and value as its length and its bytes.
std::string_view get_extension_name(const ArrowSchema& schema) {
  const char* next = schema.metadata;
  const auto read_size = [&] {
    next += sizeof(std::int32_t);
    return static_cast<std::size_t>(load_item<std::int32_t>(next - sizeof(std::int32_t), 0));
  };
  const auto read_string = [&] {
    const std::size_t size = read_size();
    next += size;
    return std::string_view(next - size, size);
  };
  for (std::size_t pair_count = next ? read_size() : 0; pair_count > 0; --pair_count) {
    const std::string_view key = read_string();
    const std::string_view value = read_string();
    if (key == "ARROW:extension:name") return value;
  }
  return {};
}

/// Converts one array, whose buffers `owner` keeps alive, to a Column.
class ChunkImporter {
 public:
  ChunkImporter(const ArrowArray& array, std::shared_ptr<const void> owner)
      : array_(array), owner_(std::move(owner)), n_rows_(static_cast<std::size_t>(array.length)) {}

  Column import_column(const ArrowSchema& schema) const {
    // Any other extension type is read as its storage type, or rejected with that type.
    const std::string_view extension = get_extension_name(schema);
    require(extension != "pandas.period",
            "the Arrow extension type pandas.period stores ordinals; convert it to timestamps");
    if (extension == "arrow.bool8" && std::string_view(schema.format) == "c") {
      return make_nullable_column(ColumnKind::kNumber, [](const void* bytes, std::size_t i) {
        return load_item<std::int8_t>(bytes, i) != 0 ? 1.0 : 0.0;
      });
    }
    const Column values = import_format(schema.format);
    if (!schema.dictionary) return values;
    return make_dictionary_column(
        values, ChunkImporter(*array_.dictionary, owner_).import_column(*schema.dictionary));
  }

 private:
  const void* get_validity_bitmap() const {
    return array_.null_count == 0 ? nullptr : array_.buffers[0];
  }

  /// `get_value(items, index)` is called only for slots that are not null.
  template <class GetValue>
  Column make_nullable_column(ColumnKind kind, GetValue get_value) const {
    using Value = decltype(get_value(nullptr, 0));
    const auto offset = static_cast<std::size_t>(array_.offset);
    return make_rowwise_column(kind, n_rows_,
                               [=, validity_bitmap = get_validity_bitmap(),
                                items = array_.buffers[1], owner = owner_](std::size_t row) {
                                 return !validity_bitmap || load_bit(validity_bitmap, offset + row)
                                            ? get_value(items, offset + row)
                                            : kMissingValue<Value>;
                               });
  }

  template <class Number>
  Column import_numbers() const {
    const auto* first = static_cast<const Number*>(array_.buffers[1]) + array_.offset;
    if (!get_validity_bitmap()) return {ColumnView::of(first), n_rows_, owner_};
    return make_nullable_column(ColumnKind::kNumber, [](const void* items, std::size_t i) {
      return static_cast<double>(load_item<Number>(items, i));
    });
  }

  template <class Offset>
  Column import_strings() const {
    const char* bytes = array_.buffers[2] ? static_cast<const char*>(array_.buffers[2]) : "";
    return make_nullable_column(ColumnKind::kText, [=](const void* offsets, std::size_t i) {
      const auto start = load_item<Offset>(offsets, i);
      const auto end = load_item<Offset>(offsets, i + 1);
      return std::string_view(bytes + start, static_cast<std::size_t>(end - start));
    });
  }

  /// A string view is four 32-bit words: the length, and then the text itself or, if it is longer
  /// than 12 bytes, a prefix, a buffer index and an offset.
  Column import_string_views() const {
    return make_nullable_column(ColumnKind::kText, [buffers = array_.buffers](const void* views,
                                                                              std::size_t i) {
      const auto load_word = [&](std::size_t index) {
        return load_item<std::uint32_t>(views, 4 * i + index);
      };
      return std::string_view(
          load_word(0) <= 12 ? static_cast<const char*>(views) + 16 * i + 4
                             : static_cast<const char*>(buffers[2 + load_word(2)]) + load_word(3),
          load_word(0));
    });
  }

  Column import_times(std::string_view format) const {
    static const std::map<char, TimeUnit> kUnits{{'D', {86'400, 1}},
                                                 {'s', {1, 1}},
                                                 {'m', {1, 1000}},
                                                 {'u', {1, 1'000'000}},
                                                 {'n', {1, 1'000'000'000}}};
    const TimeUnit unit = kUnits.at(format[2]);
    const bool has_zone = format.size() > 4;
    const ColumnKind kind = format[1] == 'D'   ? ColumnKind::kDuration
                            : format[1] == 't' ? ColumnKind::kTimeOfDay
                            : has_zone         ? ColumnKind::kInstant
                                               : ColumnKind::kLocalTime;
    const bool is_32_bit = format == "tdD" || format == "tts" || format == "ttm";
    return make_nullable_column(kind, [=](const void* ticks, std::size_t i) {
      return convert_to_seconds(
          is_32_bit ? load_item<std::int32_t>(ticks, i) : load_item<std::int64_t>(ticks, i), unit);
    });
  }

  Column import_decimals(std::size_t n_bytes, int scale) const {
    return make_nullable_column(ColumnKind::kNumber, [=](const void* items, std::size_t i) {
      return convert_decimal_to_double(static_cast<const char*>(items) + i * n_bytes, n_bytes,
                                       scale);
    });
  }

  Column import_format(std::string_view format) const {
    switch (format[0]) {
      case 'n': return make_empty_column(n_rows_);
      case 'b':
        return make_nullable_column(ColumnKind::kNumber, [](const void* bits, std::size_t i) {
          return 1.0 * load_bit(bits, i);
        });
      case 'c': return import_numbers<std::int8_t>();
      case 'C': return import_numbers<std::uint8_t>();
      case 's': return import_numbers<std::int16_t>();
      case 'S': return import_numbers<std::uint16_t>();
      case 'i': return import_numbers<std::int32_t>();
      case 'I': return import_numbers<std::uint32_t>();
      case 'l': return import_numbers<std::int64_t>();
      case 'L': return import_numbers<std::uint64_t>();
      case 'e':
        return make_nullable_column(ColumnKind::kNumber, [](const void* items, std::size_t i) {
          return convert_half_to_double(load_item<std::uint16_t>(items, i));
        });
      case 'f': return import_numbers<float>();
      case 'g': return import_numbers<double>();
      case 'u': return import_strings<std::int32_t>();
      case 'U': return import_strings<std::int64_t>();
      default: break;
    }
    if (format == "vu") return import_string_views();
    if (format[0] == 't' && format[1] != 'i') return import_times(format);
    if (format == "_pli128") return import_decimals(16, 0);  // Polars' own Int128
    int scale = 0;
    int n_bits = 128;
    if (std::sscanf(format.data(), "d:%*d,%d,%d", &scale, &n_bits) > 0)
      return import_decimals(static_cast<std::size_t>(n_bits) / 8, scale);
    throw_invalid_input("the Arrow format '", format,
                        "' is not supported; expected numbers, times or text");
  }

  const ArrowArray& array_;
  std::shared_ptr<const void> owner_;
  std::size_t n_rows_;
};

}  // namespace

Column import_arrow_column(ArrowArrayStream& stream) {
  const auto check_status = [&](int code) {
    if (code == 0) return;
    const char* message = stream.get_last_error(&stream);
    throw_invalid_input("an Arrow stream failed with code ", code, ": ",
                        message ? message : "no message");
  };
  ArrowHandle<ArrowSchema> schema;
  check_status(stream.get_schema(&stream, &schema));
  std::vector<Column> chunks;
  for (;;) {
    const auto array = std::make_shared<ArrowHandle<ArrowArray>>();
    check_status(stream.get_next(&stream, array.get()));
    if (!array->release) return make_chunked_column(std::move(chunks));
    if (array->length > 0) chunks.push_back(ChunkImporter(*array, array).import_column(schema));
  }
}

}  // namespace hornbeam
