// The host's side of patch.cuh.
#pragma once

#include <string>

#include "kernel_templates/stencil/common/geometry.hpp"
#include "kernel_templates/stencil/common/subject.hpp"

namespace tiletune::stencil {

/// Whether a launch can take several steps: one stage that carries nothing from step to step but its updated fields,
/// under boundaries that need no cell further inside than the nearest.
bool can_fuse(const Grid& grid);

Layout layout_of(const Subject& subject, int lanes, int threads_y, int cells_y, int cells_x);

/// Whether the halo of a patch lies within its next neighbours.
bool patch_covers_reach(const Subject& subject, const Layout& layout);

/// Cuts y and x into tiles whose margins last for `depth` steps. A pitch is 0 if the margins leave nothing.
Header cut_with_margins(const Subject& subject, const Layout& layout, int depth);

/// Whether neighbouring tiles write parts of the same sectors.
bool splits_sectors(const Subject& subject, const Cut& along_x);

/// Whether at least a quarter of each side of a tile is kept.
bool margins_leave_enough(const Header& header, const Layout& layout);

/// What the kernel needs in front of it: `Subject::prelude`, `layout` and `blocks_per_sm`.
std::string patch_prelude(const Subject& subject, const Layout& layout, int blocks_per_sm);

/// The cells around a patch that `gather_halo` fills.
int halo_cells(const Layout& layout, const Feed& feed);

/// What a thread spends on one step of its patch.
struct StepCost {
  double arithmetic = 0;
  double instructions = 0;  ///< Including the arithmetic.
  double shared_cycles = 0;
};

StepCost step_cost(const Subject& subject, const Layout& layout);

}  // namespace tiletune::stencil
