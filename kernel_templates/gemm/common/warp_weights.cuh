// From a warp's codes and scales to the operands of its tensor-core instructions. mma.sync and wgmma take the same.
#pragma once

#include "kernel_templates/device/prefetch.cuh"
#include "kernel_templates/gemm/common/scales.cuh"
#include "kernel_templates/gemm/common/weights.cuh"

namespace tiletune::gemm {

/// A scale, and what the converter adds for a zero point. Each word has that of a lane's first column of a strip in its
/// low half, and that of its second in the high half.
struct GroupFactors {
  u32 scales, offsets;
};

/// A warp's `Strips` strips of weights, which are `Apart` columns apart, in steps of `Depth`. The four lanes that have
/// the same columns each load the scales and zero points of one step in four, four steps ahead, and hand them to the
/// others.
template <Traits T, ColumnOrder Order, int Strips, int Apart, int Depth>
class WarpWeights {
 public:
  using Converter = WeightConverter<T.input, T.b.type>;
  /// The values of k in a lane's 16 bytes of codes, and those that are sure to share their factors.
  static constexpr int piece_depth = 256 / Converter::bits, group_depth = Depth / greater(T.b.scales.in_step(Depth), 1);

  WarpWeights(const Arguments& args, const WorkTile& work, int first_column)
      : scales_(args, work), work_(work), first_column_(first_column) {}

  void prefetch() const {
    each_offset(0, [&](int /*strip*/, int part, int /*half*/, i64 offset) {
      if (part > 0) return;
      prefetch_line(&scales_.scale_at(offset));
      if constexpr (has_zeros) prefetch_line(&scales_.zero_at(offset));
    });
  }

  /// Asks for the scales of the four steps from `step` on.
  void load(int step) {
    if (step >= work_.steps) return;
    each_offset(step, [&](int strip, int part, int half, i64 offset) {
      loaded_[strip][part].scale[half] = bit_cast<ScaleBits>(scales_.scale_at(offset));
      if constexpr (has_zeros) loaded_[strip][part].zero[half] = scales_.zero_at(offset);
    });
  }

  /// Each step starts with this.
  void advance_to(int step) {
    holder_ = step % 4;
    if (parts == 0 || holder_ != 0) return;
#pragma unroll
    for (int i = 0; i < Strips * parts; ++i)
      held_[i % Strips][i / Strips] = factors_of(loaded_[i % Strips][i / Strips]);
    load(step + 4);
  }

  /// At `k` of the current step. All lanes call it together.
  GroupFactors factors(int strip, int k) const {
    const GroupFactors& held = held_[strip][k / group_depth];
    return {parts > 0 ? __shfl_sync(all_lanes, held.scales, holder_, 4) : 0,
            has_zeros ? __shfl_sync(all_lanes, held.offsets, holder_, 4) : offsets_of(usual_zero, usual_zero)};
  }

  /// A lane's share of a strip's 16 values from `k` on, given its `piece` there. Even words are of its first column.
  static void convert(const Vector<u32, 4>& piece, int k, GroupFactors factors, u32 (&to)[4]) {
    constexpr int in_word = 16 / Converter::bits;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int held = k % piece_depth / 4 + i;
      to[i] = Converter::pair(piece[held / in_word], held % in_word, Converter::spread(factors.offsets, i % 2));
      if constexpr (parts > 0) to[i] = Converter::times(to[i], Converter::spread(factors.scales, i % 2));
    }
  }

 private:
  using Scales = InputScales<T, true, Order>;
  using Scale = typename Scales::Scale;
  using ScaleBits = Bits<sizeof(Scale)>;
  static constexpr int parts = T.b.scales.in_step(Depth), usual_zero = Converter::usual_zero;
  static constexpr bool has_zeros = Scales::traits.has_zeros;

  /// A word for each, since packing them would wait for the loads.
  struct Loaded {
    u32 scale[2], zero[2];
  };

  template <class Body>
  __forceinline__ void each_offset(int step, const Body& body) const {
    if constexpr (parts > 0) {
      const int lane = threadIdx.x % 32, k = (work_.first_step + step + lane % 4) * Depth;
#pragma unroll
      for (int i = 0; i < 2 * Strips * parts; ++i) {
        const int part = i % parts, strip = i / parts / 2, half = i / parts % 2;
        body(strip, part, half,
             scales_.row_offset(first_column_ + Apart * strip + 8 * half + lane / 4) +
                 scales_.k_offset(k + part * group_depth));
      }
    }
  }

  static u32 offsets_of(u32 first, u32 second) {
    return Converter::rounded(Converter::offset(0, first), Converter::offset(1, second));
  }

  static GroupFactors factors_of(const Loaded& loaded) {
    const auto scale = [&](int half) { return bit_cast<Scale>(static_cast<ScaleBits>(loaded.scale[half])); };
    return {Converter::rounded(scale(0), scale(1)), has_zeros ? offsets_of(loaded.zero[0], loaded.zero[1]) : 0};
  }

  Scales scales_;
  const WorkTile& work_;
  int first_column_;
  Loaded loaded_[Strips][greater(parts, 1)] = {};
  GroupFactors held_[Strips][greater(parts, 1)] = {};
  int holder_ = 0;
};

}  // namespace tiletune::gemm
