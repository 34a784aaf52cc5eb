#pragma once

#include <optional>
#include <vector>

#include "tuner/measure/worker/checker.hpp"

namespace tiletune::measure {

/// For inputs uniform in [-1, 1]. With `exact_sums`, they are whole eighths, and the product has no error at all.
Tolerance tolerance_of(const Gemm& gemm, bool exact_sums);

/// Compares D, within a tolerance, with a product that is computed once and an epilogue that is applied on the way.
class GemmChecker final : public Checker {
 public:
  /// `reference` holds gemm.cuh.
  GemmChecker(const Gemm& gemm, const Operands& operands, Module& reference);

  Flaw flaw_of(const launch::Kernel& kernel) override;
  Flaw flaw_in_repeating(const launch::Kernel& kernel) override;

  /// A B of the uniform data: batch, rows and columns.
  [[nodiscard]] const View& product() const { return uniform_.view; }

 private:
  struct Case {
    double alpha = 1, beta = 0;
    std::optional<std::int64_t> size{};
    bool in_place = false;  ///< C is D.
    bool exact_sums = false;
  };

  struct Product {
    Memory memory;
    View view;
  };

  [[nodiscard]] std::vector<Case> cases() const;
  void fill_factors(Pattern::Kind kind) const;
  [[nodiscard]] Product multiply() const;
  void run(const launch::Kernel& kernel, const Case& chosen) const;
  [[nodiscard]] Flaw judge(const Case& chosen) const;
  /// With its last two axes in the order in which D has them in memory.
  [[nodiscard]] View like_d(View view) const;

  Gemm gemm_;
  const Operands& operands_;
  Module& reference_;
  Product uniform_, eighths_;
  std::optional<InputSeal> seal_;
};

}  // namespace tiletune::measure
