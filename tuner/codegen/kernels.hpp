#pragma once

#include <span>
#include <string>
#include <vector>

#include "db/database.hpp"
#include "tuner/codegen/emit.hpp"

namespace tiletune::codegen {

/// The kinds of device that have a measured winner for any of the functions' problems, in order of their keys.
std::vector<Target> measured_targets(std::span<const Function> functions, const db::Database& database);

/// Chooses as the runtime does and compiles afresh, on all cores. Needs NVRTC but no GPU.
BuiltKernels build_kernels(std::span<const Function> functions, std::span<const Target> targets,
                           const db::Database& database);

/// A line for each kernel that is not a measured winner.
std::vector<std::string> unmeasured(std::span<const Function> functions, const BuiltKernels& kernels);

}  // namespace tiletune::codegen
