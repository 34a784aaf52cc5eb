// What a team of warps loads: activations and codes into its ring of stages, and scales into registers.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/device/kept.cuh"
#include "kernel_templates/device/load.cuh"
#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/device/prefetch.cuh"
#include "kernel_templates/gemm/common/scales.cuh"
#include "kernel_templates/gemm/common/weights.cuh"
#include "kernel_templates/gemm/weight_only/geometry.hpp"

namespace tiletune::gemm::weight_only {

/// Where this warp's columns start in the tile.
template <Geometry G>
inline int warp_column() {
  return threadIdx.x / 32 % G.warps_n * G.warp_n;
}

/// A team's ring of stages, which it fills with one step after another of its `WorkTile`. A `stage` is an offset in
/// bytes. Beyond k, stages hold zeros. Rows beyond A are not copied, and strips beyond B repeat its last, since neither
/// reaches a sum that is stored.
template <Geometry G>
class TeamRing {
 public:
  TeamRing(const Arguments& args, const WorkTile& work, char* ring)
      : a_pass_stride_(args.a.ld * rows_in_pass),
        rows_left_(kept(lesser(G.tile_m, work.row_end - work.row) - own_row())),
        k_left_(lesser(work.steps * depth, static_cast<int>(args.k) - work.first_step * depth)) {
    constexpr ColumnOrder order = G.order();
    constexpr SharedTile tile = G.activations();
    const int n = args.n, lane = threadIdx.x % 32;
    a_ = args.a.at<u16>(work.batch, work.row + own_row(), work.first_step * depth + own_k());
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
      const int place = warp_column<G>() + strip * packed::strip_columns;
      const u32 column = lesser(order.column(work.column, n) + order.column(place, n), n - 1);
      b_[strip] =
          args.b.at<char>(work.batch, column / packed::strip_columns, i64{work.first_step} * strip_bytes + lane * 16);
    }

    codes_ = kept(ring + tile.bytes() + warp_column<G>() / packed::strip_columns * strip_bytes + lane * 16);
#pragma unroll
    for (int i = 0; i < distinct_passes; ++i)
      a_written_[i] = kept(ring + 2 * tile.offset(own_row() + i * rows_in_pass, own_k()));
#pragma unroll
    for (int i = 0; i < 2; ++i)
      a_read_[i] = kept(ring + 2 * tile.offset(lane % lesser(8, G.tile_m), 32 * i + lane / 8 * 8));
  }

  /// Asks L2 for the warp's codes of up to that many steps.
  void prefetch(int steps) const {
    const int chunks = ceil_div(lesser(k_left_, steps * depth), packed::chunk_depth);
    if (chunks <= 0 || threadIdx.x % 32 != 0) return;
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) prefetch_bytes(b_[strip], chunks * chunk_bytes);
  }

  /// Starts to copy the next step, if there is one, as a group of its own.
  void fetch(int stage) {
    if (k_left_ >= depth) {
      copy<false>(stage);
    } else if (k_left_ > 0) {
      copy<true>(stage);
    }
    commit_copies();
    k_left_ -= depth;
    a_ += depth;
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) b_[strip] += strip_bytes;
  }

  /// This lane's 16 bytes of the `piece`th 512 of a strip, which it copied itself.
  Vector<u32, 4> codes(int stage, int strip, int piece) const {
    return vector_at<4>(reinterpret_cast<const u32*>(codes_ + stage + strip * strip_bytes + piece * 512));
  }

  /// Eight rows of A by 32 values from `k` on, as two instructions take them.
  Vector<u32, 4> activations(int stage, int octet, int k) const {
    return load_matrices<false>(a_read_[k / 32 % 2] + stage + 2 * (8 * octet * depth + k / 64 * 64));
  }

 private:
  static constexpr int depth = G.tile_k, strips = G.strips(), strip_bytes = G.strip_bytes();
  static constexpr int chunk_bytes = G.chunk_bytes(), team_threads = G.team_threads();
  static constexpr int lanes_in_row = depth / 8, rows_in_pass = team_threads / lanes_in_row;
  /// The swizzle repeats after 8 rows, and after 64 values of k.
  static constexpr int passes = G.activation_copies(), distinct_passes = lesser(passes, ceil_div(8, rows_in_pass));

  static int own_row() { return threadIdx.x % team_threads / lanes_in_row; }
  static int own_k() { return threadIdx.x % lanes_in_row * 8; }

  template <bool Ragged>
  void copy(int stage) const {
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
#pragma unroll
      for (int at = 0; at < strip_bytes; at += 512) {
        const bool inside = !Ragged || at / chunk_bytes * packed::chunk_depth < k_left_;
        copy_async<16>(codes_ + stage + strip * strip_bytes + at, b_[strip] + at, inside ? 16 : 0);
      }
    }
    const int valid_bytes = Ragged ? 2 * lesser(greater(k_left_ - own_k(), 0), 8) : 16;
    const u16* from = a_;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass, from += a_pass_stride_) {
      const int like = pass % distinct_passes;
      char* const to = a_written_[like] + stage + 2 * (pass - like) * rows_in_pass * depth;
      if (pass * rows_in_pass < rows_left_) copy_async<16>(to, from, valid_bytes);
    }
  }

  const u16* a_;
  const char* b_[strips];
  i64 a_pass_stride_;
  int rows_left_, k_left_;
  char *codes_, *a_written_[distinct_passes], *a_read_[2];  ///< In the first stage.
};

