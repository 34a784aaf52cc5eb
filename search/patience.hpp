#pragma once

#include <limits>

namespace tiletune::search {

/// The rule for stopping early: a search that has spent a fixed effort since its last real gain is unlikely to pay.
class Patience {
 public:
  /// Effort is in any one unit.
  explicit Patience(double effort) : effort_(effort) {}

  void note(double time, double effort) {
    spent_ += effort;
    // Against the last real gain and not the best, so that many small gains add up to one.
    if (time < milestone_ * (1 - least_gain)) {
      milestone_ = time;
      spent_ = 0;
    }
  }

  /// `under_way` is the effort of trials that have no result yet. A search that has found nothing never gives up.
  [[nodiscard]] bool exhausted(double under_way = 0) const {
    return milestone_ < std::numeric_limits<double>::infinity() && spent_ + under_way >= effort_;
  }

 private:
  static constexpr double least_gain = 0.015;  ///< Less is within the noise of a quick measurement.

  double effort_;
  double spent_ = 0;
  double milestone_ = std::numeric_limits<double>::infinity();
};

}  // namespace tiletune::search
