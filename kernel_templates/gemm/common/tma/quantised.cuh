// The main loops of quantised products on wgmma. Each sets a warpgroup's `acc` to the product over a WorkTile's steps,
// at least one, and calls `started()` once it needs no further stage.
#pragma once

#include "kernel_templates/gemm/common/scales.cuh"
#include "kernel_templates/gemm/common/tma/ring.cuh"
#include "kernel_templates/gemm/common/weights.cuh"

namespace tiletune::gemm {

/// The scales of the left or the right operand, for one tile.
template <Traits T, StageLayout S, bool IsLeft>
using TileScales = InputScales<T, IsLeft == S.swapped, (IsLeft ? S.left : S.right).order>;

/// The row of the left operand for which this thread has the accumulators `which` (0 or 1) of a slab.
inline int own_left_row(int slab, int which) {
  return slab * slab_rows + threadIdx.x / 32 % 4 * 16 + threadIdx.x % 32 / 4 + which * 8;
}

/// What scales a thread's sums in one step of fp8.
template <Traits T, StageLayout S, int Slabs>
struct StepScales {
  static constexpr int shared = shared_right_rows(T, S), count = right_scales(T, S);
  float left[Slabs][2], right[count];

  void load(const Arguments& args, const WorkTile& work, int slab, int step) {
    const auto fetch = [&]<class Scales>(const Scales& scales, int place) {
      if constexpr (Scales::traits.exist()) {
        return widen(scales.scale_at(scales.row_offset(place) + scales.k_offset(step * S.depth())));
      } else {
        return 1.0F;
      }
    };
    const TileScales<T, S, true> of_left(args, work);
    const TileScales<T, S, false> of_right(args, work);
#pragma unroll
    for (int i = 0; i < 2 * Slabs; ++i) left[i / 2][i % 2] = fetch(of_left, own_left_row(slab + i / 2, i % 2));
#pragma unroll
    for (int i = 0; i < count; ++i)
      right[i] = fetch(of_right, shared >= 8 ? i * shared : i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2);
  }

  float of_accumulator(int slab, int i) const {
    return left[slab][i / 2 % 2] * right[shared >= 8 ? i / 4 * 8 / shared : i / 4 * 2 + i % 2];
  }
};

/// The tensor core keeps about 13 bits of a sum of fp8, so each step's leaves it for a total in f32. Blocks' scales
/// apply on the way, and load a step ahead.
template <Traits T, StageLayout S, int Slabs, int N>
__forceinline__ void multiply_promoted(const Arguments& args, Ring<S>& ring, const WorkTile& work, int slab,
                                       float (&totals)[Slabs][N], const auto& started) {
  float acc[Slabs][N];
  define_accumulators(acc);
#pragma unroll
  for (int i = 0; i < Slabs * N; ++i) totals[i / N][i % N] = 0;
  StepScales<T, S, Slabs> next;
  next.load(args, work, slab, work.first_step);
#pragma unroll 1
  for (int step = 0; step < work.steps; ++step) {
    const StepScales<T, S, Slabs> scales = next;
    next.load(args, work, slab, work.first_step + step + 1);
    const auto stage = ring.wait_full(slab);
    begin_wgmma();
    start_products<S>(acc, stage.left, stage.right, false);
    commit_wgmma();
    if (step + 1 == work.steps) started();
    wait_for_wgmma<0>();
    fence_accumulators(acc);
    ring.release(stage.index);
#pragma unroll
    for (int i = 0; i < Slabs * N; ++i)
      totals[i / N][i % N] = fma(acc[i / N][i % N], scales.of_accumulator(i / N, i % N), totals[i / N][i % N]);
  }
}

/// The sums of i8 are exact, and are rounded once.
template <StageLayout S, int Slabs, int N>
__forceinline__ void multiply_whole(Ring<S>& ring, int slab, int steps, float (&acc)[Slabs][N], const auto& started) {
  int sums[Slabs][N];
  multiply_stages(ring, slab, steps, sums, started);
#pragma unroll
  for (int i = 0; i < Slabs * N; ++i) acc[i / N][i % N] = static_cast<float>(sums[i / N][i % N]);
}

/// A thread's share of one stage's weights, as wgmma takes them: four words for each instruction.
template <Traits T, StageLayout S, int Slabs>
class StageWeights {
 public:
  using Converter = WeightConverter<T.input, T.b.type>;
  using Scales = TileScales<T, S, true>;
  /// In a stage, for each column.
  static constexpr int groups = !T.b.scales.exist() ? 1 : 4 / power_of_two_in(T.b.scales.along_k / 16, 4);