/// A scale, and what the converter adds for a zero point. Each word has that of a lane's first column of a strip in its
/// low half, and that of its second in the high half.
struct GroupFactors {
  u32 scales, offsets;
};

/// A warp's scales and zero points. The four lanes that have the same columns each load and convert those of one step
/// in four, four steps ahead, and hand them to the others.
template <Geometry G>
class WarpScales {
 public:
  WarpScales(const Arguments& args, const WorkTile& work) : scales_(args, work), work_(work) {}

  void prefetch() const {
    each_offset(0, [&](int /*strip*/, int part, int /*half*/, i64 offset) {
      if (part > 0) return;
      prefetch_line(&scales_.scale_at(offset));
      if constexpr (has_zeros) prefetch_line(&scales_.zero_at(offset));
    });
  }

  /// Asks for those of the four steps from `step` on.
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
    for (int i = 0; i < strips * parts; ++i) held_[i % strips][i / strips] = converted(loaded_[i % strips][i / strips]);
    load(step + 4);
  }

  /// For a part of the current step. All lanes call it together.
  GroupFactors factors(int strip, int part) const {
    const GroupFactors& held = held_[strip][part];
    return {parts > 0 ? __shfl_sync(all_lanes, held.scales, holder_, 4) : 0,
            has_zeros ? __shfl_sync(all_lanes, held.offsets, holder_, 4) : offsets_of(usual_zero, usual_zero)};
  }

 private:
  using Converter = WeightConverter<G.traits.input, G.traits.b.type>;
  using Scales = InputScales<G.traits, true, G.order()>;
  using Scale = typename Scales::Scale;
  using ScaleBits = Bits<sizeof(Scale)>;
  static constexpr int strips = G.strips(), parts = G.scales_in_step(), usual_zero = Converter::usual_zero;
  static constexpr bool has_zeros = Scales::traits.has_zeros;

  /// A word for each, since packing them would wait for the loads.
  struct Loaded {
    u32 scale[2], zero[2];
  };

  template <class Body>
  __forceinline__ void each_offset(int step, const Body& body) const {
    if constexpr (parts > 0) {
      const int lane = threadIdx.x % 32, k = (work_.first_step + step + lane % 4) * G.tile_k;
#pragma unroll
      for (int i = 0; i < 2 * strips * parts; ++i) {
        const int part = i % parts, octet = i / parts;
        body(octet / 2, part, octet % 2,
             scales_.row_offset(warp_column<G>() + 8 * octet + lane / 4) +
                 scales_.k_offset(k + part * (G.tile_k / parts)));
      }
    }
  }

  static u32 offsets_of(u32 first, u32 second) {
    return Converter::rounded(Converter::offset(0, first), Converter::offset(1, second));
  }

  static GroupFactors converted(const Loaded& loaded) {
    const auto scale = [&](int half) { return bit_cast<Scale>(static_cast<ScaleBits>(loaded.scale[half])); };
    return {Converter::rounded(scale(0), scale(1)), has_zeros ? offsets_of(loaded.zero[0], loaded.zero[1]) : 0};
  }

  Scales scales_;
  const WorkTile& work_;
  Loaded loaded_[strips][greater(parts, 1)] = {};
  GroupFactors held_[strips][greater(parts, 1)] = {};
  int holder_ = 0;
};

}  // namespace tiletune::gemm::weight_only
