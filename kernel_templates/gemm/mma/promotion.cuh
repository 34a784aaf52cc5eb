// The tensor core keeps about 13 bits of a sum of fp8, so each step's leaves it for a total in f32. Blocks' scales
// apply on the way.
#pragma once

#include "kernel_templates/gemm/common/scales.cuh"
#include "kernel_templates/gemm/mma/geometry.hpp"

namespace tiletune::gemm::mma {

/// Adds promotion to a `Multiplier`, which has the warp's `acc_`, and its `row_` and `column_` in the tile.
template <Geometry G, class Multiplier>
class Promoting : public Multiplier {
 public:
  void start(const Arguments& args, const WorkTile& work) {
    args_ = &args;
    work_ = work;
    load_scales();
  }

  template <int Slice>
  void multiply() {
    Multiplier::template multiply<Slice>();
    if constexpr (Slice + 1 == Multiplier::slices) {
      promote();
      ++work_.first_step;
      load_scales();
    }
  }

  void store(const Arguments& args, const WorkTile& work) const { this->store_sums(args, work, totals_); }

 private:
  using RowScales = InputScales<G.traits, false>;
  using ColumnScales = InputScales<G.traits, true, G.order()>;
  static constexpr int rows = G.warp_m / 16, columns = G.warp_n / 8;
  static constexpr int row_scales = G.row_scales(), column_scales = G.column_scales();
  static constexpr bool rows_share = G.rows_share_scale(), columns_share = G.columns_share_scale();

  /// Asks for the scales of `work_`'s first step, a whole step before `promote` needs them.
  void load_scales() {
    const auto load = [&]<class Scales>(const Scales& scales, int place, typename Scales::Scale& to) {
      if constexpr (Scales::traits.exist())
        to = scales.scale_at(scales.row_offset(place) + scales.k_offset(work_.first_step * G.tile_k));
    };
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < row_scales; ++i)
      load(RowScales(*args_, work_), this->row_ + (rows_share ? 0 : 8 * i + lane / 4), of_row_[i]);
#pragma unroll
    for (int j = 0; j < column_scales; ++j) {
      const int column = columns_share ? j * G.warp_n / 2 : j / 2 * 8 + lane % 4 * 2 + j % 2;
      load(ColumnScales(*args_, work_), this->column_ + column, of_column_[j]);
    }
  }

  void promote() {
#pragma unroll
    for (int at = 0; at < rows * columns * 4; ++at) {
      const int i = at / 4 / columns, j = at / 4 % columns, e = at % 4;
      float scale = RowScales::traits.exist() ? widen(of_row_[rows_share ? 0 : 2 * i + e / 2]) : 1;
      if (ColumnScales::traits.exist()) scale *= widen(of_column_[columns_share ? 2 * j / columns : 2 * j + e % 2]);
      totals_[i][j][e] = fma(this->acc_[i][j][e], scale, totals_[i][j][e]);
      this->acc_[i][j][e] = 0;
    }
  }

  const Arguments* args_;
  WorkTile work_;
  typename RowScales::Scale of_row_[row_scales] = {};
  typename ColumnScales::Scale of_column_[column_scales] = {};
  float totals_[rows][columns][4] = {};
};

}  // namespace tiletune::gemm::mma
