#include "problems/gemm/check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "problems/value.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/packed_weights.hpp"

namespace tiletune::gemm {
namespace {

void check_dimension(const char* name, Extent extent) {
  if (extent.min > extent.max) {
    throw bad_input(
        fmt::format("the range of {} runs from {} down to {}; swap min and max", name, extent.min, extent.max));
  }
  if (extent.min < 0 || extent.max > max_dimension) {
    throw bad_input(fmt::format("{} is {}; give a size from 0 to {}", name, extent.min < 0 ? extent.min : extent.max,
                                max_dimension));
  }
}

void check_types(const Gemm& gemm) {
  const bool has_8_bits = gemm.type == Type::i8 || is_fp8(gemm.type);
  if (!has_8_bits && (facts_of(gemm.type).is_whole() || facts_of(gemm.type).is_quantised())) {
    throw bad_input(
        fmt::format("type {} is not for a GEMM; use f16, bf16, f32 or f64, or e4m3, e5m2 or i8", label(gemm.type)));
  }
  const Type out = *gemm.out_type;
  if (has_8_bits && out != Type::f16 && out != Type::bf16 && out != Type::f32)
    throw bad_input(fmt::format("type {} needs an out_type of f16, bf16 or f32; give one of those", label(gemm.type)));
  if (!has_8_bits && out != gemm.type && out != facts_of(gemm.type).sum) {
    throw bad_input(fmt::format("out_type {} does not go with type {}; use the same type, or f32 for 16-bit inputs",
                                label(out), label(gemm.type)));
  }
  if (gemm.math == Math::fast ? !is_fp8(gemm.type) : gemm.math != Math::exact && gemm.type != Type::f32) {
    throw bad_input(fmt::format("math '{}' applies only to {}, not {}; remove it", label(gemm.math),
                                gemm.math == Math::fast ? "fp8" : "f32", label(gemm.type)));
  }
  if (gemm.alignment < size_of(gemm.type) || !std::has_single_bit(static_cast<unsigned>(gemm.alignment))) {
    throw bad_input(fmt::format("alignment is {}; give a power of two of at least {} bytes, the size of one {}",
                                gemm.alignment, size_of(gemm.type), label(gemm.type)));
  }
}

bool is_gated(Activation activation) { return activation == Activation::swiglu || activation == Activation::geglu; }

void check_gating(const Gemm& gemm) {
  if (gemm.epilogue && (gemm.add_c || gemm.bias || gemm.activation != Activation::none))
    throw bad_input(
        "add_c (or beta), bias and activation stand for an epilogue; remove them, and write their terms in yours");
  if (gemm.gated == Gated::none) return;
  if (!gemm.epilogue && !is_gated(gemm.activation))
    throw bad_input(
        "gated is given, but nothing combines gate and up; add an epilogue, or the activation swiglu or geglu");
  if (gemm.n.is_range()) throw bad_input("n is a range, and a gated product's must be even; make it a size");
  if (gemm.n.max % 2 != 0)
    throw bad_input(
        fmt::format("n is {}, but a gated product has as many columns of up as of gate; make it even", gemm.n.max));
}

void check_experts(const Gemm& gemm) {
  if (gemm.experts < 0 || gemm.experts > max_experts)
    throw bad_input(fmt::format("experts is {}; give from 1 to {}", gemm.experts, max_experts));
  if (gemm.experts > 0 && gemm.batch != 1)
    throw bad_input("experts and batch are both given; put all rows in one A, sorted by expert");
}

/// The keys that say where a matrix lies.
std::string ld_key(const MatrixSpec& matrix) {
  return matrix.name.size() == 1 && matrix.name >= "a" && matrix.name <= "d" ? "ld" + matrix.name
                                                                             : "fields." + matrix.name + ".ld";
}

std::string stride_key(const MatrixSpec& matrix) {
  return ld_key(matrix).starts_with("ld") ? "stride_" + matrix.name : "fields." + matrix.name + ".stride";
}

void complete_ld(MatrixSpec& matrix) {
  const Extent length = matrix.length();
  if (!matrix.ld && length.is_range()) {
    throw bad_input(
        fmt::format("{0} would depend on the range; give {0}, or use a layout in which it does not", ld_key(matrix)));
  }
  if (!matrix.ld) matrix.ld = std::max<std::int64_t>(1, length.max);
  if (*matrix.ld < length.max) {
    throw bad_input(fmt::format("{} is {}, but a {} of that matrix has {} elements; give at least that", ld_key(matrix),
                                *matrix.ld, matrix.row_major ? "row" : "column", length.max));
  }
}

void complete_batch_stride(MatrixSpec& matrix) {
  auto& stride = matrix.batch_stride;
  if (stride && *stride < 0) throw bad_input(fmt::format("{} is {}; give 0 or more", stride_key(matrix), *stride));
  if (matrix.count <= 1) stride = 0;
  if (!stride && matrix.lines().is_range())
    throw bad_input(fmt::format("{0} would depend on the range; give {0}", stride_key(matrix)));
  // In floating point, which cannot overflow.
  const auto ld = static_cast<double>(*matrix.ld), lines = static_cast<double>(matrix.lines().max);
  const double between = stride ? static_cast<double>(*stride) : ld * lines;
  const double span = between * std::max<double>(1, matrix.count - 1) + ld * std::max(1.0, lines);
  if (span * size_of(matrix.type) >= max_span_bytes) {
    const bool is_letter = ld_key(matrix).starts_with("ld");
    throw bad_input(fmt::format("matrix {} would span {:.3g} bytes, and the limit is 2^40; check its sizes and strides",
                                is_letter ? std::string(1, matrix.name[0] - 'a' + 'A') : matrix.name,
                                span * size_of(matrix.type)));
  }
  if (!stride) stride = *matrix.ld * matrix.lines().max;
}

MatrixSpec placed(MatrixSpec matrix) {
  complete_ld(matrix);
  complete_batch_stride(matrix);
  return matrix;
}

/// An output's batches lie one after another, or side by side within its lines.
void check_output_batches(const MatrixSpec& out) {
  const std::int64_t lines = out.lines().max, length = out.length().max, ld = *out.ld, stride = *out.batch_stride;
  if (out.count <= 1 || lines == 0 || length == 0) return;
  const bool one_after_another = stride >= (lines - 1) * ld + length;
  const bool side_by_side = stride >= length && ld >= (out.count - 1) * stride + length;
  if (!one_after_another && !side_by_side) {
    throw bad_input(fmt::format("{} is {}, so the batches of {} overlap; give at least {}", stride_key(out), stride,
                                out.name == "d" ? "D" : out.name, (lines - 1) * ld + length));
  }
}

MatrixSpec spec_of_b(const Gemm& gemm) {
  const Type type = type_of_b(gemm);
  const std::int64_t count = gemm.experts > 0 ? gemm.experts : gemm.batch;
  if (!is_weight_only(gemm))
    return {"b", gemm.k, gemm.n, label(gemm.layout)[1] == 'r', type, count, gemm.ldb, gemm.stride_b};
  const std::int64_t strip_bytes = ceil_div(gemm.k, packed::chunk_depth) * packed::chunk_bytes(facts_of(type).bits);
  return {"b",  strip_bytes, ceil_div(gemm.n.max, packed::strip_columns), false, size_of(type) == 1 ? type : Type::u8,
          count};
}

/// Of the scales that the epilogue applies, which are one row or one column of each batch.
MatrixSpec spec_of_scales(const Gemm& gemm, const EpilogueArray& array) {
  if (array.name == "tensor_scale_b") return placed({array.name, 1, 1, true, array.type, spec_of_b(gemm).count});
  const Scales scales = *scales_of(gemm, array.name.back());
  const std::vector<OperandAxis>& axes = scales.operand.axes;
  if (axes[scales.across_axis].extent > 1 && scales.across_stride() != 1)
    throw bad_input(fmt::format("{0}_strides spaces out a vector of scales; make {0} contiguous", array.name));
  const bool is_down = array.subscript == Subscript::m;
  const Extent length = array.subscript == Subscript::none ? 1 : is_down ? gemm.m : gemm.n;
  return placed({array.name, is_down ? length : 1, is_down ? 1 : length, !is_down, array.type, axes[0].extent,
                 length.max, axes[0].stride});
}

/// A matrix that is not described lies as D does, so that the two may be one.
MatrixSpec array_beside(const MatrixSpec& d, const Gemm& gemm, const EpilogueArray& array) {
  OperandOptions options = value_named(array.name, gemm.fields).value_or(OperandOptions{});
  const Extent width = array.has_parts ? gemm.n : d.columns;
  if (array.subscript != Subscript::m_n) {
    const bool is_down = array.subscript == Subscript::m, has_rows = array.subscript == Subscript::e_n;
    if (options.ld || (options.stride && !has_rows)) {
      throw bad_input(fmt::format("'{}' is no matrix, so it has no ld{}; remove that from its fields", array.name,
                                  has_rows ? ", and its stride is from one expert to the next" : " or stride"));
    }
    if (has_rows && !options.stride && width.is_range())
      throw bad_input(fmt::format("fields.{0}.stride would depend on the range; give fields.{0}.stride", array.name));
    return placed({array.name, is_down ? gemm.m : 1, is_down ? 1 : width, !is_down, array.type,
                   has_rows ? gemm.experts : 1, is_down ? gemm.m.max : width.max, options.stride});
  }
  if (array.name == "c") {
    if (options.ld || options.stride) throw bad_input("fields.c has an ld or a stride; give those as ldc and stride_c");
    options.ld = gemm.ldc;
    options.stride = gemm.stride_c;
  }
  const int widening = array.has_parts ? 2 : 1;
  if (!options.ld && !options.stride) options.stride = *d.batch_stride * widening;
  return placed({array.name, d.rows, width, d.row_major, array.type, d.count,
                 options.ld.value_or(*d.ld * (d.row_major ? widening : 1)), options.stride});
}

template <class Named>
void require_known(std::string_view key, const std::string& name, std::span<const Named> known, const char* noun) {
  std::vector<std::string> names(known.size());
  std::ranges::transform(known, names.begin(), &Named::name);
  if (std::ranges::count(names, name) > 0) return;
  throw bad_input(fmt::format("'{}' names '{}', which is no {}; {}", key, excerpt(name), noun,
                              names.empty() ? "remove it" : suggestion(name, names)));
}

void sort_by_name(std::string_view key, auto& table) {
  const auto name_of = [](const auto& member) -> const std::string& { return member.first; };
  std::ranges::sort(table, {}, name_of);
  const auto twice = std::ranges::adjacent_find(table, {}, name_of);
  if (twice != table.end()) throw bad_input(fmt::format("'{}' names '{}' twice; keep one", key, excerpt(twice->first)));
}

void check_tables(const Gemm& gemm, const Epilogue& epilogue) {
  const auto own = std::ranges::count(epilogue.arrays, false, &EpilogueArray::is_scale);
  const auto others = std::span(epilogue.arrays).first(own).subspan(1);
  if ((gemm.ldc || gemm.stride_c) && std::ranges::none_of(others, [](const EpilogueArray& array) {
        return array.name == "c" && array.subscript == Subscript::m_n;
      })) {
    throw bad_input("ldc or stride_c is given, but there is no C; set add_c, or remove them");
  }
  for (const auto& [name, options] : gemm.fields) {
    if (name == "d") throw bad_input("'fields' names 'd'; describe D by out_type, ldd and stride_d");
    require_known("fields", name, others, "array of the epilogue");
    const TypeFacts facts = facts_of(options.type.value_or(Type::u8));
    if (facts.is_quantised() || (facts.is_whole() && options.type.value_or(Type::u8) != Type::u8)) {
      throw bad_input(
          fmt::format("'{}' cannot be stored as {}; use u8, f16, bf16, f32 or f64", name, label(*options.type)));
    }
  }
  for (const auto& [name, value] : gemm.params) {
    require_known("params", name, std::span(epilogue.params), "param of the epilogue");
    // A call's own member for it starts as 1, and so could not say 1.
    if (name == "alpha" || name == "beta")
      throw bad_input(name + " is 1 unless a call gives it; remove it from params, or give the param another name");
  }
  for (const auto& [name, range] : gemm.inputs) {
    require_known("inputs", name, others, "array of the epilogue");
    const auto [least, most] = range;
    const Type type = others[position_of(name, epilogue.arrays) - 1].type;
    const double highest = type == Type::u8 ? 255 : type == Type::f16 ? 65504 : 1e38;
    if (!(least <= most && most <= highest && least >= (type == Type::u8 ? 0 : -highest))) {
      throw bad_input(
          fmt::format("'inputs' gives '{}' the range {} to {}; give two finite numbers that {} holds, the "
                      "lesser first",
                      name, least, most, label(type)));
    }
  }
}

}  // namespace

Checked checked(Gemm gemm) {
  check_dimension("m", gemm.m);
  check_dimension("n", gemm.n);
  check_dimension("k", gemm.k);
  check_dimension("batch", gemm.batch);
  if (gemm.m.is_range() && gemm.n.is_range()) throw bad_input("m and n are both ranges; make one of them a size");
  gemm.out_type = gemm.out_type.value_or(gemm.type);
  if (gemm.gated == Gated::none && is_gated(gemm.activation)) gemm.gated = Gated::halves;
  if (gemm.epilogue == "") gemm.epilogue.reset();
  sort_by_name("fields", gemm.fields);
  sort_by_name("params", gemm.params);
  sort_by_name("inputs", gemm.inputs);
  check_types(gemm);
  check_gating(gemm);
  check_experts(gemm);
  complete_quantisation(gemm);
  auto epilogue = std::make_shared<const Epilogue>(epilogue_of(gemm));
  check_tables(gemm, *epilogue);

  const char* layout = label(gemm.layout);
  const Extent width = gemm.gated == Gated::none ? gemm.n : gemm.n.max / 2;
  MatrixSpec a = placed({"a", gemm.m, gemm.k, layout[0] == 'r', gemm.type, gemm.batch, gemm.lda, gemm.stride_a});
  MatrixSpec b = placed(spec_of_b(gemm));
  const MatrixSpec d =
      placed({"d", gemm.m, width, layout[2] == 'r', *gemm.out_type, gemm.batch, gemm.ldd, gemm.stride_d});
  std::tie(gemm.lda, gemm.stride_a) = std::tie(a.ld, a.batch_stride);
  if (!is_weight_only(gemm)) std::tie(gemm.ldb, gemm.stride_b) = std::tie(b.ld, b.batch_stride);
  std::tie(gemm.ldd, gemm.stride_d) = std::tie(d.ld, d.batch_stride);

  std::vector<MatrixSpec> arrays;
  arrays.reserve(epilogue->arrays.size());
  for (const EpilogueArray& array : epilogue->arrays) {
    const MatrixSpec& matrix = arrays.emplace_back(arrays.empty()   ? d
                                                   : array.is_scale ? spec_of_scales(gemm, array)
                                                                    : array_beside(d, gemm, array));
    if (array.is_output) check_output_batches(matrix);
    if (array.name == "c" && array.subscript == Subscript::m_n)
      std::tie(gemm.ldc, gemm.stride_c) = std::tie(matrix.ld, matrix.batch_stride);
  }
  return {std::move(gemm), std::move(epilogue), std::move(a), std::move(b), std::move(arrays)};
}

Gemm shortest(const Checked& whole) {
  Gemm gemm = whole.gemm;
  const auto shorten = [](const MatrixSpec& matrix, auto& ld, auto& stride) {
    if (matrix.count <= 1 || stride == *ld * matrix.lines().max) stride.reset();
    if (ld == std::max<std::int64_t>(1, matrix.length().max)) ld.reset();
  };
  shorten(whole.a, gemm.lda, gemm.stride_a);
  if (gemm.ldb) shorten(whole.b, gemm.ldb, gemm.stride_b);
  shorten(whole.arrays.front(), gemm.ldd, gemm.stride_d);
  if (gemm.ldc) shorten(whole.arrays[position_of("c", whole.arrays)], gemm.ldc, gemm.stride_c);
  if (gemm.scale_type == (is_weight_only(gemm) ? gemm.type : Type::f32)) gemm.scale_type.reset();
  if (gemm.out_type == gemm.type) gemm.out_type.reset();
  if (gemm.gated == Gated::halves && is_gated(gemm.activation)) gemm.gated = Gated::none;
  gemm.alignment = std::min(gemm.alignment, widest_access_bytes);
  return gemm;
}

}  // namespace tiletune::gemm
