// The main loops of quantised products on wgmma. Each sets a warpgroup's `acc` to the product over a WorkTile's steps,
// at least one, and calls `started()` once it needs no further stage.
#pragma once

#include "kernel_templates/device/kept.cuh"
#include "kernel_templates/gemm/common/scales.cuh"
#include "kernel_templates/gemm/common/tma/ring.cuh"
#include "kernel_templates/gemm/common/warp_weights.cuh"

namespace tiletune::gemm {

/// The first row of the left operand for which this warp has accumulators in a slab.
inline int warp_row(int slab) { return slab * slab_rows + threadIdx.x / 32 % 4 * 16; }

/// Steps whose scales a warp loads at once.
constexpr int scaled_steps = 4;

/// The `Count` scales of the left or the right operand that a warp needs in each step of fp8. A load from L2 takes
/// longer than a step. So each lane holds every eighth of them, for one step in four, and loads four steps ahead.
template <Traits T, StageLayout S, bool IsLeft, int Count>
class WarpScales {
 public:
  /// `row_of` places each in the tile.
  WarpScales(const Arguments& args, const WorkTile& work, const auto& row_of)
      : scales_(args, work), first_step_(work.first_step + threadIdx.x % scaled_steps) {
    if constexpr (Scales::traits.exist()) {
#pragma unroll
      for (int i = 0; i < octets; ++i)
        rows_[i] = kept(scales_.row_offset(row_of(lesser(8 * i + int(threadIdx.x % 32 / scaled_steps), Count - 1))));
      load(0);
    }
  }

  /// Takes what was loaded last, and asks for those from `step` on.
  void load(int step) {
    if constexpr (Scales::traits.exist()) {
      const i64 k_offset = scales_.k_offset((first_step_ + step) * S.depth());
#pragma unroll
      for (int i = 0; i < octets; ++i) {
        held_[i] = widen(loaded_[i]);
        loaded_[i] = scales_.scale_at(rows_[i] + k_offset);
      }
    }
  }

  /// The scale numbered 8 `octet` + `place`, of a step among those held. All lanes call it together.
  float at(int octet, int place, int step) const {
    return Scales::traits.exist() ? __shfl_sync(all_lanes, held_[octet], scaled_steps * place + step) : 1;
  }

 private:
  using Scales = InputScales<T, IsLeft == S.swapped, (IsLeft ? S.left : S.right).order>;
  static constexpr int octets = ceil_div(Count, 8);

  Scales scales_;
  int first_step_;
  i64 rows_[octets];
  typename Scales::Scale loaded_[octets] = {};
  float held_[octets];
};

/// What the sums of `Slabs` slabs are multiplied by in one step.
template <Traits T, StageLayout S, int Slabs, int N>
struct StepScales {
  static constexpr int shared = shared_right_rows(T, S) >= 8 ? shared_right_rows(T, S) : 1, count = right_scales(T, S);
  float left[2 * Slabs], right[count];

  /// For the slabs from `first` on, which have the right operand's scales of those before them.
  __forceinline__ void fetch(const auto& of_left, const auto& of_right, int first, int held) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * Slabs; ++i) left[i] = of_left.at(2 * first + i, lane / 4, held);
#pragma unroll
    for (int i = 0; i < (first == 0 ? count : 0); ++i)
      right[i] = shared > 1 ? of_right.at(i / 8, i % 8, held) : of_right.at(i / 2, lane % 4 * 2 + i % 2, held);
  }

  /// The wgmma that made `acc` is done.
  __forceinline__ void promote(float (&acc)[Slabs][N], float (*totals)[N]) const {
    fence_accumulators(acc);
#pragma unroll
    for (int at = 0; at < Slabs * N; ++at) {
      const int s = at / N, i = at % N;
      const float scale = left[2 * s + i / 2 % 2] * right[shared > 1 ? i / 4 * 8 / shared : i / 4 * 2 + i % 2];
      totals[s][i] = fma(acc[s][i], scale, totals[s][i]);
    }
  }
};

