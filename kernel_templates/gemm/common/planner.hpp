#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "kernel_templates/gemm/common/geometry.hpp"
#include "kernel_templates/model/estimate.hpp"
#include "kernel_templates/model/fitted.hpp"
#include "kernel_templates/plan/plan.hpp"
#include "problems/gemm/product.hpp"

namespace tiletune::gemm {

constexpr std::int64_t most_blocks = (std::int64_t{1} << 31) - 1;

/// The input types that a family accepts, and the unit that multiplies each.
using TypeUnits = std::map<Type, Unit>;

/// What a family's main kernel asks of its inputs. Those that fall short are repacked first.
struct InputNeeds {
  bool aligned_lines = false;
  bool k_major_a = false, k_major_b = false;
  bool split_terms = false;
};

/// An input as the main kernel finds it: the caller's, or its copy in the workspace.
struct InputView {
  Matrix matrix;
  slot::Pointer base;
  std::int64_t term_stride = 0;
};

/// How the product is cut into work: tiles of D, each over one or more splits of k.
struct Tiling {
  int tile_m = 0, tile_n = 0, tile_k = 0;
  std::int64_t rows = 0, columns = 0, steps = 0;
  std::int64_t splits = 1, steps_in_split = 0;
  std::int64_t work = 0;       ///< Tiles times splits times batches, in a typical call.
  std::int64_t most_work = 0;  ///< With the groups that take the most.
};

/// What all families share of a Plan: the repacking before the main launch, its arguments, and the reduction after.
class Planner {
 public:
  Planner(const std::string& family, const Product& product, Target target, InputNeeds needs, const TypeUnits& units);

  [[nodiscard]] const Product& product() const { return product_; }
  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] Unit unit() const { return unit_; }
  [[nodiscard]] bool repacks() const { return repacked_bytes_ > 0; }
  [[nodiscard]] const InputView& a() const { return a_; }
  [[nodiscard]] const InputView& b() const { return b_; }
  /// That a block needs in shared memory.
  [[nodiscard]] int group_table_bytes() const { return product_.group_ends.size() * sizeof(GroupEnd); }

  /// What the epilogue costs.
  [[nodiscard]] int matrices_read() const { return matrices_read_; }
  [[nodiscard]] double bytes_written_per_sum() const { return bytes_written_per_sum_; }
  [[nodiscard]] double instructions_per_sum() const { return instructions_per_sum_; }

  /// With k split as finely as keeps the work within `most_work`.
  [[nodiscard]] Tiling tiling(int tile_m, int tile_n, int tile_k, std::int64_t most_work = 0) const;

  /// Whether the grid fits 31 bits, and the workspace its limit: the operands' own size, or twice that for split
  /// terms, plus 64 MiB.
  [[nodiscard]] bool is_within_limits(const Tiling& tiling) const;

  [[nodiscard]] Arguments arguments(const Tiling& tiling, int raster_group, bool early_launch) const;

  /// Without its argument. Its name, as a profiler shows it, is like `tiletune_gemm_wgmma_bf16_128x256`.
  [[nodiscard]] Launch main_launch(int tile_m, int tile_n, std::int64_t blocks, u32 threads, int shared_bytes) const;

  /// Completes `main`, whose argument starts with `arguments(tiling, ...)`, and puts the other launches around it.
  [[nodiscard]] Plan plan(Launch main, const Tiling& tiling) const;

  /// Starts a demand: the padded flops, the bytes at L2 and DRAM, and the other launches. `resident` tiles run at once.
  [[nodiscard]] model::Demand demand(const Tiling& tiling, int raster_group, int resident) const;

 private:
  [[nodiscard]] double overhead_us(const Tiling& tiling) const;
  InputView arrange(const Matrix& matrix, std::int64_t start, InputNeeds needs, bool k_major, InputTraits& input);
  void count_epilogue();
  [[nodiscard]] MatrixBatch partial_sums() const;
  [[nodiscard]] std::int64_t partial_bytes(const Tiling& tiling) const;
  [[nodiscard]] std::vector<Slot> slots(const Tiling& tiling) const;
  [[nodiscard]] Launch repack_launch() const;
  [[nodiscard]] Launch reduce_launch(const Tiling& tiling) const;

  std::string entry_;  ///< The start of the main kernel's name.
  Product product_;
  Target target_;
  Traits traits_;
  Unit unit_;
  std::int64_t repacked_bytes_ = 0, repack_source_bytes_ = 0;
  InputView a_, b_;
  int matrices_read_ = 0;
  double array_bytes_ = 0, bytes_written_per_sum_ = 0, instructions_per_sum_ = 0;
};

/// Besides at multiples of its size, a tile may start at multiples of this along an input's lines: a group at any row
/// of A, and the ups in the middle of B.
std::int64_t start_of_a(const Product& product);
std::int64_t start_of_b(const Product& product);

/// That `WeightConverter` takes for two weights.
double instructions_per_pair(const Traits& traits);

/// Blocks that allow an early launch follow one another about half as fast.
double block_start_us(bool early_launch);

/// C++ text that makes this value.
std::string initializer(const Traits& traits);

}  // namespace tiletune::gemm
