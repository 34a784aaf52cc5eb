// Python's `pack` reads the same formats on the GPU. tests/problems/gemm/checkpoints.json holds the two together.
#include "problems/gemm/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

#include "problems/gemm/check.hpp"
#include "problems/gemm/pack.hpp"
#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::gemm::checkpoint {
namespace {

using Index = std::int64_t;

/// The tensors of a call that have not been taken yet.
class Tensors {
 public:
  explicit Tensors(std::map<std::string, HostMatrix> given) : left_(std::move(given)) {}

  [[nodiscard]] bool has(const std::string& name) const { return left_.contains(name); }

  HostMatrix take(const std::string& name, std::initializer_list<Type> types) {
    const auto node = left_.extract(name);
    if (!node) throw bad_input(name + " is missing; give the checkpoint's tensors under their own names");
    const HostMatrix matrix = node.mapped();
    if (std::ranges::count(types, matrix.type) == 0) {
      std::vector<const char*> labels;
      for (const Type type : types) labels.push_back(label(type));
      throw bad_input(fmt::format("{} holds {}; give {}", name, label(matrix.type), fmt::join(labels, " or ")));
    }
    if (matrix.data == nullptr || std::min(matrix.rows, matrix.columns) < 1 ||
        std::max(matrix.rows, matrix.columns) > max_dimension)
      throw bad_input(
          fmt::format("{} is null, or is {} x {}; give its data and its shape", name, matrix.rows, matrix.columns));
    return matrix;
  }

  /// A vector of whole numbers, or nothing if it is not there.
  std::vector<Index> take_indices(const std::string& name) {
    if (!has(name)) return {};
    const HostMatrix matrix = take(name, {Type::i32, Type::i64});
    std::vector<Index> values(matrix.rows * matrix.columns);
    for (Index at = 0; at < std::ssize(values); ++at)
      values[at] = matrix.type == Type::i32 ? element<std::int32_t>(matrix, at) : element<Index>(matrix, at);
    return values;
  }

  float take_scalar(const std::string& name) {
    const HostMatrix matrix = take(name, {Type::f32});
    if (matrix.rows * matrix.columns != 1) throw bad_input(name + " has several values; pack one expert at a time");
    return element<float>(matrix, 0);
  }

  void check_all_taken() const {
    if (!left_.empty()) throw bad_input("it has no use for " + left_.begin()->first + "; leave that out");
  }

 private:
  /// A file's tensor need not be aligned.
  template <class T>
  static T element(const HostMatrix& matrix, Index at) {
    T value;
    std::memcpy(&value, static_cast<const char*>(matrix.data) + at * sizeof value, sizeof value);
    return value;
  }

  std::map<std::string, HostMatrix> left_;
};

/// Codes of 4 or 8 bits.
struct Codes {
  Index rows = 0, columns = 0;
  std::function<int(Index row, Index column)> at;