/// The tensor core keeps about 13 bits of a sum of fp8, so each step's leaves it for a total in f32. Blocks' scales
/// apply on the way, and are fetched while the tensor core works. While sums leave, it works for another warpgroup,
/// or, if they are few, on the next step's. The compiler allows that only where no branch lies between the two.
template <Traits T, StageLayout S, int Slabs, int N>
__forceinline__ void multiply_promoted(const Arguments& args, Ring<S>& ring, const WorkTile& work, int slab,
                                       float (&totals)[Slabs][N], const auto& started) {
  constexpr int together = slabs_promoted_together(Slabs, N), most_steps = steps_promoted_together(Slabs, N);
  using Scales = StepScales<T, S, together, N>;
  WarpScales<T, S, true, 16 * Slabs> of_left(args, work, [&](int i) { return warp_row(slab + i / 16) + i % 16; });
  WarpScales<T, S, false, 2 * N / Scales::shared> of_right(args, work, [&](int i) { return i * Scales::shared; });
  float acc[most_steps][together][N];
#pragma unroll
  for (int i = 0; i < most_steps; ++i) define_accumulators(acc[i]);
#pragma unroll
  for (int i = 0; i < Slabs * N; ++i) totals[i / N][i % N] = 0;

  // `held` is the first step's place among those whose scales are loaded at once.
  const auto multiply = [&]<int Steps>(Constant<Steps>, int step, int held) {
    typename Ring<S>::FullStage stages[Steps];
    Scales scales[Steps];
#pragma unroll
    for (int i = 0; i < Steps; ++i) stages[i] = ring.wait_full(slab);
#pragma unroll
    for (int first = 0; first < Slabs; first += together) {
      const bool is_last = first + together == Slabs;
      begin_wgmma();
#pragma unroll
      for (int i = 0; i < Steps; ++i) {
        start_products<S>(acc[i], stages[i].left + first * (slab_bytes / 16), stages[i].right, false);
        commit_wgmma();
      }
      if (first == 0 && held == 0) {
        of_left.load(step + scaled_steps);
        of_right.load(step + scaled_steps);
      }
#pragma unroll
      for (int i = 0; i < Steps; ++i) scales[i].fetch(of_left, of_right, first, held + i);
      if (is_last && step + Steps == work.steps) started();
      static_for<Steps>([&](auto i) {
        wait_for_wgmma<Steps - 1 - i.value>();
        if (is_last) ring.release(stages[i].index);
        scales[i].promote(acc[i], totals + first);
      });
    }
  };
  // If only some turns of a loop loaded, the compiler would copy what they load, and so wait for it at once.
  constexpr int turn = T.a.scales.exist() || T.b.scales.exist() ? scaled_steps : most_steps;
#pragma unroll 1
  for (int step = 0; step < work.steps; step += turn) {
#pragma unroll
    for (int held = 0; held < turn; held += most_steps) {
      const int left = work.steps - step - held;
      if (held > 0 && left == 0) return;
      if (most_steps > 1 && left == 1) return multiply(Constant<1>{}, step + held, held);
      multiply(Constant<most_steps>{}, step + held, held);
    }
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

/// Packed weights are the left operand. A warp cannot pass a wgmma that waits for the tensor core, so conversions
/// overlap with products only if the two alternate: it converts 16 values of k, while up to three such are under way.
template <Traits T, StageLayout S, int Slabs, int N>
__forceinline__ void multiply_weights(const Arguments& args, Ring<S>& ring, const WorkTile& work, int slab,
                                      float (&acc)[Slabs][N], const auto& started) {
  using Weights = WarpWeights<T, S.left.order, Slabs, slab_rows, S.depth()>;
  constexpr int chunk_bytes = S.left.line_bytes(), right_slice = S.right.slice_bytes() / 16;
  const int own_bytes = warp_row(slab) / packed::strip_columns * chunk_bytes + threadIdx.x % 32 * 16;
  Weights weights(args, work, warp_row(slab));
  weights.load(0);
  define_accumulators(acc);
  u32 values[4][Slabs][4];
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < work.steps; ++step) {
    weights.advance_to(step);
    const auto stage = ring.wait_full(0);
    Vector<u32, 4> codes[Slabs];
    GroupFactors factors[Slabs];
#pragma unroll
    for (int k = 0; k < S.depth(); k += 16) {
#pragma unroll
      for (int s = 0; s < Slabs; ++s) {
        const char* piece = ring.data(stage.index) + own_bytes + 4 * s * chunk_bytes + k / Weights::piece_depth * 512;
        if (k % Weights::piece_depth == 0) codes[s] = vector_at<4>(reinterpret_cast<const u32*>(piece));
        if (k % Weights::group_depth == 0) factors[s] = weights.factors(s, k);
      }
      wait_for_wgmma<3>();
      if (k + 16 == S.depth() && step > 0) ring.release(previous);
#pragma unroll
      for (int s = 0; s < Slabs; ++s) Weights::convert(codes[s], k, factors[s], values[k / 16][s]);
      begin_wgmma();
#pragma unroll
      for (int s = 0; s < Slabs; ++s)
        start_wgmma(acc[s], values[k / 16][s], stage.right + k / 16 * right_slice, step > 0 || k > 0);
      commit_wgmma();
    }
    previous = stage.index;
  }
  started();
  wait_for_wgmma<0>();
  fence_accumulators(acc);
  ring.release(previous);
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
