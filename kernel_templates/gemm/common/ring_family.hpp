#pragma once

#include <cstddef>

#include "kernel_templates/device/wgmma.hpp"
#include "kernel_templates/gemm/common/family.hpp"
#include "kernel_templates/gemm/common/ring_geometry.hpp"
#include "kernel_templates/gemm/common/traffic.hpp"

namespace tiletune::gemm {

constexpr int long_prefetch = 16;

/// Whether wgmma can do this product's arithmetic.
inline bool suits_wgmma(const Product* product, const Target& target) {
  return product != nullptr && target.architecture == 90 && product->has_terms() &&
         (size_of(product->type) == 2 || product->math != Math::exact);
}

/// What it takes for wgmma to read both inputs from shared memory.
inline Needs wgmma_needs(const Product& product) {
  const bool tf32 = product.math == Math::tf32;
  return {.aligned_lines = true, .k_major_a = tf32, .k_major_b = tf32, .split_terms = product.math == Math::split};
}

/// A family whose kernel runs the ring of ring.cuh. Its geometry has `stage()`, `shared_bytes()` and `threads()`.
template <class Geometry>
class RingTemplate : public GemmTemplate<Geometry> {
 protected:
  using GemmTemplate<Geometry>::GemmTemplate;

  /// The stages that one block goes through in all.
  [[nodiscard]] virtual std::int64_t stages_used(const Geometry& g) const = 0;

  /// Declares the depth of the ring. A deeper one is never slower, unless it lets fewer blocks share an SM.
  void stages_tunable() {
    const std::vector<int> depths = {3, 4, 5, 6, 7, 8, 10, 12, 16};
    this->launch_tunable("stages", &Geometry::stages, depths, "tiles of A and B in shared memory");
    this->require("the stages fit in shared memory",
                  [this](const Geometry& g) { return g.shared_bytes() <= this->target().shared_bytes_per_block; });
    this->require("the ring is the deepest of use that fills an SM, a half or a quarter of one",
                  [this, depths](Geometry g) {
                    const auto depth = std::ranges::find(depths, g.stages);
                    if (depth != depths.begin() && *(depth - 1) >= stages_used(g)) return false;
                    if (depth + 1 == depths.end() || g.stages >= stages_used(g)) return true;
                    const int share = sharers_of_sm(g);
                    g.stages = *(depth + 1);
                    return sharers_of_sm(g) < share;
                  });
  }

  void prefetch_tunable() {
    this->launch_tunable("prefetch", &Geometry::prefetch, {0, 2, long_prefetch},
                         "steps brought into L2 while the previous kernel still runs");
  }

  /// 0, 1, 2 or 4: blocks whose shared memory fits on an SM.
  [[nodiscard]] int sharers_of_sm(const Geometry& g) const {
    const Target& gpu = this->target();
    const int blocks =
        gpu.shared_bytes_per_sm / (g.shared_bytes() + gpu.shared_bytes_per_sm - gpu.shared_bytes_per_block);
    return blocks >= 4 ? 4 : std::min(blocks, 2);
  }

  /// The prelude of a kernel that uses wgmma.
  [[nodiscard]] std::string wgmma_prelude(const Geometry& g) const {
    const Stage stage = g.stage();
    return GemmTemplate<Geometry>::prelude(g) +
           wgmma_source(factor_type(), stage.right.rows, stage.left.k_major, stage.right.k_major);
  }

  /// Without its grid.
  [[nodiscard]] Launch ring_launch(const Geometry& g, const RingArguments& arguments) const {
    Launch launch{.block = {static_cast<u32>(g.threads())},
                  .shared_bytes = g.shared_bytes(),
                  .slots = {{offsetof(RingArguments, a), input_map(this->planner().a(), g.stage().a())},
                            {offsetof(RingArguments, b), input_map(this->planner().b(), g.stage().b())}}};
    launch.set_argument(arguments);
    return launch;
  }

  /// Three axes: along a line, down the lines, and through the layers.
  static slot::TensorMap tensor_map(const Matrix& matrix, slot::Pointer base, Type type, int box_lines,
                                    std::int64_t layers, std::int64_t layer_stride) {
    const int bytes = size_of(type);
    return {.base = base,
            .type = type,
            .axes = {{matrix.length, bytes, line_bytes / bytes, matrix.length_ranged},
                     {matrix.lines, matrix.ld * bytes, box_lines, matrix.lines_ranged},
                     {layers, layer_stride * bytes, 1}},
            .swizzle_bytes = line_bytes};
  }

  /// Whether each of an input's lines starts where one of L2's does.
  [[nodiscard]] bool has_whole_lines(const Matrix& input) const {
    return input.lines == 1 || input.ld * this->form().factor_bytes() % line_bytes == 0;
  }

  /// Adds what it costs to fill the ring for `steps` steps.
  void add_ring(model::Demand& demand, const Geometry& g, double steps) const {
    const Stage stage = g.stage();
    const int terms = this->form().is_split() ? split_terms : 1;
    demand.shared_cycles += steps * terms * stage.bytes() / 2 / 128;
    // A stage is away for about three times DRAM's latency: released, requested, queued behind others, and signalled.
    // A step also has a least time, which is what caps the depth.
    demand.bytes_in_flight = std::min(g.stages - terms, 9) * demand.l2_bytes / std::max(1.0, steps * terms) / 3;
    demand.warps_to_fill = 4;
    const double wasted = wasted_lines(this->planner().a().matrix, stage.a(), this->product().m) +
                          wasted_lines(this->planner().b().matrix, stage.b(), this->product().n);
    demand.l2_bytes += steps * terms * wasted * line_bytes;
  }

  /// And to multiply them. Each warpgroup's wgmma reads a slab and all of the right panel from shared memory.
  void add_wgmma(model::Demand& demand, const Geometry& g, double steps) const {
    const Stage stage = g.stage();
    const int products = this->form().is_split() ? 6 : 1;
    demand.unit = factor_type() == Type::f32 ? Unit::tensor_tf32 : Unit::tensor_16;
    demand.flops *= products;
    demand.shared_cycles += steps * products * stage.left.rows / slab_rows * (slab_rows + stage.right.rows);
  }

 private:
  /// What a panel costs beyond its own lines, in lines. `extent` is the input's, along m or n.
  [[nodiscard]] double wasted_lines(const Matrix& matrix, const Panel& panel, std::int64_t extent) const {
    // TMA fills the rows beyond a narrow input several times more slowly than it loads real ones.
    const std::int64_t missing = std::max<std::int64_t>(0, panel.rows - round_up(extent, 8));
    // A line that lies across two of L2's takes two requests.
    const bool aligned =
        has_whole_lines(matrix) && (panel.k_major || panel.rows >= extent || panel.rows % panel.depth == 0);
    return 4.0 * missing + (aligned ? 0 : panel.boxes() * panel.box_lines());
  }

  [[nodiscard]] Type factor_type() const { return static_cast<Type>(this->form().factor()); }

  [[nodiscard]] slot::TensorMap input_map(const Feed& feed, const Panel& panel) const {
    const bool split = this->form().is_split();
    const std::int64_t layers = (feed.matrix.batch_stride == 0 ? 1 : this->product().batch) * (split ? split_terms : 1);
    slot::TensorMap map = tensor_map(feed.matrix, feed.base, factor_type(), panel.box_lines(), layers,
                                     split ? feed.term_stride : feed.matrix.batch_stride);
    map.round_to_tf32 = factor_type() == Type::f32;
    return map;
  }
};

}  // namespace tiletune::gemm
