// Sums leave through shared memory, which turns the tensor core's scattered pairs into whole lines of D.
#pragma once

#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/gemm/common/epilogue.cuh"
#include "kernel_templates/gemm/wgmma/multiply.cuh"

namespace tiletune::gemm::wgmma {

/// The place in D of a row of the left operand and one of the right, counted from `first`.
inline Place place_of(Place first, u32 left, u32 right) {
  const int down = geometry.swap ? right : left, along = geometry.swap ? left : right;
  return {first.batch, first.row + down, first.column + along};
}

/// A warpgroup stores a slab patch by patch. A patch is one strip of each warp: all 64 rows of the left operand, by as
/// many of the right one as a line has elements.
class StripWriter {
 public:
  explicit StripWriter(int warp)
      : warp_(warp), patch_(dynamic_shared() + barrier_bytes + warp / 4 * turns * patch_bytes) {}

  /// Finishes and stores a slab, whose part of D starts at `first`.
  __forceinline__ void store(const RingArguments& args, Place first, const float (&sums)[sums_in_slab]) {
    static_for<ceil_div(2 * sums_in_slab, columns)>([&](auto index) {
      constexpr int start = index * columns, count = lesser(columns, 2 * sums_in_slab - start);
      const Place place = place_of(first, 0, start);
      if (geometry.tma_store && lane() == 0) wait_for_tma_stores<turns - 1>();
      meet();
      fill<count>(args.gemm, place, sums + start / 2);
      if (geometry.tma_store) fence_async_proxy();
      meet();
      send<geometry.swap ? count : slab_rows, geometry.swap ? columns : count>(args, place);
    });
  }

  /// Shared memory must stay until TMA has read it.
  void drain() const {
    if (geometry.tma_store && lane() == 0) wait_for_tma_stores<0>();
  }

 private:
  static constexpr int columns = geometry.strip_columns(), turns = geometry.strips_in_warp();
  static constexpr int patch_bytes = 4 * strip_bytes, strips_across = geometry.swap ? slab_rows / columns : 1;

  static u32 lane() { return threadIdx.x % 32; }

  /// Of the threads that fill the same strips.
  void meet() const {
    constexpr int first_barrier = 4;
    geometry.swap || left_in_registers ? sync_threads(first_barrier + warp_ / 4, warpgroup_threads) : __syncwarp();
  }

  /// An element of the patch, whose strips lie one below the other, and then side by side.
  Output* at(u32 row, u32 column) const {
    const u32 line = strips_across == 1 ? row : row + column / columns * (slab_rows / strips_across);
    const u32 along = strips_across == 1 ? column : column % columns;
    return reinterpret_cast<Output*>(patch_ + turn_ * patch_bytes + swizzled(line, along * sizeof(Output)));
  }

  /// Finishes the sums `i` and `i + 1`, which are side by side in D unless the operands are swapped.
  static Vector<Output, 2> finish_pair(const Arguments& args, Place first, const float* sums, int i) {
    const auto place = [&](int of) { return place_of(first, left_row(of / 2 % 2), right_row(of)); };
    if (!geometry.swap) return finish<2>(args, place(i), {sums[i], sums[i + 1]});
    Vector<Output, 2> pair;
    narrow(unrounded<1>(args, place(i), {sums[i]})[0], unrounded<1>(args, place(i + 1), {sums[i + 1]})[0], pair);
    return pair;
  }