  StageWeights(const Arguments& args, const WorkTile& work, int slab) : scales_(args, work), slab_(slab) {}

  /// Asks for a step's scales, well before `convert` needs them.
  void load_scales(int step) {
    if constexpr (Scales::traits.exist()) {
#pragma unroll
      for (int i = 0; i < 2 * Slabs * groups; ++i) {
        const i64 offset = scales_.row_offset(own_left_row(slab_ + i / groups / 2, i / groups % 2)) +
                           scales_.k_offset(step * S.depth() + i % groups * (S.depth() / groups));
        scale_[i] = scales_.scale_at(offset);
        if constexpr (Scales::traits.has_zeros) zero_[i] = scales_.zero_at(offset);
      }
    }
  }

  /// With the scales last loaded.
  void convert(const char* stage, u32 (&to)[Slabs][4][4]) const {
    constexpr int chunk_bytes = S.left.line_bytes(), words = chunk_bytes / (32 * 4);
#pragma unroll
    for (int s = 0; s < Slabs; ++s) {
      const char* own = stage + ((slab_ + s) * 4 + threadIdx.x / 32 % 4) * chunk_bytes + threadIdx.x % 32 * 16;
      Vector<u32, 4> codes[words / 4];
#pragma unroll
      for (int i = 0; i < words / 4; ++i) codes[i] = vector_at<4>(reinterpret_cast<const u32*>(own + 512 * i));
#pragma unroll
      for (int held = 0; held < 16; ++held) {
        const int word = held / (16 / words), at = (2 * s + held % 2) * groups + held / 4 * groups / 4;
        u32 pair = Converter::pair(codes[word / 4][word % 4], held % (16 / words),
                                   Scales::traits.has_zeros ? zero_[at] : Converter::usual_zero);
        if constexpr (Scales::traits.exist()) pair = Converter::scaled(pair, scale_[at]);
        to[s][held / 4][held % 4] = pair;
      }
    }
  }

 private:
  Scales scales_;
  int slab_;
  type_of<T.b.scales.type> scale_[2 * Slabs * groups];
  u8 zero_[2 * Slabs * groups];
};

/// Packed weights are the left operand. The threads convert a stage's while wgmma works on the one before.
template <Traits T, StageLayout S, int Slabs, int N>
__forceinline__ void multiply_weights(const Arguments& args, Ring<S>& ring, const WorkTile& work, int slab,
                                      float (&acc)[Slabs][N], const auto& started) {
  StageWeights<T, S, Slabs> weights(args, work, slab);
  const auto prepare = [&](int step, u32(&to)[Slabs][4][4]) {
    const auto stage = ring.wait_full(0);
    weights.convert(ring.data(stage.index), to);
    weights.load_scales(work.first_step + step + 1);
    return stage;
  };
  weights.load_scales(work.first_step);
  multiply_prepared(ring, work.steps, acc, prepare, started);
}

template <Traits T>
constexpr bool has_quantised_loop = T.promotes || T.input == Type::i8 || T.is_weight_only();

template <Traits T, StageLayout S>
__forceinline__ void multiply_quantised(const Arguments& args, Ring<S>& ring, const WorkTile& work, int slab, auto& acc,
                                        const auto& started) {
  if constexpr (T.promotes) {
    multiply_promoted<T>(args, ring, work, slab, acc, started);
  } else if constexpr (T.is_weight_only()) {
    multiply_weights<T>(args, ring, work, slab, acc, started);
  } else {
    multiply_whole(ring, slab, work.steps, acc, started);
  }
}

}  // namespace tiletune::gemm
