// Defers the compilation of an engine until enough rows have been predicted to amortize it.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>

namespace hornbeam {

/// It is thread-safe, and never blocks: while one thread compiles, the others get no engine.
template <class EngineClass>
class LazyEngine {
 public:
  /// Returns null until the `n_rows` of all calls add up to `min_total_rows`. `compile` returns
  /// null if the engine does not support the model, and that result is cached too.
  template <class Compile>
  const EngineClass* get_or_compile(std::size_t n_rows, std::size_t min_total_rows,
                                    const Compile& compile) {
    if (!is_compiled_) {
      if ((total_rows_ += n_rows) < min_total_rows) return nullptr;
      const std::unique_lock lock(compile_mutex_, std::try_to_lock);
      if (!lock) return nullptr;
      if (!is_compiled_) engine_ = compile();
      is_compiled_ = true;
    }
    return engine_.get();
  }

 private:
  std::atomic<bool> is_compiled_{false};
  std::atomic<std::size_t> total_rows_{0};
  std::mutex compile_mutex_;
  std::unique_ptr<const EngineClass> engine_;
};

}  // namespace hornbeam
