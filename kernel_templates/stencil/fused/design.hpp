// What follows from a pipeline's geometry: its resources, its share of the grid, and its expected cost.
#pragma once

#include <cstdint>
#include <vector>

#include "kernel_templates/model/estimate.hpp"
#include "kernel_templates/stencil/common/patch.hpp"
#include "kernel_templates/stencil/fused/geometry.hpp"

namespace tiletune::stencil::fused {

/// One way to evaluate an update as the planes arrive: gathered from a window of planes, or scattered.
struct Form {
  Subject subject;
  int partial_count;

  Form(Grid grid, int partials);

  [[nodiscard]] int trail() const { return subject.program().reach.before[z_axis]; }
  [[nodiscard]] int lead() const { return subject.program().reach.after[z_axis]; }
};

/// The forms that suit a grid, whose rows are the planes if it has two axes. The gathered one is first.
std::vector<Form> forms_of(const Grid& grid);

std::int64_t block_count(const Header& header);

/// A geometry with all that follows from it. It takes the form that needs the fewest registers.
class Design {
 public:
  Design(const std::vector<Form>& forms, const Target& target, const Geometry& g);

  [[nodiscard]] const Form& form() const { return *form_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int threads() const { return g_.groups * layout_.threads(); }
  [[nodiscard]] int registers() const;
  [[nodiscard]] int shared_bytes() const;
  [[nodiscard]] int blocks_per_sm() const;

  /// The tiles and chunks of a pass of `depth` steps, which takes only as many groups as it needs.
  [[nodiscard]] Header header(int depth) const;
  [[nodiscard]] model::Estimate estimate(int depth) const;

 private:
  /// What a thread does for each plane.
  struct PlaneCost {
    double arithmetic = 0, instructions = 0, shared_cycles = 0, conflict_ways = 1, barriers = 0;
  };

  [[nodiscard]] PlaneCost plane_cost() const;
  [[nodiscard]] double stall_cycles(const PlaneCost& cost) const;
  /// Planes between one that enters the pipeline and the one that is stored.
  [[nodiscard]] int lag(int depth) const;
  /// What passing an end of the grid costs, in planes.
  [[nodiscard]] int end_penalty(int depth) const;
  [[nodiscard]] int cells_kept(const Form& form) const;
  void add_traffic(model::Demand& demand, const Header& header) const;

  const Target& target_;
  Geometry g_;
  Layout layout_;
  const Form* form_;
};

}  // namespace tiletune::stencil::fused