  /// Puts the results for `Count` rows of the right operand into the patch.
  template <int Count>
  __forceinline__ void fill(const Arguments& args, Place first, const float* sums) const {
    const auto element = [this](u32 left, u32 right) { return geometry.swap ? at(right, left) : at(left, right); };
    if constexpr (sizeof(Output) == 2) {
      const u32 line = lane() % 8, left = warp_ % 4 * 16 + lane() / 8 % 2 * 8, right = lane() / 16 * 8;
#pragma unroll
      for (int i = 0; i < Count / 2; i += 8) {
        Vector<Vector<Output, 2>, 4> pairs;
#pragma unroll
        for (int j = 0; j < 4; ++j) pairs[j] = finish_pair(args, first, sums, i + 2 * j);
        store_matrices<geometry.swap>(
            geometry.swap ? element(left, 2 * i + right + line) : element(left + line, 2 * i + right),
            bit_cast<Vector<u32, 4>>(pairs));
      }
    } else {
#pragma unroll
      for (int i = 0; i < Count / 2; i += 2) {
        const Vector<Output, 2> pair = finish_pair(args, first, sums, i);
        Output* to = element(left_row(i / 2 % 2), right_row(i));
        if (geometry.swap) {
          *to = pair[0];
          *element(left_row(i / 2 % 2), right_row(i + 1)) = pair[1];
        } else {
          vector_at<2>(to) = pair;
        }
      }
    }
  }

  /// Writes this warp's strip of a patch with `Rows` rows, `Width` elements in each strip.
  template <int Rows, int Width>
  __forceinline__ void send(const RingArguments& args, Place first) {
    constexpr int strips_down = 4 / strips_across;
    const int row = warp_ % strips_down * strip_rows, column = warp_ % 4 / strips_down * columns;
    const Place place{first.batch, first.row + row, first.column + column};
    const bool filled = Rows == strips_down * strip_rows || row < Rows;
    const char* strip = reinterpret_cast<const char*>(at(row, column));
    if constexpr (geometry.tma_store && Width == columns) {
      // Waiting for a turn counts stores, so a warp that skips one must have none pending.
      if (lane() == 0) filled ? tma_store(args.d, strip, place.column, place.row, place.batch) : drain();
      turn_ = (turn_ + 1) % turns;
    } else if (filled) {
      copy_out<Width>(args.gemm, place, strip);
    }
  }

  /// For a D that TMA cannot address, and for a last strip that is narrower than its box.
  template <int Width>
  static __forceinline__ void copy_out(const Arguments& args, Place first, const char* strip) {
    constexpr int width = form.output_vector, lanes_in_row = lesser(32, columns / width), rows = 32 / lanes_in_row;
    const int row = lane() / lanes_in_row, rows_left = static_cast<int>(args.m) - first.row - row;
#pragma unroll
    for (int start = 0; start < Width; start += lanes_in_row * width) {
      const int column = start + lane() % lanes_in_row * width;
      if (column >= Width || first.column + column >= static_cast<int>(args.n)) continue;
      Output* to = element_at<Output>(args.d, first.batch, first.row + row, first.column + column);
#pragma unroll
      for (int down = 0; down < strip_rows; down += rows, to += rows * args.d.ld) {
        const auto* from = reinterpret_cast<const Output*>(strip + swizzled(row + down, column * sizeof(Output)));
        const auto piece = vector_at<width>(from);
        if (down < rows_left) vector_at<width>(to) = piece;
      }
    }
  }

  int warp_;
  char* patch_;
  int turn_ = 0;
};

/// Stores a slab, whose part of D starts at `first`, as one split's partial sums.
__forceinline__ void store_partial_slab(const Arguments& args, int split, Place first,
                                        const float (&sums)[sums_in_slab]) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const Place place = place_of(first, left_row(which), right_row(0));
    const int rows_left = static_cast<int>(args.m) - place.row, columns_left = static_cast<int>(args.n) - place.column;
    const int room = geometry.swap ? (columns_left > 0 ? rows_left : 0) : (rows_left > 0 ? columns_left : 0);
    float* to = partial_at(args, split, place);
#pragma unroll
    for (int i = 2 * which; i < sums_in_slab; i += 4) {
      const int ahead = i / 4 * 8;
      if (geometry.swap) {
        if (ahead < room) to[ahead * args.partial.ld] = sums[i];
        if (ahead + 1 < room) to[(ahead + 1) * args.partial.ld] = sums[i + 1];
      } else if (ahead < room) {
        vector_at<2>(to + ahead) = {sums[i], sums[i + 1]};
      }
    }
  }
}

}  // namespace tiletune::gemm::wgmma
