// The host's side of sweep.cuh.
#pragma once

#include <functional>
#include <vector>

#include "kernel_templates/model/estimate.hpp"
#include "kernel_templates/stencil/common/subject.hpp"

namespace tiletune::stencil {

/// What a family that takes one step a launch has chosen.
struct Sweep {
  Header header;
  int threads;
  int vector;
  Load load_path;
  Params params;
};

/// One pass, with a launch for each stage. `shared_bytes` is asked for each stage.
Plan plan_sweep(const Subject& subject, const Sweep& sweep, const std::function<int(int)>& shared_bytes);

/// The vector widths and places for params that make a difference to this stencil.
std::vector<int> vector_widths(const Subject& subject);
std::vector<Params> param_places(const Subject& subject);

/// Bytes at the start of shared memory that `Params::shared` takes.
int params_bytes(const Subject& subject);

/// Whether a texture can span a whole field.
bool fits_a_texture(const Subject& subject);

/// The demand of all stages, as far as it is the same for every family: arithmetic, params, stores, launches, and each
/// array's one trip to or from DRAM. A block updates `tile_cells`, including any beyond the grid.
model::Demand sweep_demand(const Subject& subject, const Target& target, const Sweep& sweep, double tile_cells);

/// The bytes of whole sectors that a row of `cells` cells touches, on average.
double row_bytes(const Subject& subject, int cells, int halo_sides);

}  // namespace tiletune::stencil