  [[nodiscard]] Codes transposed() const {
    return {columns, rows, [at = at](Index row, Index column) { return at(column, row); }};
  }
};

/// Each word holds the codes of adjacent columns, or else of adjacent rows, the first lowest.
Codes codes_in(const HostMatrix& words, int bits, bool of_columns) {
  const Index in_word = facts_of(words.type).bits / bits;
  const auto at = [=](Index row, Index column) {
    const Index field = of_columns ? row * words.columns * in_word + column
                                   : (row / in_word * words.columns + column) * in_word + row % in_word;
    return static_cast<const std::uint8_t*>(words.data)[field * bits / 8] >> field * bits % 8 & ((1 << bits) - 1);
  };
  if (of_columns) return {words.rows, words.columns * in_word, at};
  return {words.rows * in_word, words.columns, at};
}

/// What every format comes to.
struct Weight {
  Type b_type;
  Codes codes;  ///< n x k
  HostMatrix scales;
  bool are_scales_transposed = false;  ///< They are groups x n, and not n x groups.
  std::optional<Codes> zeros{};        ///< n x groups
  std::optional<Index> group{};        ///< By default, what the shapes say.
  std::vector<Index> g_idx{};
  float tensor_scale = 1;
};

constexpr std::initializer_list<Type> real_types{Type::f16, Type::bf16, Type::f32};

Type whole_type(double bits) {
  if (bits == 4 || bits == 8) return bits == 4 ? Type::u4 : Type::u8;
  throw bad_input(
      fmt::format("the shapes give {:g} bits for each weight; give tensors that belong together, of 4 or 8", bits));
}

/// `offset` is what the format has taken from each zero point.
Weight gptq(Tensors& tensors, int offset) {
  const HostMatrix words = tensors.take("qweight", {Type::i32}), zero_words = tensors.take("qzeros", {Type::i32});
  const Type type = whole_type(32.0 * zero_words.columns / words.columns);
  const int bits = facts_of(type).bits;
  Codes zeros = codes_in(zero_words, bits, true).transposed();
  zeros.at = [=, stored = zeros.at](Index row, Index group) { return (stored(row, group) + offset) % (1 << bits); };
  return {.b_type = type,
          .codes = codes_in(words, bits, false).transposed(),
          .scales = tensors.take("scales", real_types),
          .are_scales_transposed = true,
          .zeros = zeros,
          .g_idx = tensors.take_indices("g_idx")};
}

Weight awq(Tensors& tensors) {
  // A word holds its even columns, and then its odd ones.
  const auto take = [&](const std::string& name) {
    Codes codes = codes_in(tensors.take(name, {Type::i32}), 4, true).transposed();
    codes.at = [stored = codes.at](Index row, Index k) { return stored(row / 8 * 8 + row % 2 * 4 + row % 8 / 2, k); };
    return codes;
  };
  Weight weight{Type::u4, take("qweight"), tensors.take("scales", real_types), true, take("qzeros")};
  const Index k = weight.codes.columns, groups = weight.scales.rows;
  if (k % groups == 0) weight.group = k / groups;  // The format has no short last group.
  return weight;
}

/// Without `weight_shape`, it has 4 bits.
Weight compressed_tensors(Tensors& tensors) {
  const HostMatrix words = tensors.take("weight_packed", {Type::i32});
  const std::vector<Index> shape = tensors.take_indices("weight_shape");
  const Index k = shape.empty() ? 8 * words.columns : std::clamp<Index>(shape.back(), 0, max_dimension);
  const int bits = ceil_div(k, Index{8}) == words.columns ? 4 : ceil_div(k, Index{4}) == words.columns ? 8 : 0;
  Weight weight{whole_type(bits), codes_in(words, bits, true), tensors.take("weight_scale", real_types)};
  weight.codes.columns = k;
  weight.g_idx = tensors.take_indices("weight_g_idx");
  if (tensors.has("weight_zero_point")) {
    weight.zeros = codes_in(tensors.take("weight_zero_point", {Type::i32}), bits, false);
    weight.zeros->rows = std::min(weight.zeros->rows, words.rows);
  }
  return weight;
}

Weight four_bit_floats(const HostMatrix& pairs, HostMatrix scales, Type scale_type, Index group) {
  scales.type = scale_type;
  return {.b_type = Type::e2m1, .codes = codes_in(pairs, 4, true), .scales = scales, .group = group};
}

Weight mxfp4(Tensors& tensors) {
  const HostMatrix pairs = tensors.take("blocks", {Type::u8});
  return four_bit_floats(pairs, tensors.take("scales", {Type::e8m0, Type::u8}), Type::e8m0, 32);
}

/// ModelOpt multiplies by its `weight_scale_2`, and compressed-tensors divides by its `weight_global_scale`.
Weight nvfp4(Tensors& tensors) {
  const HostMatrix pairs = tensors.take(tensors.has("weight_packed") ? "weight_packed" : "weight", {Type::u8});
  Weight weight = four_bit_floats(pairs, tensors.take("weight_scale", {Type::e4m3, Type::u8}), Type::e4m3, 16);
  const bool divides = tensors.has("weight_global_scale");
  const float scale = tensors.take_scalar(divides ? "weight_global_scale" : "weight_scale_2");
  if (divides && scale == 0) throw bad_input("weight_global_scale is 0, and divides the weight; give the checkpoint's");
  weight.tensor_scale = divides ? 1 / scale : scale;
  return weight;
}

/// What `g_idx` says, or else the one of equal groups and a power of two that makes so many.
Index implied_group(const std::vector<Index>& g_idx, Index k, Index groups) {
  if (groups == 1) return k;
  if (const Index first = std::ranges::count(g_idx, 0); first > 0 && ceil_div(k, first) == groups) return first;
  const Index equal = k / groups, power = std::bit_ceil<u64>(ceil_div(k, groups));
  if (k % groups != 0) return power;
  if (equal == power || ceil_div(k, power) != groups) return equal;
  if (equal % 16 != 0) return power;
  throw bad_input(
      fmt::format("{} scales for a k of {} may be groups of {} or of {}; give g_idx", groups, k, equal, power));
}

Index group_of(const Weight& weight, Index groups) {
  const Index k = weight.codes.columns;
  const Index group = weight.group ? *weight.group : implied_group(weight.g_idx, k, groups);
  if (groups != ceil_div(k, group) || (groups > 1 && group % 16 != 0))
    throw bad_input(
        fmt::format("there are {} scales for a k of {}; groups must be equal, and multiples of 16", groups, k));
  return group;
}

/// The order of k that makes each group adjacent, or nothing if they are.
std::vector<Index> order_of(const std::vector<Index>& g_idx, Index k, Index group) {
  if (g_idx.empty()) return {};
  if (std::ssize(g_idx) != k)
    throw bad_input(fmt::format("g_idx has {} values; give a group for each of the {} values of k", g_idx.size(), k));
  std::vector<Index> order(k);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index at) { return g_idx[at]; });
  for (Index at = 0; at < k; ++at) {
    if (g_idx[order[at]] != at / group)
      throw bad_input(fmt::format("g_idx does not name each group {} times; give that of the whole weight", group));
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

/// Row after row. An `order` that is not empty picks the columns.
std::vector<std::uint8_t> bytes_of(const Codes& codes, const std::vector<Index>& order) {
  std::vector<std::uint8_t> bytes(codes.rows * codes.columns);
  for (Index row = 0; row < codes.rows; ++row) {
    for (Index column = 0; column < codes.columns; ++column)
      bytes[row * codes.columns + column] = codes.at(row, order.empty() ? column : order[column]);
  }
  return bytes;
}

std::vector<std::uint8_t> scales_of(const Weight& weight, Index n, Index groups) {
  const int size = size_of(weight.scales.type);
  std::vector<std::uint8_t> bytes(n * groups * size);
  for (Index to = 0; to < n * groups; ++to) {
    const Index from = weight.are_scales_transposed ? to % groups * n + to / groups : to;
    std::memcpy(&bytes[to * size], static_cast<const char*>(weight.scales.data) + from * size, size);
  }
  return bytes;
}

PackedWeight pack_weight(const Weight& weight) {
  const Index n = weight.codes.rows, k = weight.codes.columns;
  Index scale_rows = weight.scales.rows, groups = weight.scales.columns;
  if (weight.are_scales_transposed) std::swap(scale_rows, groups);
  const auto require_shape = [&](const char* name, Index rows, Index columns) {
    if (rows == n && columns == groups) return;
    throw bad_input(
        fmt::format("{} come to {} x {} as n x groups, and the weight needs {} x {}", name, rows, columns, n, groups));
  };
  require_shape("the scales", scale_rows, groups);
  const Index group = group_of(weight, groups);

  PackedWeight result{.tensor_scale = weight.tensor_scale, .k_order = order_of(weight.g_idx, k, group)};
  if (weight.zeros) {
    require_shape("the zero points", weight.zeros->rows, weight.zeros->columns);
    result.zeros = bytes_of(*weight.zeros, {});
    const int middle = 1 << (facts_of(weight.b_type).bits - 1);
    if (std::ranges::count(result.zeros, middle) == n * groups) result.zeros.clear();
  }
  result.codes = packed_codes(weight.b_type, n, k, bytes_of(weight.codes, result.k_order));
  result.scales = scales_of(weight, n, groups);
  result.gemm = {.n = n,
                 .k = k,
                 .type = weight.scales.type == Type::f16 ? Type::f16 : Type::bf16,
                 .layout = Layout::rcr,
                 .b_type = weight.b_type,
                 .scale_b = ScaleBlock{groups == 1 ? 0 : group, 1},
                 .scale_type = weight.scales.type,
                 .zero_b = !result.zeros.empty()};
  return result;
}

Weight read_weight(std::string_view format, Tensors& tensors) {
  if (format == "gptq") return gptq(tensors, 1);
  if (format == "gptq_v2") return gptq(tensors, 0);
  if (format == "awq") return awq(tensors);
  if (format == "compressed-tensors") return compressed_tensors(tensors);
  if (format == "mxfp4") return mxfp4(tensors);
  if (format == "nvfp4") return nvfp4(tensors);
  throw bad_input("it is no format; choose one of gptq, gptq_v2, awq, compressed-tensors, mxfp4, nvfp4");
}

}  // namespace

PackedWeight packed_weight(std::string_view format, const std::map<std::string, HostMatrix>& tensors) {
  try {
    Tensors left(tensors);
    const Weight weight = read_weight(format, left);
    left.check_all_taken();
    return pack_weight(weight);
  } catch (const Error& error) {
    throw within(fmt::format("packing '{}'", format), error);
  }
}

}  // namespace tiletune::gemm::checkpoint
