// The epilogue runs where the accumulators are. Its one output leaves through shared memory, which turns the tensor
// core's scattered pairs into whole lines of D.
#pragma once

#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/gemm/common/epilogue.cuh"
#include "kernel_templates/gemm/wgmma/mainloop.cuh"

namespace tiletune::gemm::wgmma {

/// A warpgroup stores a slab patch by patch. A patch is one strip of each warp: all 64 rows of the left operand, by as
/// many of the right one as a line has elements.
template <Geometry G, class Epilogue>
class SlabWriter {
 public:
  explicit SlabWriter(int warp)
      : warp_(warp), patch_(dynamic_shared() + barrier_bytes + warp / 4 * buffers * patch_bytes) {}

  static void prepare(const Arguments& /*args*/, const WorkTile& /*work*/) {}

  /// Finishes and stores a warpgroup's slabs, which start at `slab` of the tile.
  __forceinline__ void store(const RingArguments& args, const WorkTile& work, int slab,
                             const float (&acc)[G.slabs()][G.acc_in_slab()]) {
#pragma unroll
    for (int s = 0; s < slabs; ++s) {
      const Coord first = coord_of<G>(work, (slab + s) * slab_rows, 0);
      if (Epilogue::is_split(args.gemm)) {
        store_partial(args.gemm, work.split, first, acc[s]);
      } else {
        store_slab(args, first, acc[s]);
      }
    }
  }

  /// Shared memory must stay until TMA has read it.
  void drain() const {
    if (tma && lane() == 0) wait_for_tma_stores<0>();
  }

 private:
  using Output = typename Epilogue::Output;
  static constexpr bool swapped = G.swap_ab, tma = G.tma_store, left_in_registers = G.left_in_registers();
  static constexpr int acc_in_slab = G.acc_in_slab(), columns = G.strip_columns(), buffers = G.strips_in_warp();
  static constexpr int slabs = G.slabs(), patch_bytes = 4 * strip_bytes,
                       strips_across = swapped ? slab_rows / columns : 1;

  static u32 lane() { return threadIdx.x % 32; }

  /// The slab's part of D starts at `first`.
  __forceinline__ void store_slab(const RingArguments& args, Coord first, const float (&acc)[G.acc_in_slab()]) {
    static_for<ceil_div(2 * acc_in_slab, columns)>([&](auto index) {
      constexpr int start = index * columns, count = lesser(columns, 2 * acc_in_slab - start);
      const Coord coord = coord_of<G>(first, 0, start);
      if (tma && lane() == 0) wait_for_tma_stores<buffers - 1>();
      sync_writers();
      fill<count>(args.gemm, coord, acc + start / 2);
      if (tma) fence_async_proxy();
      sync_writers();
      send<swapped ? count : slab_rows, swapped ? columns : count>(args, coord);
    });
  }

  /// As one split's partial sums.
  static __forceinline__ void store_partial(const Arguments& args, int split, Coord first,
                                            const float (&acc)[G.acc_in_slab()]) {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const Coord coord = coord_of<G>(first, left_row<G>(which), right_row(0));
      const int rows_left = coord.row_end - coord.row;
      const int columns_left = static_cast<int>(args.n) - coord.column;
      const int room = swapped ? (columns_left > 0 ? rows_left : 0) : (rows_left > 0 ? columns_left : 0);
      float* to = Epilogue::partial_at(args, split, coord);
#pragma unroll
      for (int i = 2 * which; i < acc_in_slab; i += 4) {
        const int ahead = i / 4 * 8;
        if (swapped) {
          if (ahead < room) to[ahead * args.partial.ld] = acc[i];
          if (ahead + 1 < room) to[(ahead + 1) * args.partial.ld] = acc[i + 1];
        } else if (ahead < room) {
          vector_at<2>(to + ahead) = {acc[i], acc[i + 1]};
        }
      }
    }
  }

  /// Of the threads that fill the same strips.
  void sync_writers() const {
    constexpr int first_barrier = 4;
    if (!swapped && !left_in_registers) return __syncwarp();
    sync_threads(first_barrier + warp_ / 4, warpgroup_threads);
  }

  /// An element of the patch, whose strips lie one below the other, and then side by side.
  Output* at(u32 row, u32 column) const {
    const u32 line = strips_across == 1 ? row : row + column / columns * (slab_rows / strips_across);
    const u32 along = strips_across == 1 ? column : column % columns;
    return reinterpret_cast<Output*>(patch_ + buffer_ * patch_bytes + swizzled(line, along * sizeof(Output)));
  }

