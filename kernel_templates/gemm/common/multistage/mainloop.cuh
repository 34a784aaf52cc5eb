// The main loop of the families whose threads load their own tiles.
#pragma once

#include "kernel_templates/device/async_copy.cuh"
#include "kernel_templates/device/load.cuh"
#include "kernel_templates/gemm/common/multistage/geometry.hpp"
#include "kernel_templates/gemm/common/schedule.cuh"

namespace tiletune::gemm {

/// Brings one input's tiles into shared memory, step after step along k. What lies outside the matrix becomes zero.
template <class T, TileCopy Copy, Load Path>
class TileLoader {
 public:
  TileLoader(const MatrixBatch& matrices, const TextureView* texture, int batch, int row, int k, int rows)
      : matrices_(matrices), texture_(texture), rows_(rows) {
    constexpr TileCopy copy = Copy;
    line_ = threadIdx.x / copy.lanes();
    along_ = threadIdx.x % copy.lanes() * copy.vector;
    const int own_row = source_row(row) + source_row(copy.k_major ? line_ : along_);
    rows_left_ = rows - own_row;
    has_all_rows_ = source_row(row) + source_row(copy.tile.rows - 1) < rows;
    next_ = copy.k_major ? matrices.at<T>(batch, own_row, k + along_) : matrices.at<T>(batch, k + line_, own_row);
  }

  bool has_all_rows() const { return has_all_rows_; }

  /// Starts to load the next tile, or one of its `Parts`. Unless it is `Ragged`, all of it is inside the matrix.
  template <bool Ragged, int Part = 0, int Parts = 1>
  void fetch(T* tile, int k_left) {
    constexpr TileCopy copy = Copy;
    const int own_k_left = k_left - (copy.k_major ? along_ : line_);
    each_copy([&](int i, int down, int ahead) {
      if (i * Parts / copies != Part) return;
      const int row = source_row(copy.k_major ? down : ahead), k = copy.k_major ? ahead : down;
      const T* from = copy.k_major ? next_ + row * matrices_.ld + k : next_ + k * matrices_.ld + row;
      const bool inside = !Ragged || (row < rows_left_ && k < own_k_left);
      if constexpr (Path == Load::async) {
        copy_async<piece_bytes>(copy.at(tile, line_, along_, down, ahead), from, inside ? piece_bytes : 0);
      } else {
        held_[i] = inside ? load(from) : Piece{};
      }
    });
    if (Part == Parts - 1) next_ += copy.k_major ? copy.tile.depth : copy.tile.depth * matrices_.ld;
  }

  /// Writes the tile last fetched from registers to shared memory.
  void store_shared(T* tile) const {
    constexpr TileCopy copy = Copy;
    each_copy([&](int i, int down, int ahead) {
      if constexpr (transposes) {
#pragma unroll
        for (int e = 0; e < copy.vector; ++e) *copy.at(tile, line_, along_, down, ahead + e) = held_[i][e];
      } else {
        vector_at<Copy.vector>(copy.at(tile, line_, along_, down, ahead)) = held_[i];
      }
    });
  }

 private:
  using Piece = Vector<T, Copy.vector>;
  static constexpr int copies = Copy.copies(), piece_bytes = Copy.vector_bytes();
  static constexpr bool transposes = Copy.transposes();

  int source_row(int place) const {
    constexpr ColumnOrder order = Copy.order;
    return order.column(place, rows_);
  }

  /// Calls `body(i, lines down, elements ahead)` for each of this thread's pieces of a tile.
  template <class Body>
  __forceinline__ void each_copy(const Body& body) const {
    constexpr TileCopy copy = Copy;
    if (copy.lines_in_pass() > copy.lines() && line_ >= copy.lines()) return;
#pragma unroll
    for (int i = 0; i < copies; ++i) {
      body(i, i / copy.repeats() * copy.lines_in_pass(), i % copy.repeats() * copy.lanes() * copy.vector);
    }
  }

  Piece load(const T* from) const {
    if constexpr (Path == Load::texture) {
      return load_texture<T, Copy.vector>(*texture_, from - static_cast<const T*>(matrices_.data));
    } else {
      return load_global<Path, Copy.vector>(from);
    }
  }

  const MatrixBatch& matrices_;
  const TextureView* texture_;
  const T* next_;
  int rows_, rows_left_, line_, along_;
  bool has_all_rows_;
  Piece held_[copies] = {};
};

/// Keeps a block's ring of stages full.
template <class T, Pipeline P>
class StageLoader {
 public:
  StageLoader(const Arguments& args, const WorkTile& work, const TextureView* a_texture, const TextureView* b_texture)
      : a_(args.a, a_texture, work.batch, work.row, work.first_step * depth, work.row_end),
        b_(args.b, b_texture, work.batch, work.column, work.first_step * depth, args.n),
        k_left_(lesser(work.steps * depth, static_cast<int>(args.k) - work.first_step * depth)),
        has_all_rows_(a_.has_all_rows() && b_.has_all_rows()) {}

