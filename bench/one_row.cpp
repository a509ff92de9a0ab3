// one_row MODEL ROWS: predicts each row of a file of float32 values in a separate call. Prints the
// nanoseconds per row, the allocation count after a warm-up, and the sum of the last responses.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>

#include "hornbeam/predictor.hpp"

namespace {

std::size_t n_allocations = 0;

void* count_allocation(void* memory) {
  ++n_allocations;
  return memory ? memory : throw std::bad_alloc();
}

}  // namespace

void* operator new(std::size_t size) { return count_allocation(std::malloc(size)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  const auto alignment_bytes = static_cast<std::size_t>(alignment);
  return count_allocation(
      std::aligned_alloc(alignment_bytes, (size / alignment_bytes + 1) * alignment_bytes));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

int main(int argc, char** argv) {
  using namespace hornbeam;
  using Clock = std::chrono::steady_clock;
  if (argc != 3) {
    std::fputs("usage: one_row MODEL ROWS\n", stderr);
    return 2;
  }

  Model model = Model::load(argv[1]);
  const std::size_t n_columns = model.schema.n_columns;
  const Predictor predictor(std::move(model));
  std::vector<float> rows(std::filesystem::file_size(argv[2]) / sizeof(float));
  std::ifstream(argv[2], std::ios::binary)
      .read(reinterpret_cast<char*>(rows.data()), rows.size() * sizeof(float));
  const std::size_t n_rows = rows.size() / n_columns;
  std::vector<double> response(predictor.width(Output::kResponse)), times(21);

  double checksum = 0;
  const auto time_pass = [&] {
    checksum = 0;
    const auto start = Clock::now();
    for (std::size_t i = 0; i < n_rows; ++i) {
      // Each row's address depends on the previous result, so that calls cannot overlap.
      const float* row = &rows[(i + (checksum != checksum)) * n_columns];
      predictor.predict(TableView::row_major(row, 1, n_columns), Output::kResponse,
                        response.data());
      checksum += response.back();
    }
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / n_rows;
  };
  time_pass();
  n_allocations = 0;
  std::generate(times.begin(), times.end(), time_pass);
  std::sort(times.begin(), times.end());
  std::printf("%.0f %zu %.17g\n", times[times.size() / 2], n_allocations, checksum);
}
