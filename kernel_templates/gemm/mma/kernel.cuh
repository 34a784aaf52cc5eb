// GEMM with each warp's own tensor-core instructions: f64, tf32, and the 16-bit and 8-bit types, on sm_80 and later.
#include "kernel_templates/device/mma.cuh"
#include "kernel_templates/gemm/common/multistage/mainloop.cuh"
#include "kernel_templates/gemm/common/reduce.cuh"
#include "kernel_templates/gemm/common/repack.cuh"
#include "kernel_templates/gemm/mma/promotion.cuh"
#include "kernel_templates/gemm/mma/staged_store.cuh"

namespace tiletune::gemm::mma {

using Epilogue = FusedEpilogue<geometry.traits, Formula>;
using Accumulator = Epilogue::Accumulator;
using Sum = select_t<geometry.traits.input == Type::i8, int, Accumulator>;  ///< In the tensor core.
using Multiplicand = type_of<geometry.traits.multiplicand()>;
using Word = select_t<geometry.traits.input == Type::f64, double, u32>;
constexpr int words_in_row = geometry.mma_k() * sizeof(Multiplicand) / sizeof(Word) / 4;

/// A lane's part of one slice of a warp's `Rows` rows.
template <SharedTile Tile, int Rows, bool IsA>
struct WarpFragment {
  Word word[Rows / 8][words_in_row];

  void load(const Multiplicand* from, int first_row, int k) {
    constexpr SharedTile tile = Tile;
    const TileCoord own = coord_of_lane(tile, IsA, threadIdx.x % 32);
#pragma unroll
    for (int row = 0; row < Rows; row += 16) {
      if constexpr (loads_by_matrix(tile)) {
        const auto four = load_matrices<!tile.k_major>(tile.at(from, first_row + own.row, own.k, row, k));
#pragma unroll
        for (int i = 0; i < 4; ++i) word[row / 8 + (IsA ? i % 2 : i / 2)][IsA ? i / 2 : i % 2] = prepared(four[i]);
      } else {
#pragma unroll
        for (int i = 0; i < 2 * words_in_row; ++i) {
          const Multiplicand* element = tile.at(from, first_row + own.row, own.k, row + i % 2 * 8, k + i / 2 * 4);
          word[row / 8 + i % 2][i / 2] = prepared(*reinterpret_cast<const Word*>(element));
        }
      }
    }
  }

  static Word prepared(Word raw) { return geometry.traits.input == Type::f32 ? round_to_tf32(raw) : raw; }
};

template <class T>
inline void multiply_16_by_8(Sum (&acc)[4], const T& top, const T& bottom, const T& b) {
  if constexpr (sizeof(top[0]) == 8 && geometry.instruction == Instruction::m8n8k4) {
    mma_8_rows(acc[0], acc[1], top[0], b[0]);
    mma_8_rows(acc[2], acc[3], bottom[0], b[0]);
  } else if constexpr (sizeof(Multiplicand) == 1) {
    tiletune::mma(type_of<geometry.traits.a.type>{}, type_of<geometry.traits.b.type>{}, acc, top, bottom, b);
  } else {
    tiletune::mma(Multiplicand{}, acc, top, bottom, b);
  }
}

class Multiplier {
 public:
  static constexpr int slices = geometry.slices();
  static_assert(slices % 2 == 0, "the two sets of operands alternate across steps");

  Multiplier() {
    const int warp = threadIdx.x / 32, warps_n = geometry.tile_n / geometry.warp_n;
    row_ = warp / warps_n * geometry.warp_m;
    column_ = warp % warps_n * geometry.warp_n;
  }

  template <int Slice>
  void load(const Multiplicand* a_tile, const Multiplicand* b_tile) {
    constexpr int k = Slice * geometry.mma_k();
    a_[Slice % 2].load(a_tile, row_, k);
    b_[Slice % 2].load(b_tile, column_, k);
  }

  template <int Slice>
  void multiply() {
    const auto& a = a_[Slice % 2].word;
    const auto& b = b_[Slice % 2].word;
#pragma unroll
    for (int i = 0; i < rows; ++i) {
#pragma unroll
      for (int j = 0; j < columns; ++j) multiply_16_by_8(acc_[i][j], a[2 * i], a[2 * i + 1], b[j]);
    }
  }

  void store(const Arguments& args, const WorkTile& work) const { store_sums(args, work, acc_); }

 protected:
  static constexpr int rows = geometry.warp_m / 16, columns = geometry.warp_n / 8;

  /// The sums of i8 are exact, and are rounded once.
  void store_sums(const Arguments& args, const WorkTile& work, const int (&whole)[rows][columns][4]) const {
    Accumulator sums[rows][columns][4];
#pragma unroll
    for (int i = 0; i < rows * columns * 4; ++i)
      sums[i / 4 / columns][i / 4 % columns][i % 4] = whole[i / 4 / columns][i / 4 % columns][i % 4];
    store_sums(args, work, sums);
  }

  /// A template, so that f64 kernels never see the staged store.
  template <Geometry G = geometry>
  void store_sums(const Arguments& args, const WorkTile& work, const Accumulator (&sums)[rows][columns][4]) const {
    if constexpr (G.staged_store) {
      if (!Epilogue::is_split(args)) {
        __syncthreads();  // every thread's copies have landed
        return StagedStore<G, Epilogue>::store(args, work.moved(row_, column_), sums);
      }
    }
    Epilogue::store_mma<(geometry.order().run > 0)>(args, work.split, work.moved(row_, column_), sums);
  }

  int row_, column_;
  WarpFragment<geometry.pipeline().a.tile, geometry.warp_m, true> a_[2];
  WarpFragment<geometry.pipeline().b.tile, geometry.warp_n, false> b_[2];
  Sum acc_[rows][columns][4] = {};
};

extern "C" __global__ void __launch_bounds__(geometry.threads(), geometry.blocks_per_sm())
    TILETUNE_ENTRY(const __grid_constant__ Arguments args) {
  using Warp = select_t<geometry.traits.promotes, Promoting<geometry, Multiplier>, Multiplier>;
  run_multistage_block<Multiplicand, geometry.pipeline(), Warp>(args, nullptr, nullptr);
}

TILETUNE_REPACK_KERNEL(geometry.traits)
TILETUNE_REDUCE_KERNEL(Epilogue)

}  // namespace tiletune::gemm::mma
