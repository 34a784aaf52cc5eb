#pragma once

#include <vector>

#include "tuner/launch/kernel.hpp"
#include "tuner/measure/worker/operands.hpp"

namespace tiletune::measure {

/// Proves kernels right for one problem. Making one resets the operands. After a flaw nothing in device memory can be
/// trusted, so it must be made again.
class Checker {
 public:
  Checker() = default;
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  virtual ~Checker() = default;

  /// The workspace is reserved for this kernel.
  virtual Flaw flaw_of(const launch::Kernel& kernel) = 0;

  /// Whether a second run of a kernel that has no other flaw gives other bits.
  virtual Flaw flaw_in_repeating(const launch::Kernel& kernel) = 0;
};

/// Notices a change to anything that a call may only read.
class InputSeal {
 public:
  explicit InputSeal(const Operands& operands);
  [[nodiscard]] Flaw broken() const;

 private:
  const Operands& operands_;
  std::vector<std::pair<std::size_t, Bits>> checksums_;  ///< By operand.
};

}  // namespace tiletune::measure
