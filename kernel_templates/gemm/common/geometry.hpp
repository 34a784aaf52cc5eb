// What every GEMM kernel knows at compile time. Host and device both read this.
// A line is a matrix's row or column, whichever is contiguous.
#pragma once

#include "kernel_templates/gemm/common/arguments.hpp"
#include "support/types.hpp"

namespace tiletune::gemm {

/// What a launch before the product does to an input, on its way into the workspace.
enum class Repack {
  none,
  align,      ///< Starts every line at a multiple of 16 bytes.
  transpose,  ///< The same, with lines along k.
  split,      ///< The same as `align`, as three bf16 terms that sum to each f32.
};

/// The bf16 terms of an f32 under `Repack::split`, largest first.
constexpr int split_terms = 3;

/// Of the scales that a main loop applies. A block's extents are 0 if there are none.
struct ScaleTraits {
  Type type = Type::f32;
  int across = 0, along_k = 0;
  int shared_rows =
      0;  ///< It divides `across` and every row at which a run of a tile may start, but for tiles' own sizes.
  bool has_zeros = false;

  [[nodiscard]] constexpr bool exist() const { return along_k > 0; }
  /// That a row needs in a step of k, each for an equal part of it.
  [[nodiscard]] constexpr int in_step(int depth) const { return exist() ? depth / power_of_two_in(along_k, depth) : 0; }
};

/// An input as the product reads it, after any repacking.
struct InputTraits {
  bool k_major = false;  ///< Lines run along k.
  int vector = 1;        ///< Elements, of at most 16 bytes in all, that divide every line's start and length.
  Repack repack = Repack::none;
  Type type = Type::f32;  ///< As it is stored.
  ScaleTraits scales{};
};

/// The part of a problem that is compiled in. Sizes are not, so one binary serves many shapes.
struct Traits {
  Type input = Type::f32, output = Type::f32;
  InputTraits a{}, b{};
  int output_vector = 1;  ///< As `InputTraits::vector`, for D.
  Gated gated = Gated::none;
  bool grouped = false;
  bool promotes = false;  ///< Sums of fp8 leave the tensor core after each stage.

  /// The sums behind each element of D.
  [[nodiscard]] constexpr int parts() const { return gated == Gated::none ? 1 : 2; }
  [[nodiscard]] constexpr bool is_split() const { return a.repack == Repack::split; }
  [[nodiscard]] constexpr int terms() const { return is_split() ? split_terms : 1; }
  /// What the product multiplies.
  [[nodiscard]] constexpr Type multiplicand() const { return is_split() ? Type::bf16 : input; }
  [[nodiscard]] constexpr Type accumulator() const { return real_for(input); }
  /// B is packed weights, which threads convert to A's type.
  [[nodiscard]] constexpr bool is_weight_only() const { return size_of(input) == 2 && b.type != input; }
  [[nodiscard]] constexpr int element_bytes() const { return size_of(multiplicand()); }
  [[nodiscard]] constexpr int output_bytes() const { return size_of(output); }
  [[nodiscard]] constexpr int accumulator_bytes() const { return size_of(accumulator()); }
};

/// Which of B's columns a tile holds. The gate and the up of an element of D must meet in one thread, so a loader may
/// put them in runs:
///
///     B, in halves      g0 g1 g2 g3 .. | u0 u1 u2 u3 ..
///     B, interleaved    g0 u0 g1 u1 g2 u2 g3 u3 ..
///     tile, run = 2     g0 g1 u0 u1 g2 g3 u2 u3 ..
struct ColumnOrder {
  Gated gated = Gated::none;
  int run = 0;  ///< With 0, the order is B's own.

  /// Of a B with n columns. The columns of two places add up, if one is a multiple of two runs or they share no bit.
  [[nodiscard]] constexpr int column(int place, int n) const {
    if (run == 0) return place;
    const int pair = place / (2 * run) * run + place % run, is_up = place / run % 2;
    return gated == Gated::halves ? pair + is_up * (n / 2) : 2 * pair + is_up;
  }

  /// The inverse.
  [[nodiscard]] constexpr int place(int column, int n) const {
    if (run == 0) return column;
    const bool in_halves = gated == Gated::halves;
    const int pair = in_halves ? column % (n / 2) : column / 2, is_up = in_halves ? column / (n / 2) : column % 2;
    return (pair / run * 2 + is_up) * run + pair % run;
  }
};

/// For threads that copy their own tiles, and so can take k-major columns in any order.
constexpr ColumnOrder order_for_copies(const Traits& traits, int run) {
  const bool in_runs = traits.gated == Gated::halves || (traits.gated == Gated::interleaved && traits.b.k_major);
  return {traits.gated, in_runs ? run : 0};
}

/// For TMA, whose boxes are of adjacent columns.
constexpr ColumnOrder order_for_tma(const Traits& traits, int run) {
  return {traits.gated, traits.gated == Gated::halves ? run : 0};
}

/// How an array of the epilogue lies against the product's rows and columns.
enum class ArrayForm { single, per_row, per_column, row_major, column_major };

/// One read or write of the epilogue.
struct ArrayAccess {
  int array = 0;  ///< In `Arguments::arrays`.
  Type type = Type::f32;
  ArrayForm form = ArrayForm::row_major;
  int vector = 1;           ///< As `InputTraits::vector`.
  int part = -1;            ///< 0 for the gate's columns of an array with B's width, and 1 for the up's.
  int unread_if_zero = -1;  ///< A param.
  bool per_batch = false;   ///< Of one that is no matrix: each batch or group has its own.
};

}  // namespace tiletune::gemm
