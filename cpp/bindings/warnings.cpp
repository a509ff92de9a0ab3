// Connects the core's warnings to Python's `warnings` and `unicodedata` modules.
#include "hornbeam/warnings.hpp"

#include <array>
#include <atomic>

#include "bindings.hpp"

namespace hornbeam::python {
namespace {

namespace py = pybind11;

constexpr std::uint32_t kPageSize = 256;
constexpr std::uint32_t kCodePointCount = 0x110000;
/// The normalized form of each of kPageSize consecutive code points.
using Page = std::array<std::string, kPageSize>;

void warn_in_python(const std::string& message) {
  const py::gil_scoped_acquire gil;
  py::module_::import("hornbeam._data.unicode").attr("emit_warning")(py::bytes(message));
}

/// Pages are cached for the life of the process, so that prediction seldom needs the GIL.
const Page& get_page(std::uint32_t index) {
  static std::atomic<const Page*> pages[kCodePointCount / kPageSize];
  if (const Page* page = pages[index]) return *page;
  const py::gil_scoped_acquire gil;
  const py::object normalize =
      py::module_::import("hornbeam._data.unicode").attr("normalize_code_point");
  auto page = std::make_unique<Page>();
  for (std::uint32_t i = 0; i < kPageSize; ++i)
    (*page)[i] = normalize(index * kPageSize + i).cast<std::string>();
  const Page* existing = nullptr;
  return pages[index].compare_exchange_strong(existing, page.get()) ? *page.release() : *existing;
}

std::string normalize_unicode(std::string_view text) {
  std::string result;
  for (std::size_t i = 0; i < text.size();) {
    const std::uint32_t lead = static_cast<std::uint8_t>(text[i++]);
    const int continuation_count = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    std::uint32_t code = continuation_count == 0 ? lead : lead & (0x3fu >> continuation_count);
    for (int k = 0; k < continuation_count && i < text.size(); ++k)
      code = code << 6 | (text[i++] & 0x3fu);
    if (code < kCodePointCount) result += get_page(code / kPageSize)[code % kPageSize];
  }
  return result;
}

}  // namespace

void install_warning_handlers() {
  set_warning_handler(warn_in_python);
  set_unicode_normalizer(normalize_unicode);
}

}  // namespace hornbeam::python
