#include "problems/gemm/product.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <tuple>
#include <utility>

#include "problems/gemm/check.hpp"
#include "problems/gemm/routing.hpp"
#include "support/error.hpp"
#include "support/integers.hpp"
#include "support/names.hpp"

namespace tiletune::gemm {
namespace {

int pointer_alignment(const Gemm& gemm, Type type) {
  return std::clamp(gemm.alignment, size_of(type), widest_access_bytes);
}

Matrix place(const Gemm& gemm, const Signature& signature, const MatrixSpec& spec) {
  const bool is_input = spec.name == "a" || spec.name == "b";
  Matrix matrix{.operand = signature.operand_named(spec.name),
                .lines = spec.lines().max,
                .length = spec.length().max,
                .ld = *spec.ld,
                .batch_stride = *spec.batch_stride,
                .copies = spec.batch_stride == 0 ? std::min<std::int64_t>(1, spec.count) : spec.count,
                .lines_ranged = spec.lines().is_range(),
                .length_ranged = spec.length().is_range(),
                .k_major = is_input && spec.row_major == (spec.name == "a")};
  if (is_input && !matrix.k_major && spec.length() == Extent(1) && matrix.ld == 1) {
    // A packed vector is one line along k, whichever way it was described.
    std::swap(matrix.lines, matrix.length);
    matrix.ld = matrix.length;
    matrix.k_major = true;
  }
  matrix.type = spec.name == "b" ? type_of_b(gemm) : spec.type;
  matrix.is_packed = spec.name == "b" && is_weight_only(gemm);
  if (const auto scales = is_input ? scales_of(gemm, spec.name[0]) : std::nullopt; scales && scales->in_main_loop()) {
    matrix.scales = scales;
    matrix.scales_operand = signature.operand_named(scales->operand.name);
    matrix.zeros_operand = scales->has_zeros ? signature.operand_named("zero_b") : -1;
  }
  const std::int64_t steps = (matrix.lines > 1 ? matrix.ld : 0) | matrix.batch_stride;
  matrix.alignment_bytes = power_of_two_in(steps * size_of(spec.type), pointer_alignment(gemm, spec.type));
  return matrix;
}

Product product_of(const Checked& whole, const Signature& signature) {
  const Gemm& gemm = whole.gemm;
  Product product{.type = gemm.type,
                  .out_type = *gemm.out_type,
                  .math = gemm.math,
                  .gated = gemm.gated,
                  .transposed = !whole.arrays.front().row_major && gemm.gated == Gated::none && gemm.experts == 0 &&
                                !is_weight_only(gemm),
                  .m = gemm.m.max,
                  .n = gemm.n.max,
                  .k = gemm.k,
                  .batch = gemm.batch,
                  .m_ranged = gemm.m.is_range(),
                  .n_ranged = gemm.n.is_range(),
                  .a = place(gemm, signature, whole.a),
                  .b = place(gemm, signature, whole.b),
                  .epilogue = whole.epilogue,
                  .group_ends = typical_offsets(gemm.m.max, gemm.experts),
                  .offsets_operand = signature.operand_named("offsets")};
  for (const MatrixSpec& array : whole.arrays) {
    product.arrays.push_back(place(gemm, signature, array));
    Matrix& matrix = product.arrays.back();
    matrix.runs_down = array.row_major == product.transposed;
    const int promised_bytes = signature.operands[matrix.operand].alignment_bytes;
    matrix.alignment_bytes = std::min(matrix.alignment_bytes, promised_bytes);
  }
  if (product.transposed) {
    std::swap(product.m, product.n);
    std::swap(product.m_ranged, product.n_ranged);
    std::swap(product.a, product.b);
  }
  return product;
}

/// Its axes are the batch, the rows and the columns, or as many of those as its subscript names.
Operand operand_of(const Gemm& gemm, const MatrixSpec& matrix, Subscript subscript = Subscript::m_n) {
  const OperandAxis batch{matrix.count, *matrix.batch_stride};
  const OperandAxis rows{matrix.rows.max, matrix.row_major ? *matrix.ld : 1, matrix.rows.is_range()};
  const OperandAxis columns{matrix.columns.max, matrix.row_major ? 1 : *matrix.ld, matrix.columns.is_range()};
  Operand operand{.name = matrix.name,
                  .type = matrix.type,
                  .axes = subscript == Subscript::m     ? std::vector{rows}
                          : subscript == Subscript::n   ? std::vector{columns}
                          : subscript == Subscript::e_n ? std::vector{batch, columns}
                                                        : std::vector{batch, rows, columns},
                  .alignment_bytes = pointer_alignment(gemm, matrix.type)};
  // Bytes are mostly masks, which are 0 as often as not.
  if (matrix.type == Type::u8) std::tie(operand.data_min, operand.data_max) = std::pair(0, 2);
  if (matrix.name == "b" && matrix.type == Type::u8) operand.data_max = 256;
  if (matrix.type == Type::i8) std::tie(operand.data_min, operand.data_max) = std::pair(-128, 128);
  if (const auto range = value_named(matrix.name, gemm.inputs)) std::tie(operand.data_min, operand.data_max) = *range;
  return operand;
}

void add_scales(const Checked& whole, std::vector<Operand>& operands) {
  for (const char input : {'a', 'b'}) {
    const std::optional<Scales> scales = scales_of(whole.gemm, input);
    if (!scales) continue;
    operands.push_back(scales->operand);
    if (!scales->has_zeros) continue;
    operands.push_back({.name = "zero_b",
                        .type = Type::u8,
                        .axes = scales->operand.axes,
                        .alignment_bytes = 1,
                        .data_min = 0,
                        .data_max = 2 * magnitude_of(*whole.gemm.b_type)});
  }
  if (const int index = position_of("tensor_scale_b", whole.arrays); index >= 0) {
    Operand& operand = operands.emplace_back(operand_of(whole.gemm, whole.arrays[index]));
    operand.alignment_bytes = size_of(operand.type);
    operand.data_min = 0.5;
  }
}

/// In BLAS's order, A, B, C and D, and then the others.
Signature signature_of(const Checked& whole) {
  const Gemm& gemm = whole.gemm;
  Signature signature{.operands = {operand_of(gemm, whole.a), operand_of(gemm, whole.b)},
                      .scalars = whole.epilogue->params};
  const int d_position = position_of("c", whole.arrays) >= 0 ? 3 : 2;
  for (std::size_t index = 0; index < whole.arrays.size(); ++index) {
    const EpilogueArray& array = whole.epilogue->arrays[index];
    if (array.is_scale) continue;
    Operand operand = operand_of(gemm, whole.arrays[index], array.subscript);
    operand.access = array.is_output ? Access::write : Access::read;
    operand.unread_if_zero = array.unread_if_zero;
    // The thread that writes an element has read all that belongs to it.
    if (!array.is_output && array.subscript == Subscript::m_n && !array.has_parts) operand.may_equal = d_position;
    signature.operands.insert(array.name == "c" ? signature.operands.begin() + 2 : signature.operands.end(),
                              std::move(operand));
  }
  add_scales(whole, signature.operands);
  if (gemm.experts > 0)
    signature.operands.push_back({"offsets", Type::i32, Access::read, {{gemm.experts, 1}}, size_of(Type::i32)});
  if (gemm.m.is_range() || gemm.n.is_range()) signature.range = gemm.m.is_range() ? gemm.m : gemm.n;
  return signature;
}

std::string extent_text(Extent extent) {
  return extent.is_range() ? fmt::format("{}..{}", extent.min, extent.max) : std::to_string(extent.max);
}

double bytes_of(const Matrix& matrix, Type type) {
  return static_cast<double>(matrix.copies) * static_cast<double>(matrix.lines * matrix.length) * size_of(type);
}

/// Vectors are too small to count.
double least_bytes(const Product& p) {
  double bytes = bytes_of(p.a, p.type) + bytes_of(p.b, p.b.is_packed ? Type::u8 : p.type) * p.share_of_b();
  for (std::size_t index = 0; index < p.arrays.size(); ++index) {
    const EpilogueArray& array = p.epilogue->arrays[index];
    if (array.subscript == Subscript::m_n) bytes += bytes_of(p.arrays[index], array.type);
  }
  return bytes;
}

/// The parts of a key that say how the epilogue's arrays differ from D: in type, and in where they lie.
std::pair<std::string, std::string> fields_texts(const Checked& whole) {
  std::string types, places;
  const MatrixSpec& d = whole.arrays.front();
  for (const auto& [name, options] : whole.gemm.fields) {
    const MatrixSpec& array = whole.arrays[position_of(name, whole.arrays)];
    if (array.type != d.type) types += fmt::format(" {}.type={}", name, label(array.type));
    if ((options.ld || options.stride) &&
        (array.ld != d.ld || array.batch_stride != d.batch_stride || array.columns != d.columns))
      places += fmt::format(" {0}.ld={1} {0}.stride={2}", name, *array.ld, *array.batch_stride);
  }
  return {types, places};
}

std::string advice_for(const Product& p) {
  const auto is_repacked = [](const Matrix& input) {
    return !input.k_major || input.alignment_bytes < widest_access_bytes;
  };
  if (size_of(p.type) > 1 || !(is_repacked(p.a) || is_repacked(p.b))) return "";
  return "an 8-bit input is repacked in every call; store A by rows and B by columns, as in layout rcr, each aligned "
         "to 16 bytes";
}

Problem problem_of(const Checked& whole) {
  const Gemm& gemm = whole.gemm;
  Signature signature = signature_of(whole);
  const auto product = std::make_shared<const Product>(product_of(whole, signature));
  const Product& p = *product;
  const bool is_aligned =
      std::min({p.a.alignment_bytes, p.b.alignment_bytes, p.d().alignment_bytes}) == widest_access_bytes;
  const double flops = 2.0 * p.m * p.n * p.k * p.batch;
  const bool is_ranged = gemm.m.is_range() || gemm.n.is_range();

  const Spec stated = shortest(whole);
  const auto [types, places] = fields_texts(whole);
  const std::string form = fmt::format("{} {}", label(gemm.type), label(gemm.layout));
  const std::string shape = fmt::format("{}x{}x{}", extent_text(gemm.m), extent_text(gemm.n), gemm.k);
  const std::string meaning =
      settings_text(stated, KeyRole::meaning, {"type", "layout", "epilogue", "fields", "params"}) + types;
  const std::string sizes = settings_text(stated, KeyRole::size, {"m", "n", "k"});
  const std::string placement = settings_text(stated, KeyRole::placement) + places;
  const std::string epilogue = gemm.epilogue ? " epilogue: " + whole.epilogue->canonical : "";
  return {.spec = gemm,
          .key = "gemm " + shape + " " + form + meaning + sizes + placement + epilogue,
          .neighbourhood = "gemm " + form + meaning + (p.is_grouped() ? " grouped" : "") +
                           (is_aligned ? "" : " unaligned") + epilogue,
          .sizes = {gemm.m.max, gemm.n.max, gemm.k, whole.b.count},
          .summary = form + " " + shape + sizes + meaning + (gemm.epilogue ? " epilogue" : ""),
          .description = gemm.epilogue ? describe(*whole.epilogue) : "",
          .advice = advice_for(p),
          .signature = std::move(signature),
          .flops = flops,
          .least_bytes = least_bytes(p),
          .work = flops * 1e-12,
          .parsed_bytes = gemm.epilogue.value_or("").size(),
          .details = product,
          .bucket_glob = is_ranged ? "" : fmt::format("gemm *x{} {}*", gemm.k, form)};
}

/// Buckets end at powers of two, from 8 up. None holds a single size, so each is still a range, and its own one bucket.
std::vector<Extent> buckets_of(Extent range) {
  std::vector<Extent> buckets;
  for (std::int64_t first = range.min; first <= range.max; first = buckets.back().max + 1) {
    const auto top = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(8, first + 1)));
    buckets.emplace_back(first, top + 1 >= range.max ? range.max : top);
  }
  return buckets;
}

