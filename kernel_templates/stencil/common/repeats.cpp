#include "kernel_templates/stencil/common/repeats.hpp"

#include <bit>
#include <map>
#include <optional>

namespace tiletune::stencil {
namespace {

/// Nodes that differ only by an offset have the same `number`.
struct Pattern {
  int number = 0;
  std::optional<std::array<int, axes>> first_read{};
};

/// What a node is, with its reads counted from its first, which it sets.
std::vector<std::int64_t> key_of(const Node& node, const std::vector<Pattern>& earlier, Pattern& own) {
  std::vector<std::int64_t> key{static_cast<int>(node.op), node.index, node.member,
                                std::bit_cast<std::int64_t>(node.value)};
  if (node.op == Op::read) {
    own.first_read = node.subscript;
  } else {
    key.insert(key.end(), node.subscript.begin(), node.subscript.end());
  }
  for (const int operand : node.inputs()) {
    const auto& [number, read] = earlier[operand];
    key.push_back(number);
    if (!own.first_read) own.first_read = read;
    for (int axis = 0; read && axis < axes; ++axis) key.push_back((*read)[axis] - (*own.first_read)[axis]);
  }
  return key;
}

}  // namespace

double repeated_share(const Program& program) {
  int all = 0, repeated = 0;
  for (const Stage& stage : program.stages) {
    std::map<std::vector<std::int64_t>, int> numbers;
    std::vector<Pattern> patterns;
    for (const Node& node : stage.code) {
      Pattern own;
      const auto [known, is_new] = numbers.try_emplace(key_of(node, patterns, own), numbers.size());
      own.number = known->second;
      patterns.push_back(own);
      if (!is_arithmetic(node.op) || !own.first_read) continue;
      ++all;
      repeated += is_new ? 0 : 1;
    }
  }
  return all == 0 ? 0 : 1.0 * repeated / all;
}

}  // namespace tiletune::stencil
