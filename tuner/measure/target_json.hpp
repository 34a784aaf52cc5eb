#pragma once

#include <string>
#include <string_view>

#include "kernel_templates/plan/target.hpp"

namespace tiletune::measure {

/// One line of JSON that holds all of a Target.
std::string to_json_text(const Target& target);

/// Throws bad_input for text that `to_json_text` did not write.
Target target_from_json_text(std::string_view text);

}  // namespace tiletune::measure
