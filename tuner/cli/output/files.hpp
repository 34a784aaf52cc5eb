// The one way in which a command writes a file that the user named.
#pragma once

#include <filesystem>
#include <set>
#include <string_view>
#include <vector>

#include "tuner/cli/command.hpp"

namespace tiletune::cli {

struct Output {
  std::filesystem::path path;
  std::string_view bytes;
  bool has_results = true;  ///< False for the mere frame of a file, such as `[]`.
};

/// Throws bad_input, and writes none of them, if one would replace a database, a workload, one of `inputs` or a file
/// that is no earlier output, replace winners with something else, or replace something with no results.
void write_outputs(const std::vector<Output>& outputs, const Common& common,
                   const std::set<std::filesystem::path>& inputs = {});

}  // namespace tiletune::cli
