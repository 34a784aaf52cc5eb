// Where a main loop finds the scales of a quantised input.
#pragma once

#include "kernel_templates/device/types.cuh"
#include "kernel_templates/gemm/common/schedule.cuh"

namespace tiletune::gemm {

/// Those of A or of B, for one tile, whose rows lie in that `Order`. B's rows are its columns.
template <Traits T, bool IsB, ColumnOrder Order = ColumnOrder{}>
class InputScales {
 public:
  static constexpr ScaleTraits traits = (IsB ? T.b : T.a).scales;
  using Scale = type_of<traits.type>;

  InputScales(const Arguments& args, const WorkTile& work)
      : scales_(IsB ? args.b_scales : args.a_scales),
        batch_offset_(work.batch * scales_.batch_stride),
        first_(IsB ? work.column : work.row),
        end_(IsB ? static_cast<int>(args.n) : work.row_end),
        last_k_(static_cast<int>(args.k) - 1) {}

  /// Of the scales of a row of the tile. Rows and values of k beyond the input have those of its last.
  i64 row_offset(int place) const {
    constexpr ColumnOrder order = Order;
    constexpr u32 across = traits.across;
    return batch_offset_ +
           lesser(order.column(first_, end_) + order.column(place, end_), end_ - 1) / across * scales_.across_stride;
  }
  i64 k_offset(int k) const {
    constexpr u32 along_k = traits.along_k;
    return lesser(k, last_k_) / along_k * scales_.k_stride;
  }

  const Scale& scale_at(i64 offset) const { return static_cast<const Scale*>(scales_.data)[offset]; }
  const u8& zero_at(i64 offset) const { return scales_.zeros[offset]; }

 private:
  const BlockScales& scales_;
  i64 batch_offset_;
  int first_, end_, last_k_;
};

}  // namespace tiletune::gemm
