#include "kernel_templates/stencil/fused/design.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernel_templates/stencil/fused/scatter.hpp"

namespace tiletune::stencil::fused {

Form::Form(Grid grid, int partials) : subject(std::move(grid)), partial_count(partials) {
  for (Feed& feed : subject.feeds) {
    // An updated field arrives as the level before produces it. Under `clamp`, a plane stands in for those before it.
    if (subject.program().fields[feed.field].role == Role::updated) feed.newest = lead();
    if (subject.grid.boundary[z_axis] != Edge::clamp) continue;
    feed.newest = std::max(feed.newest, 0);
    if (feed.wide()) feed.last_wide = std::max(feed.last_wide, 0);
  }
}

std::vector<Form> forms_of(const Grid& grid) {
  const Grid streamed = grid.program.rank == 2 ? with_rows_as_planes(grid) : grid;
  std::vector<Form> forms = {{streamed, 0}};
  // Scattering would need the first plane's stand-ins before that plane has arrived.
  if (streamed.boundary[z_axis] == Edge::clamp) return forms;
  Scattered scattered = scatter(streamed);
  if (scattered.partial_count > 0) forms.emplace_back(std::move(scattered.grid), scattered.partial_count);
  return forms;
}

Design::Design(const std::vector<Form>& forms, const Target& target, const Geometry& g)
    : target_(target),
      g_(g),
      layout_(layout_of(forms.front().subject, g.lanes, g.threads_y, g.cells_y, g.cells_x)),
      form_(&*std::ranges::min_element(forms, {}, [this](const Form& form) { return cells_kept(form); })) {}

/// What a level keeps from one plane to the next.
int Design::cells_kept(const Form& form) const {
  int cells = form.partial_count * layout_.patch_cells();
  for (const Feed& feed : form.subject.feeds) {
    cells += (feed.newest - feed.oldest) * layout_.patch_cells();
    if (feed.wide()) cells += (feed.last_wide - feed.first_wide) * halo_cells(layout_, feed);
  }
  return cells;
}

int Design::registers() const {
  const Subject& subject = form_->subject;
  int passing = 0;
  for (const Feed& feed : subject.feeds) passing += layout_.patch_cells() + halo_cells(layout_, feed);
  const int offsets = copies_are_uniform(g_, layout_) ? 0 : copies_of(g_, layout_) - 1;
  const int addresses = subject.feed_count() * (4 + offsets * (layout_.tile_y() > 1 ? 2 : 1));
  return (layout_.threads_y > 1 ? 44 : 36) + addresses + (g_.steps * cells_kept(*form_) + passing) * subject.words();
}

int Design::shared_bytes() const {
  const Subject& subject = form_->subject;
  const int barrier_bytes = g_.bulk ? 8 * (g_.ahead + 1) : 0;
  return barrier_bytes + layout_.element_bytes * shared_cells(g_, layout_, subject.feeds, subject.program().fields,
                                                              form_->lead(), subject.feed_count());
}

int Design::blocks_per_sm() const {
  const int capped = std::min(registers(), model::register_budget(threads()));
  return model::occupancy(target_, {threads(), capped, shared_bytes()}).blocks_per_sm;
}

Header Design::header(int depth) const {
  Header header = cut_with_margins(form_->subject, layout_, depth);
  // As many chunks as fit in the waves, so that no wave is nearly empty. A block counts its planes in 32 bits.
  constexpr std::int64_t longest_chunk = 1 << 24;
  const auto columns = static_cast<std::int64_t>(tile_count(header));
  const std::int64_t chunks = std::max<std::int64_t>(1, g_.waves * blocks_per_sm() * target_.sm_count / columns);
  const std::int64_t planes = header.cuts[z_axis].extent;
  const int filling = depth * (form_->trail() + form_->lead()) / 2 + g_.groups * g_.batch;
  // A pipeline runs at half speed while it passes an end of the grid, so the first and last chunks are shorter.
  const bool has_ends = form_->subject.grid.boundary[z_axis] != Edge::periodic && chunks > 2;
  const std::int64_t relief = has_ends && planes / chunks > 4 * filling ? filling * 2 / 3 : 0;
  const std::int64_t pitch =
      std::clamp<std::int64_t>(ceil_div(planes + 2 * relief, chunks), filling + g_.ahead, longest_chunk);
  header.cuts[z_axis] = {planes, pitch, ceil_div(planes + relief, pitch), relief};
  return header;
}

void Design::add_traffic(model::Demand& demand, const Header& header) const {
  const Subject& subject = form_->subject;
  const Cut& chunks = header.cuts[z_axis];
  const int fields = subject.feed_count(), updated = subject.program().values_moved() - fields;
  const double array_bytes = static_cast<double>(subject.grid.cells()) * layout_.element_bytes;
  const double warm_up = header.depth * (form_->trail() + form_->lead()) * (1 - 1.0 / chunks.tiles) / chunks.pitch;
  const double plane_bytes = layout_.tile_cells() * layout_.element_bytes;
  const double loaded = demand.blocks * plane_bytes * chunks.pitch * (1 + warm_up), once = array_bytes * (1 + warm_up);

  demand.l2_bytes = fields * loaded + updated * array_bytes;
  // Neighbouring tiles pass the same planes at about the same time, so L2 serves most of their overlap.
  demand.dram_bytes = (fields * (once + 0.3 * (loaded - once)) + updated * array_bytes) / 0.87;
  if ((fields + updated) * array_bytes < target_.l2_bytes / 2.0) demand.dram_bytes = 0;
  demand.bytes_in_flight = g_.async ? plane_bytes * g_.batch * g_.ahead * (fields + updated) : plane_bytes;
}

model::Estimate Design::estimate(int depth) const {
  const Subject& subject = form_->subject;
  const Header cuts = header(depth);
  model::Demand demand{.block = {threads(), registers(), shared_bytes()}, .steps = depth};
  demand.register_limit = model::register_budget(threads(), blocks_per_sm());
  demand.blocks = static_cast<std::int64_t>(tile_count(cuts));
  add_traffic(demand, cuts);

  // What one thread does for each plane.
  const StepCost step = step_cost(subject, layout_);
  const int fields = subject.feed_count(), updated = subject.program().values_moved() - fields;
  const int patches = 2 * updated + g_.steps * (fields - updated),
            patch_words = layout_.patch_cells() * subject.words();
  const int handed = stores_directly(g_, layout_) ? 0 : updated, runs = layout_.cells_x / layout_.run();
  const double copies = (fields + 1.5 * updated) * copies_of(g_, layout_);
  const double ways = std::min(8, power_of_two_in(runs, 8));
  const bool fresh =
      std::ranges::any_of(subject.feeds, [&](const Feed& feed) { return needs_fresh_rims(layout_, feed); });
  const double barriers = (1.0 + (fresh ? g_.steps : 0)) / g_.batch;
  const double instructions = g_.steps * step.instructions + patches * layout_.cells_y * runs + 3 * copies +
                              6 * (fields + updated) + 14.0 / g_.batch;
  const double shared_cycles =
      g_.steps * step.shared_cycles + patch_words * (patches * ways + 1.0 * (fields + handed) / g_.groups);

  const double planes = cuts.cuts[z_axis].pitch + depth * (form_->trail() + form_->lead()) + g_.groups * g_.batch;
  const double warp_planes = demand.blocks * planes * threads() / 32;
  demand.unit = subject.words() == 2 ? Unit::f64 : Unit::f32;
  demand.flops = 2 * 32 * warp_planes * g_.steps * step.arithmetic;
  demand.instructions = warp_planes * instructions;
  demand.shared_cycles = warp_planes * shared_cycles;
  demand.load_conflict_ways = demand.store_conflict_ways = ways;
  demand.warps_to_fill = 8;
  // All warps of a block wait at a barrier together, and then for their first loads.
  demand.block_latency_us = 1.5 + planes * barriers * 80 / (target_.rates.clock_ghz * 1e3);
  demand.extra_us = model::launch_us(target_, true);
  return model::predict(target_, demand);
}

}  // namespace tiletune::stencil::fused
