#include "kernel_templates/device/wgmma.hpp"

#include <fmt/core.h>

#include "support/names.hpp"

namespace tiletune {

std::string wgmma_source(Type type, int columns, bool a_k_major, bool b_k_major) {
  const int count = columns / 2;
  std::string registers, operands;
  for (int i = 0; i < count; ++i) {
    const char* comma = i == 0 ? "" : ", ";
    registers += comma + ("%" + std::to_string(i));
    operands += comma + ("\"+f\"(sum[" + std::to_string(i) + "])");
  }
  const bool tf32 = type == Type::f32;
  const std::string transposes = tf32 ? "" : fmt::format(", {:d}, {:d}", !a_k_major, !b_k_major);
  return fmt::format(R"(namespace tiletune {{
inline void start_wgmma(float (&sum)[{0}], u64 a, u64 b, int accumulate) {{
  asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{2}, 0; wgmma.mma_async.sync.aligned.m64n{3}k{4}.f32.{5}.{5}"
               " {{{6}}}, %{0}, %{1}, p, 1, 1{7}; }}"
               : {8}
               : "l"(a), "l"(b), "r"(accumulate));
}}
}}
)",
                     count, count + 1, count + 2, columns, 32 / size_of(type), tf32 ? "tf32" : label(type), registers,
                     transposes, operands);
}

}  // namespace tiletune
