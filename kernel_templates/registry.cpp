#include <vector>

#include "kernel_templates/family.hpp"

namespace tiletune {

std::span<const FamilyEntry> families() {
  static const std::vector<FamilyEntry> all = {};
  return all;
}

}  // namespace tiletune
