// A user's source and the headers that it includes, gathered so that nothing later needs the disk.
#pragma once

#include <filesystem>
#include <vector>

#include "tiletune/custom_kernel.hpp"

namespace tiletune::custom {

/// The name that a line includes, or nothing.
std::string included_name(std::string_view line);

/// Makes `source` a name in `files`, which then holds just it and the user's headers, each under a name without
/// folders that every `#include <...>` of it uses. Doing so again changes nothing. Returns the files that were read.
std::vector<std::filesystem::path> gather_sources(CustomKernel& kernel);

/// Makes every path that the problem states relative to `folder`.
void anchor_paths(CustomKernel& kernel, const std::filesystem::path& folder);

}  // namespace tiletune::custom
