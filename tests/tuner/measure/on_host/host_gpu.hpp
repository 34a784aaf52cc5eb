// Stand-ins for the worker's Gpu and Module and for launch::Kernel, which this program links in place of the real ones.
// With them, the worker's own checks run on host memory.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "support/shared_library.hpp"
#include "tuner/launch/kernel.hpp"
#include "tuner/measure/gpu/arguments.hpp"

namespace tiletune::measure {

/// Device code, compiled as host C++.
SharedLibrary compiled_for_the_host(const std::string& text);

inline double& f64_at(const View& view, Index z, Index y, Index x) {
  return reinterpret_cast<double*>(view.data)[z * view.stride[0] + y * view.stride[1] + x * view.stride[2]];
}

/// Those that nothing has waited for, and which might thus still be compiling.
inline int modules_compiling = 0;

/// What every launch::Kernel does.
inline std::function<void(const launch::Call& call, std::span<const launch::Repeat> passes)> run_kernel;

}  // namespace tiletune::measure
