// What becomes of a product's sums, as straight-line code.
#pragma once

#include <string>
#include <vector>

#include "expression/graph.hpp"
#include "problems/signature.hpp"
#include "support/types.hpp"
#include "tiletune/gemm.hpp"

namespace tiletune::gemm {

constexpr std::size_t max_epilogue_bytes = 16 << 10;
constexpr int max_epilogue_arrays = 12;  ///< D among them.
constexpr int max_epilogue_scales = 2;   ///< Beyond those.
constexpr int max_epilogue_params = 16;
constexpr int max_epilogue_operations = 512;  ///< A kernel repeats them for each of a thread's accumulators.

/// An array's subscript: [m], [n], [e,n] or [m,n]; or none, for a tensor's scale.
enum class Subscript { m, n, e_n, m_n, none };

/// Of what has B's width in a gated product.
enum class Part { whole, gate, up };

struct EpilogueArray {
  std::string name;
  Subscript subscript = Subscript::m_n;
  Type type = Type::f32;
  bool is_output = false;
  bool has_parts = false;   ///< It has B's width, and is read as `.gate` and `.up`.
  int unread_if_zero = -1;  ///< A param whose zero makes it zero.
  bool is_scale = false;    ///< Of A or B. Each batch or expert has its own.
};

/// In `code`, a `read` or a `write` has the array's position as its `index`, and a Part as its `member`.
struct Epilogue {
  /// The `index` of a `read` of the product's sums.
  static constexpr int sums = -1;
  /// The `member` of an exp, a division, an erf or a tanh inside an activation. Faster forms may do for those, of which
  /// the last two err by up to `approximation_error`, however small they are.
  static constexpr int approximate = 1;
  static constexpr double approximation_error = 0x1p-21;

  Type type = Type::f32;  ///< Of the arithmetic.
  std::vector<expression::Node> code{};
  std::vector<EpilogueArray> arrays{};  ///< D, the others in the order of the text, and then the scales.
  std::vector<Scalar> params{};
  std::string canonical{};

  [[nodiscard]] int outputs() const { return std::ranges::count(arrays, true, &EpilogueArray::is_output); }

  /// Whether an operation takes its faster form. That errs far less than rounding to a 16-bit output does.
  [[nodiscard]] bool approximates(const expression::Node& node) const {
    const auto is_wide = [](const EpilogueArray& array) { return array.is_output && size_of(array.type) > 2; };
    return node.member == approximate && type == Type::f32 && std::ranges::none_of(arrays, is_wide);
  }
};

/// What one of a Gemm's tables has under this name.
template <class T>
std::optional<T> value_named(std::string_view name, const std::vector<std::pair<std::string, T>>& table) {
  const auto found = std::ranges::find(table, name, &std::pair<std::string, T>::first);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

/// Of a GEMM whose `out_type` and `gated` are settled: its own text, or what `add_c`, `bias` and `activation` stand
/// for. Throws bad_input.
Epilogue epilogue_of(const Gemm& gemm);

/// Lines that say what each name was taken for.
std::string describe(const Epilogue& epilogue);

}  // namespace tiletune::gemm