/// A range gets nearly twice the budget of one problem. The first bucket waits for most of the compiles, and the last
/// ones take longest to measure.
void share_budget(std::span<Problem> buckets) {
  constexpr double budgets = 1.9, first_extra = 1.5, top_extra = 2;
  const auto weight = [&](const Problem& bucket) {
    return 1 + (&bucket == &buckets.front() ? first_extra : 0) +
           top_extra * bucket.signature.range->max / buckets.back().signature.range->max;
  };
  double total = 0;
  for (const Problem& bucket : buckets) total += weight(bucket);
  for (Problem& bucket : buckets) bucket.budget_share = std::min(1.0, budgets * weight(bucket) / total);
}

std::optional<Problem> problem_if_valid(const Gemm& gemm) {
  try {
    return problem_of(checked(gemm));
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The inverse of `extent_text`. It takes that, and the character after it, from the front of `text`.
Extent take_extent(std::string_view& text) {
  const auto take = [&] {
    std::int64_t size = 0;
    text.remove_prefix(std::from_chars(text.data(), text.data() + text.size(), size).ptr - text.data());
    text.remove_prefix(std::min<std::size_t>(1, text.size()));
    return size;
  };
  const std::int64_t least = take();
  if (!text.starts_with('.')) return least;
  text.remove_prefix(1);
  return {least, take()};
}

}  // namespace

std::int64_t Product::tile_rows(std::int64_t tile_m) const {
  if (!is_grouped()) return ceil_div(m, tile_m);
  std::int64_t rows = 0, begin = 0;
  for (const std::int32_t end : group_ends) rows += ceil_div(end - std::exchange(begin, end), tile_m);
  return rows;
}

std::optional<Problem> resized(const Problem& problem, Extent sizes) {
  Gemm gemm = *problem.spec.as<Gemm>();
  const bool is_m = gemm.m.is_range() || (!gemm.n.is_range() && !problem.as<Product>()->transposed);
  if (!problem.signature.range) gemm = shortest(checked(gemm));  // What was packed stays so.
  Extent& varying = is_m ? gemm.m : gemm.n;
  varying = sizes;
  return problem_if_valid(gemm);
}

std::optional<SizeInBucket> place_in_bucket(const Problem& problem, std::string_view bucket_key) {
  std::string_view shape = bucket_key.substr(bucket_key.find(' ') + 1);
  const Extent m = take_extent(shape), n = take_extent(shape);
  Gemm gemm = *problem.spec.as<Gemm>();
  Extent& varying = m.is_range() ? gemm.m : gemm.n;
  const Extent range = m.is_range() ? m : n;
  const std::int64_t size = varying.max;
  if (!range.is_range() || size < range.min || size > range.max) return std::nullopt;
  varying = range;
  if (gemm.m != m || gemm.n != n) return std::nullopt;
  // With every stride spelt out, equal keys mean that the operands lie alike.
  std::optional<Problem> bucket = problem_if_valid(gemm);
  if (!bucket || bucket->key != bucket_key) return std::nullopt;
  return SizeInBucket{std::move(*bucket), size};
}

std::vector<Problem> problems_of(const Gemm& gemm) {
  Checked all = checked(gemm);
  if (!gemm.m.is_range() && !gemm.n.is_range()) return {problem_of(all)};
  Gemm& whole = all.gemm;
  Extent& extent = whole.m.is_range() ? whole.m : whole.n;
  std::vector<Problem> problems;
  for (const Extent bucket : buckets_of(extent)) {
    extent = bucket;
    problems.push_back(problem_of(checked(whole)));
  }
  if (problems.size() > 1) share_budget(problems);
  return problems;
}

}  // namespace tiletune::gemm