  /// Finishes the accumulators `i` and `i + 1`, which are side by side in D unless the operands are swapped.
  static Vector<Output, 2> finish_pair(const Arguments& args, Coord first, const float* acc, int i) {
    const auto coord = [&](int of) { return coord_of<G>(first, left_row<G>(of / 2 % 2), right_row(of)); };
    const auto result = [&](int of, const auto& sums) {
      return Epilogue::results(args, coord(of), Epilogue::sums_in(sums)).of[0];
    };
    Vector<Output, 2> pair;
    if constexpr (swapped) {
      narrow(result(i, Vector<float, 1>{acc[i]})[0], result(i + 1, Vector<float, 1>{acc[i + 1]})[0], pair);
    } else {
      const Vector<float, 2> both = result(i, Vector<float, 2>{acc[i], acc[i + 1]});
      narrow(both[0], both[1], pair);
    }
    return pair;
  }

  /// Puts the results for `Count` rows of the right operand into the patch.
  template <int Count>
  __forceinline__ void fill(const Arguments& args, Coord first, const float* acc) const {
    const auto element = [this](u32 left, u32 right) { return swapped ? at(right, left) : at(left, right); };
    if constexpr (sizeof(Output) == 2) {
      const u32 line = lane() % 8, left = warp_ % 4 * 16 + lane() / 8 % 2 * 8, right = lane() / 16 * 8;
#pragma unroll
      for (int i = 0; i < Count / 2; i += 8) {
        Vector<Vector<Output, 2>, 4> pairs{};
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          if (i + 2 * j < Count / 2) pairs[j] = finish_pair(args, first, acc, i + 2 * j);
        }
        store_matrices<swapped>(swapped ? element(left, 2 * i + right + line) : element(left + line, 2 * i + right),
                                bit_cast<Vector<u32, 4>>(pairs));
      }
    } else {
#pragma unroll
      for (int i = 0; i < Count / 2; i += 2) {
        const Vector<Output, 2> pair = finish_pair(args, first, acc, i);
        Output* to = element(left_row<G>(i / 2 % 2), right_row(i));
        if (swapped) {
          *to = pair[0];
          *element(left_row<G>(i / 2 % 2), right_row(i + 1)) = pair[1];
        } else {
          vector_at<2>(to) = pair;
        }
      }
    }
  }

  /// Writes this warp's strip of a patch with `Rows` rows, `Width` elements in each strip.
  template <int Rows, int Width>
  __forceinline__ void send(const RingArguments& args, Coord first) {
    constexpr int strips_down = 4 / strips_across;
    const int row = warp_ % strips_down * strip_rows, column = warp_ % 4 / strips_down * columns;
    constexpr bool ends_in_strip = Rows % strip_rows != 0, may_end_early = G.traits.grouped || ends_in_strip;
    Coord coord = first.moved(row, column);
    if constexpr (ends_in_strip) coord.row_end = lesser(coord.row_end, first.row + Rows);
    const bool filled = Rows == strips_down * strip_rows || row < Rows;
    const char* strip = reinterpret_cast<const char*>(at(row, column));
    if constexpr (tma && Width == columns) {
      // TMA stops at the end of D, but not at the end of a group or of the tile.
      const bool by_tma = filled && (!may_end_early || coord.row + strip_rows <= coord.row_end);
      // Waiting for a buffer counts stores, so a warp that skips one must have none pending.
      if (lane() == 0) {
        if (by_tma) tma_store(args.arrays[0], strip, coord.column, coord.row, G.traits.grouped ? 0 : coord.batch);
        if (!by_tma) drain();
      }
      if (may_end_early && filled && !by_tma) copy_out<Width>(args.gemm, coord, strip);
      buffer_ = (buffer_ + 1) % buffers;
    } else if (filled) {
      copy_out<Width>(args.gemm, coord, strip);
    }
  }

  /// For a D that TMA cannot address, and for a last strip that is narrower than its box.
  template <int Width>
  static __forceinline__ void copy_out(const Arguments& args, Coord first, const char* strip) {
    constexpr int width = G.traits.output_vector, lanes_in_row = lesser(32, columns / width), rows = 32 / lanes_in_row;
    const int row = lane() / lanes_in_row, rows_left = first.row_end - first.row - row;
#pragma unroll
    for (int start = 0; start < Width; start += lanes_in_row * width) {
      const int column = start + lane() % lanes_in_row * width;
      if (column >= Width || first.column + column >= static_cast<int>(args.n)) continue;
      Output* to = args.d().at<Output>(first.batch, first.row + row, first.column + column);
#pragma unroll
      for (int down = 0; down < strip_rows; down += rows, to += rows * args.d().ld) {
        const auto* from = reinterpret_cast<const Output*>(strip + swizzled(row + down, column * sizeof(Output)));
        const auto piece = vector_at<width>(from);
        if (down < rows_left) vector_at<width>(to) = piece;
      }
    }
  }

  int warp_;
  char* patch_;
  int buffer_ = 0;
};

}  // namespace tiletune::gemm::wgmma
