// Spaces whose every config has been timed, which score a strategy with no GPU.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "search/domain.hpp"

namespace tiletune::search {

struct RecordedSpace {
  Domain domain;
  std::vector<double> times_ms;  ///< For each point; `failed` where there is none.
};

/// CSV with a row for each valid config. The columns before `status` are the parameters, `status` is `ok` or the name
/// of a failure, and `time_ms` is set when it is `ok`. Throws bad_input, whose message starts with the line.
RecordedSpace parse_recorded_space(std::string_view csv);
RecordedSpace read_recorded_space(const std::filesystem::path& path);

/// Runs a strategy with no guidance, in batches of 8. For each number of trials from 1 up to `trials` or the space's
/// size, it gives the space's best time over the best found, or 0 while all have failed.
std::vector<double> replay(const RecordedSpace& space, std::string_view strategy, std::size_t trials,
                           std::uint64_t seed);

}  // namespace tiletune::search
