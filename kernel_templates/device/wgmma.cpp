#include "kernel_templates/device/wgmma.hpp"

#include <fmt/core.h>

#include "support/types.hpp"

namespace tiletune {

std::string wgmma_source(WgmmaOperand a, WgmmaOperand b, int columns, bool a_in_registers) {
  const int count = columns / 2;
  const bool is_whole = facts_of(b.type).is_whole();
  std::string registers, operands;
  for (int i = 0; i < count; ++i) {
    const std::string comma = i == 0 ? "" : ", ", number = std::to_string(i);
    registers.append(comma).append("%").append(number);
    operands.append(comma).append(is_whole ? R"("+r"(acc[)" : R"("+f"(acc[)").append(number).append("])");
  }
  std::string options = is_whole ? "" : ", 1, 1";  // the operands' signs
  if (size_of(b.type) == 2 && !a_in_registers) options += fmt::format(", {:d}", !a.k_major);
  if (size_of(b.type) == 2) options += fmt::format(", {:d}", !b.k_major);
  const auto name_of = [](Type type) { return type == Type::f32 ? "tf32" : facts_of(type).ptx_name; };
  const std::string a_text = a_in_registers
                                 ? fmt::format("{{%{}, %{}, %{}, %{}}}", count + 2, count + 3, count + 4, count + 5)
                                 : fmt::format("%{}", count + 2);
  return fmt::format(
      R"(namespace tiletune {{
inline void start_wgmma({sum} (&acc)[{count}], {a_parameter}, u64 b, int accumulate) {{
  asm volatile("{{ .reg .pred p; setp.ne.b32 p, %{flag}, 0; wgmma.mma_async.sync.aligned.m64n{n}k{k}.{types}"
               " {{{registers}}}, {a}, %{count}, p{options}; }}"
               : {operands}
               : "l"(b), "r"(accumulate), {a_operands});
}}
}}
)",
      fmt::arg("sum", is_whole ? "int" : "float"), fmt::arg("count", count), fmt::arg("flag", count + 1),
      fmt::arg("n", columns), fmt::arg("k", 32 / size_of(b.type)),
      fmt::arg("types", fmt::format("{}.{}.{}", is_whole ? "s32" : "f32", name_of(a.type), name_of(b.type))),
      fmt::arg("registers", registers), fmt::arg("operands", operands), fmt::arg("options", options),
      fmt::arg("a", a_text), fmt::arg("a_parameter", a_in_registers ? "const u32 (&a)[4]" : "u64 a"),
      fmt::arg("a_operands", a_in_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))"));
}

}  // namespace tiletune
