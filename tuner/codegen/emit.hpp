#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "kernel_templates/plan/plan.hpp"
#include "kernel_templates/plan/target.hpp"
#include "tuner/codegen/functions.hpp"

namespace tiletune::codegen {

/// A problem's kernel for one target.
struct Built {
  Target target;
  Origin origin = Origin::predicted;
  bool is_stale = false;  ///< It was measured, but with another template or NVRTC.
  std::string family{};
  std::string config{};
  std::string cubin{};
  Plan plan{};
};

/// By problem key, a kernel for each target.
using BuiltKernels = std::map<std::string, std::vector<Built>>;

struct Sources {
  std::string header;
  std::string source;  ///< It includes the header as "NAME.hpp".
};

/// The sources of the library `name`, a plain file name. They depend on nothing but the arguments.
Sources emit(const std::string& name, std::span<const Function> functions, const BuiltKernels& kernels);

}  // namespace tiletune::codegen
