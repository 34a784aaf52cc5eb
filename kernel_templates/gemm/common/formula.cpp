#include "kernel_templates/gemm/common/formula.hpp"

#include <fmt/format.h>

#include "support/names.hpp"

namespace tiletune::gemm {
namespace {

using expression::Node;
using expression::Op;

std::string initializer(const ArrayAccess& access) {
  constexpr std::array forms{"single", "per_row", "per_column", "row_major", "column_major"};
  return fmt::format(
      "      {{.array = {}, .type = Type::{}, .form = ArrayForm::{}, .vector = {}, .part = {},\n"
      "       .unread_if_zero = {}, .per_batch = {}}},\n",
      access.array, label(access.type), forms.at(static_cast<int>(access.form)), access.vector, access.part,
      access.unread_if_zero, access.per_batch);
}

std::string arithmetic_text(const Epilogue& epilogue, const Node& node) {
  if (epilogue.approximates(node))
    return fmt::format("approximate::{}(v{})", operation(node.op).name, fmt::join(node.inputs(), ", v"));
  const auto operand = [&](int which) { return fmt::format("v{}", node.operands[which]); };
  return cuda_expression(node.op, epilogue.type, operand(0), operand(1), operand(2));
}

}  // namespace

int whole_vector(const Matrix& matrix, int element_bytes) {
  return matrix.length_ranged ? 1 : power_of_two_in(matrix.length, matrix.alignment_bytes / element_bytes);
}

ArrayAccess access_of(const Product& product, int array, Part part) {
  const EpilogueArray& named = product.epilogue->arrays[array];
  const Matrix& matrix = product.arrays[array];
  const ArrayForm form = named.subscript == Subscript::none ? ArrayForm::single
                         : named.subscript == Subscript::m_n
                             ? (matrix.runs_down ? ArrayForm::column_major : ArrayForm::row_major)
                             : (matrix.runs_down ? ArrayForm::per_row : ArrayForm::per_column);
  const std::int64_t first_up = named.has_parts && product.gated == Gated::halves ? product.n / 2 : 0;
  return {.array = array,
          .type = named.type,
          .form = form,
          .vector = matrix.runs_down ? 1 : power_of_two_in(first_up, whole_vector(matrix, size_of(named.type))),
          .part = static_cast<int>(part) - 1,
          .unread_if_zero = named.unread_if_zero,
          .per_batch = named.subscript != Subscript::m_n && matrix.batch_stride != 0};
}

std::string formula_source(const Product& product) {
  const Epilogue& epilogue = *product.epilogue;
  std::string writes = initializer(access_of(product, 0)), reads, body;
  int write_count = 1, read_count = 0;
  const auto text_of = [&](const Node& node) -> std::string {
    if (is_arithmetic(node.op)) return arithmetic_text(epilogue, node);
    if (node.op == Op::constant) return expression::exact_literal(node.value, epilogue.type);
    if (node.op == Op::param) return fmt::format("Real(params[{}])", node.index);
    const auto part = static_cast<Part>(node.member);
    if (node.index == Epilogue::sums) return part == Part::up ? "up" : "sum";
    if (node.op == Op::read) {
      reads += initializer(access_of(product, node.index, part));
      return fmt::format("in[{}]", read_count++);
    }
    if (node.index != 0) writes += initializer(access_of(product, node.index));
    return fmt::format("as_stored<Type::{}>(out[{}] = v{})", label(epilogue.arrays[node.index].type),
                       node.index == 0 ? 0 : write_count++, node.operands[0]);
  };
  for (std::size_t at = 0; at < epilogue.code.size(); ++at)
    body += fmt::format("    [[maybe_unused]] const Real v{} = {};\n", at, text_of(epilogue.code[at]));

  return fmt::format(R"(#include "kernel_templates/gemm/common/approximate.cuh"
#include "kernel_templates/gemm/common/arrays.cuh"
namespace tiletune::gemm {{
struct Formula {{
  using Real = {};
  static constexpr int writes = {}, reads = {};
  static constexpr ArrayAccess accesses[] = {{
{}{}  }};
  static __forceinline__ void apply([[maybe_unused]] const Param* params, [[maybe_unused]] Real sum,
                                    [[maybe_unused]] Real up, [[maybe_unused]] const Real* in, Real* out) {{
{}  }}
}};
}}
)",
                     facts_of(epilogue.type).cuda_name, write_count, read_count, writes, reads, body);
}

}  // namespace tiletune::gemm
