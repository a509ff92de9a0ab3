// Restores IEEE 754 handling of subnormal numbers. Linking any code with -ffast-math enables
// flush-to-zero for the whole process. A subnormal threshold, such as the one that represents
// `x < 0`, would then compare equal to 0.
#pragma once

#include <cfenv>
#include <limits>

namespace hornbeam {

/// Disables flush-to-zero on the current thread for the lifetime of the object.
class GradualUnderflowScope {
 public:
  GradualUnderflowScope() : was_flushing_(is_flushing()) {
    if (!was_flushing_) return;
    std::fegetenv(&saved_environment_);
    std::fesetenv(FE_DFL_ENV);
  }
  GradualUnderflowScope(const GradualUnderflowScope&) = delete;
  GradualUnderflowScope& operator=(const GradualUnderflowScope&) = delete;
  ~GradualUnderflowScope() {
    if (was_flushing_) std::fesetenv(&saved_environment_);
  }

 private:
  /// This test avoids `fegetenv`, which would measurably increase single-row prediction latency.
  static bool is_flushing() {
    const volatile float subnormal = std::numeric_limits<float>::denorm_min();
    return subnormal + subnormal == 0;
  }

  bool was_flushing_;
  std::fenv_t saved_environment_{};
};

}  // namespace hornbeam
