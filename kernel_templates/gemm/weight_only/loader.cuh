// What a team of warps loads into its ring of stages: activations and codes.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/device/kept.cuh"
#include "kernel_templates/device/load.cuh"
#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/device/prefetch.cuh"
#include "kernel_templates/gemm/common/schedule.cuh"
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

}  // namespace tiletune::gemm::weight_only
