#include "tuner/measure/worker/checker.hpp"

namespace tiletune::measure {

InputSeal::InputSeal(const Operands& operands) : operands_(operands) {
  const auto& declared = operands.signature().operands;
  for (std::size_t operand = 0; operand < declared.size(); ++operand)
    if (declared[operand].used && declared[operand].access == Access::read)
      checksums_.emplace_back(operand, operands.arrays().checksum(operands.whole({operand})));
}

Flaw InputSeal::broken() const {
  for (const auto& [operand, checksum] : checksums_)
    if (operands_.arrays().checksum(operands_.whole({operand})) != checksum)
      return "it wrote in or around " + operands_.signature().operands[operand].name + ", which is an input";
  return std::nullopt;
}

}  // namespace tiletune::measure