  /// Starts to load the next step, if there is one, for `stage`.
  void fetch(T* stage) {
    if (has_all_rows_ && k_left_ >= depth) {
      a_.template fetch<false>(stage, k_left_);
      b_.template fetch<false>(stage + b_offset, k_left_);
    } else if (k_left_ > 0) {
      a_.template fetch<true>(stage, k_left_);
      b_.template fetch<true>(stage + b_offset, k_left_);
    }
    k_left_ -= depth;
    if constexpr (P.path == Load::async) commit_copies();
  }

  /// The same for one of the `copy_parts`. Several parts have no branch, so that they can mingle with the products, and
  /// so they fill the steps beyond the last with zeros.
  template <int Part>
  void fetch_part(T* stage) {
    constexpr int parts = P.copy_parts;
    if constexpr (parts == 1 && Part == 0) {
      fetch(stage);
    } else if constexpr (Part < parts) {
      static_assert(P.path == Load::async);
      a_.template fetch<true, Part, parts>(stage, k_left_);
      b_.template fetch<true, Part, parts>(stage + b_offset, k_left_);
      if constexpr (Part == parts - 1) {
        k_left_ -= depth;
        commit_copies();
      }
    }
  }

  /// Completes this thread's share of `stage`, after which `Later` more have been fetched.
  template <int Later>
  void finish(T* stage) const {
    if constexpr (P.path == Load::async) {
      wait_for_copies<Later>();
    } else {
      static_assert(Later == 0, "registers hold one stage");
      a_.store_shared(stage);
      b_.store_shared(stage + b_offset);
    }
  }

  static constexpr int depth = P.a.tile.depth, b_offset = P.a.tile.elements();

 private:
  TileLoader<T, P.a, P.path> a_;
  TileLoader<T, P.b, P.path> b_;
  int k_left_;
  bool has_all_rows_;
};

/// Multiplies all of one `WorkTile`. A `Multiplier` cuts a step into `slices` of k, and has `load<slice>(a, b)`, from
/// shared memory to registers, and `multiply<slice>()`. Each slice is loaded while the one before it is multiplied.
template <class T, Pipeline P, class Multiplier>
__forceinline__ void run_mainloop(StageLoader<T, P>& loader, int steps, Multiplier& multiplier) {
  constexpr int stages = P.stages, stage_elements = P.stage_elements(), b_offset = StageLoader<T, P>::b_offset;
  constexpr int slices = Multiplier::slices;
  static_assert(P.copy_parts <= slices);
  T* const ring = dynamic_shared<T>();

#pragma unroll 1
  for (int stage = 0; stage < stages - 1; ++stage) loader.fetch(ring + stage * stage_elements);
  loader.template finish<stages - 2>(ring);
  T* filling = ring + (stages - 1) * stage_elements;
  loader.template fetch_part<0>(filling);
  __syncthreads();
  multiplier.template load<0>(ring, ring + b_offset);

  int offset = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    T* const stage = ring + offset;
    static_for<slices - 1>([&](auto slice) {
      multiplier.template load<slice + 1>(stage, stage + b_offset);
      loader.template fetch_part<slice + 1>(filling);
      multiplier.template multiply<slice>();
    });
    offset = offset == (stages - 1) * stage_elements ? 0 : offset + stage_elements;
    loader.template finish<stages - 2>(ring + offset);
    __syncthreads();  // the next stage is whole, and this one is in registers
    multiplier.template load<0>(ring + offset, ring + offset + b_offset);
    filling = stage;
    loader.template fetch_part<0>(filling);
    multiplier.template multiply<slices - 1>();
  }
  if constexpr (P.copy_parts > 1) {  // the zeros must land before shared memory has another use
    commit_copies();
    wait_for_copies<0>();
  }
}

/// All that one block does. The `Multiplier` also has `store(args, work)`, and if it reads global memory itself,
/// `start(args, work)`.
template <class T, Pipeline P, class Multiplier>
__forceinline__ void run_multistage_block(const Arguments& args, const TextureView* a_texture,
                                          const TextureView* b_texture) {
  if constexpr (P.grouped) {
    follow_previous_kernel(args);
    if (threadIdx.x < 32) GroupSchedule::fill_table(args, P.a.tile.rows);
    __syncthreads();
  }
  const Schedule<P.grouped> schedule(args, P.a.tile.rows, P.b.tile.rows, P.a.tile.depth);
#pragma unroll 1
  for (u32 index = blockIdx.x; index < schedule.size(); index += gridDim.x) {
    const WorkTile work = schedule[index];
    StageLoader<T, P> loader(args, work, a_texture, b_texture);
    Multiplier multiplier;
    if constexpr (!P.grouped) follow_previous_kernel(args);
    if constexpr (requires { multiplier.start(args, work); }) multiplier.start(args, work);
    run_mainloop(loader, work.steps, multiplier);
    multiplier.store(args, work);
    if (!P.grouped) return;
    __syncthreads();  // before the stages are filled again
  }
}

}  // namespace tiletune::gemm
