#include "tuner/measure/gemm/reference.hpp"

#include <fmt/format.h>

#include <cmath>

#include "problems/gemm/scales.hpp"
#include "support/names.hpp"
#include "tuner/measure/gpu/module.hpp"

namespace tiletune::measure {

std::string multiply_text(Type type) {
  constexpr auto entry = R"(namespace tiletune::measure {{
extern "C" __global__ __launch_bounds__(threads, 2) void reference_multiply(const __grid_constant__ MultiplyArguments args) {{ multiply<{0}, Type::{1}>(args); }}
}})";
  return kernel_text("gemm/reference.cuh") + fmt::format(entry, facts_of(facts_of(type).sum).cuda_name, label(type));
}

std::string verify_text(const gemm::Epilogue& epilogue) {
  using expression::Op;
  std::string body;
  const auto text_of = [&](const expression::Node& node) {
    if (node.op == Op::constant)
      return fmt::format("I::exactly({})", expression::exact_literal(node.value, epilogue.type));
    if (node.op == Op::param) return fmt::format("element.param({})", node.index);
    if (node.op == Op::read && node.index == gemm::Epilogue::sums) return fmt::format("element.sum({})", node.member);
    if (!is_arithmetic(node.op)) return fmt::format("element.array({}, {})", node.index, node.member);
    std::string text = fmt::format("I::{}(v{})", operation(node.op).name, fmt::join(node.inputs(), ", v"));
    if ((node.op != Op::erf && node.op != Op::tanh) || !epilogue.approximates(node)) return text;
    return fmt::format("I::padded({}, {})", text, gemm::Epilogue::approximation_error);
  };
  for (std::size_t at = 0; at < epilogue.code.size(); ++at) {
    const expression::Node& node = epilogue.code[at];
    if (node.op == Op::write) {
      body += fmt::format("    if (output == {}) return I::stored<Type::{}>(v{});\n", node.index,
                          label(epilogue.arrays[node.index].type), node.operands[0]);
    }
    body += fmt::format("    [[maybe_unused]] const auto v{} = {};\n", at, text_of(node));
  }
  return kernel_text("gemm/verify.cuh") + fmt::format(R"(namespace tiletune::measure {{
extern "C" __global__ void reference_verify(const __grid_constant__ VerifyArguments args) {{
  using I = Intervals<{0}>;
  verify<{0}>(args, [](const Element<{0}>& element, int output) {{
{1}    return Interval<{0}>{{}};
  }});
}}
}})",
                                                      facts_of(epilogue.type).cuda_name, body);
}

double product_error(const Gemm& gemm, bool in_eighths) {
  if (in_eighths && !gemm::is_quantised(gemm)) return 0;
  const auto k = static_cast<double>(gemm.k);
  const Type sum = real_for(gemm.type);
  // Scales bring test data back to about 1, but those that the epilogue applies come after the sum.
  const auto magnitude = [&](char input, Type type) {
    const std::optional<gemm::Scales> scales = gemm::scales_of(gemm, input);
    return scales && scales->in_main_loop() ? (scales->has_zeros ? 2 : 1) : gemm::magnitude_of(type);
  };
  const double typical_sum = std::sqrt(k) / 3 * magnitude('a', gemm.type) * magnitude('b', gemm::type_of_b(gemm));

  // Rounded additions stray like a random walk. Tensor cores cut towards zero, so their errors add up; `split` moves
  // its sums out of them every few hundred terms. The factors leave room for the worst of 10^9 elements.
  double roundings = 16 + 16 * std::sqrt(k);
  if (size_of(gemm.type) == 2 || gemm.math == Math::tf32) roundings += k;
  // The tensor core cuts each product of fp8, and the sum, to 13 bits. A stage's sum of eighths has no more.
  if (gemm.math == Math::fast) roundings += 0x1p11 * (100 + 8 * std::sqrt(k) + k / 32);
  if (gemm::is_fp8(gemm.type) && gemm.math != Math::fast && !in_eighths) roundings += 0x1p11 * 100;
  if (gemm.math == Math::split) roundings += 2 * std::min(k, 512.0);
  const double cut_inputs = gemm.math == Math::tf32 ? 8 * 0x1p-10 : 0;
  return typical_sum * (roundings * facts_of(sum).roundoff + cut_inputs);
}

}  // namespace tiletune::measure
