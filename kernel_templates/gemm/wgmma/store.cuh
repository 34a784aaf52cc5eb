// A warp's sums leave through shared memory, which turns the tensor core's scattered pairs into whole lines of D.
#pragma once

#include "kernel_templates/device/tma.cuh"
#include "kernel_templates/gemm/common/epilogue.cuh"
#include "kernel_templates/gemm/wgmma/geometry.hpp"

namespace tiletune::gemm::wgmma {

class StripWriter {
 public:
  explicit StripWriter(int warp) : strips_(dynamic_shared() + barrier_bytes + warp * strips * strip_bytes) {}

  /// Finishes and stores the warp's 16 rows of a slab, which start at `first`.
  template <int N>
  __forceinline__ void store(const RingArguments& args, Place first, const float (&sums)[N]) {
    static_for<ceil_div(2 * N, columns)>([&](auto index) {
      constexpr int start = index * columns, width = lesser(columns, 2 * N - start);
      const Place place{first.batch, first.row, first.column + start};
      char* strip = strips_ + turn_ * strip_bytes;
      if (geometry.tma_store && lane() == 0) wait_for_tma_stores<strips - 1>();
      __syncwarp();
      fill<width>(args.gemm, place, sums + start / 2, strip);
      if constexpr (geometry.tma_store && width == columns) {
        fence_async_proxy();
        __syncwarp();
        if (lane() == 0) tma_store(args.d, strip, place.column, place.row, place.batch);
        turn_ = (turn_ + 1) % strips;
      } else {
        __syncwarp();
        copy_out<width>(args.gemm, place, strip);
      }
    });
  }

  /// Shared memory must stay until TMA has read it.
  void drain() const {
    if (geometry.tma_store && lane() == 0) wait_for_tma_stores<0>();
  }

 private:
  static constexpr int columns = geometry.strip_columns(), strips = geometry.strips_in_warp();

  static u32 lane() { return threadIdx.x % 32; }

  /// TMA's 128-byte swizzle, which also spares these accesses any bank conflict.
  static Output* at(char* strip, u32 row, u32 column) {
    return reinterpret_cast<Output*>(strip + row * line_bytes + (column * u32{sizeof(Output)} ^ row % 8 * 16));
  }

  template <int Width>
  static __forceinline__ void fill(const Arguments& args, Place first, const float* sums, char* strip) {
#pragma unroll
    for (int i = 0; i < Width / 2; i += 2) {
      const int row = lane() / 4 + i / 2 % 2 * 8, column = i / 4 * 8 + lane() % 4 * 2;
      const Place place{first.batch, first.row + row, first.column + column};
      vector_at<2>(at(strip, row, column)) = finish<2>(args, place, {sums[i], sums[i + 1]});
    }
  }

  /// For a D that TMA cannot address, and for a last strip that is narrower than its box.
  template <int Width>
  static __forceinline__ void copy_out(const Arguments& args, Place first, char* strip) {
    constexpr int width = form.output_vector, lanes_in_row = lesser(32, columns / width), rows = 32 / lanes_in_row;
    const int row = lane() / lanes_in_row, rows_left = static_cast<int>(args.m) - first.row - row;
#pragma unroll
    for (int start = 0; start < Width; start += lanes_in_row * width) {
      const int column = start + lane() % lanes_in_row * width;
      if (column >= Width || first.column + column >= static_cast<int>(args.n)) continue;
      Output* to = element_at<Output>(args.d, first.batch, first.row + row, first.column + column);
#pragma unroll
      for (int down = 0; down < strip_rows; down += rows, to += rows * args.d.ld) {
        const auto piece = vector_at<width>(at(strip, row + down, column));
        if (down < rows_left) vector_at<width>(to) = piece;
      }
    }
  }

  char* strips_;
  int turn_ = 0;
};

/// Stores the warp's 16 rows of a slab as one split's partial sums.
template <int N>
__forceinline__ void store_partial_rows(const Arguments& args, int split, Place first, const float (&sums)[N]) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Place place{first.batch, first.row + lane / 4 + half * 8, first.column + lane % 4 * 2};
    const int columns_left = place.row < args.m ? static_cast<int>(args.n) - place.column : 0;
    float* to = partial_at(args, split, place);
#pragma unroll
    for (int i = 2 * half; i < N; i += 4) {
      if (i / 4 * 8 < columns_left) vector_at<2>(to + i / 4 * 8) = {sums[i], sums[i + 1]};
    }
  }
}

}  // namespace tiletune::gemm::wgmma
