#include "tuner/measure/worker/gemm_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/integers.hpp"
#include "support/names.hpp"

namespace tiletune::measure {
namespace {

using gemm::operand_a, gemm::operand_b, gemm::operand_c, gemm::operand_d, gemm::operand_bias;

/// The largest relative error of rounding to nearest.
double unit_roundoff(Type type) {
  return type == Type::f16 ? 0x1p-11 : type == Type::bf16 ? 0x1p-8 : type == Type::f32 ? 0x1p-24 : 0x1p-53;
}

/// A term of the sum is 0.25 on average. Past this tolerance a missing one could hide, so exact sums are checked too.
constexpr double largest_telling_tolerance = 0.02;

View transposed(View view) {
  std::swap(view.extent[1], view.extent[2]);
  std::swap(view.stride[1], view.stride[2]);
  return view;
}

}  // namespace

Tolerance tolerance_of(const Gemm& gemm, bool exact_sums) {
  const auto k = static_cast<double>(gemm.k);
  const double roundoff = unit_roundoff(gemm.type == Type::f64 ? Type::f64 : Type::f32);
  const double typical_sum = std::sqrt(k) / 3;

  // Rounded additions stray like a random walk. Tensor cores cut towards zero, so their errors add up; `split` moves
  // its sums out of them every few hundred terms. The factors leave room for the worst of 10^9 elements.
  double roundings = 16 + 16 * std::sqrt(k);
  if (size_of(gemm.type) == 2 || gemm.math == Math::tf32) roundings += k;
  if (gemm.math == Math::split) roundings += 2 * std::min(k, 512.0);
  const double cut_inputs = gemm.math == Math::tf32 ? 8 * 0x1p-10 : 0;

  // A smooth activation may be as rough as the result's own type.
  const Type out_type = gemm.out_type.value_or(gemm.type);
  const bool is_smooth = gemm.activation != Activation::none && gemm.activation != Activation::relu;
  return {.product = exact_sums ? 0 : typical_sum * (roundings * roundoff + cut_inputs),
          .epilogue = is_smooth ? 32 * roundoff + unit_roundoff(out_type) : 8 * roundoff,
          .rounding = 1.01 * unit_roundoff(out_type),
          .underflow = out_type == Type::f16 ? 0x1p-24 : 0};
}

GemmChecker::GemmChecker(const Gemm& gemm, const Operands& operands, Module& reference)
    : gemm_(gemm), operands_(operands), reference_(reference) {
  operands_.reset(Pattern::Kind::uniform);
  seal_.emplace(operands_);
  uniform_ = multiply();
  if (tolerance_of(gemm, false).product > largest_telling_tolerance) {
    fill_factors(Pattern::Kind::eighths);
    eighths_ = multiply();
    fill_factors(Pattern::Kind::uniform);
  }
}

Flaw GemmChecker::flaw_of(const launch::Kernel& kernel) {
  // The second case inherits the workspace of the first, as a user's second call does.
  const auto all = cases();
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Case& chosen = all[index];
    if (index != 1) operands_.poison_workspace();
    if (chosen.exact_sums) fill_factors(Pattern::Kind::eighths);
    run(kernel, chosen);
    if (Flaw flaw = judge(chosen))
      return fmt::format("{} (alpha {}, beta {}{}{}{})", *flaw, chosen.alpha, chosen.beta,
                         chosen.size ? fmt::format(", size {}", *chosen.size) : "", chosen.in_place ? ", C is D" : "",
                         chosen.exact_sums ? ", inputs in eighths" : "");
    if (Flaw flaw = operands_.stray_writes({operand_d}, chosen.size)) return flaw;
    if (Flaw flaw = operands_.stray_writes_around_workspace()) return flaw;
    if (chosen.exact_sums) fill_factors(Pattern::Kind::uniform);
  }
  return seal_->broken();
}

Flaw GemmChecker::flaw_in_repeating(const launch::Kernel& kernel) {
  const auto checksum_of_run = [&] {
    run(kernel, cases().front());
    return operands_.arrays().checksum(operands_.whole({operand_d}));
  };
  const Bits first = checksum_of_run();
  return checksum_of_run() == first ? Flaw() : "two runs on the same inputs gave different bits";
}

std::vector<GemmChecker::Case> GemmChecker::cases() const {
  const Signature& signature = operands_.signature();
  const Case general{.alpha = -1.25, .beta = gemm_.add_c ? 0.75 : 0};
  std::vector<Case> all{general, {.exact_sums = eighths_.memory != nullptr}};
  if (gemm_.add_c && signature.operands[operand_c].axes == signature.operands[operand_d].axes)
    all.push_back({.beta = 1, .in_place = true});
  if (signature.range) {
    const auto [least, most] = *signature.range;
    all.push_back({general.alpha, general.beta, least});
    if (const std::int64_t odd = (least + (most - least) / 2) | 1; odd > least && odd < most)
      all.push_back({general.alpha, general.beta, odd});
  }
  return all;
}

void GemmChecker::fill_factors(Pattern::Kind kind) const {
  operands_.fill({operand_a}, kind);
  operands_.fill({operand_b}, kind);
}

GemmChecker::Product GemmChecker::multiply() const {
  const View d = like_d(operands_.cells({operand_d}));
  View view{.type = gemm_.type == Type::f64 ? Element::f64 : Element::f32,
            .extent = {d.extent[0], d.extent[1], d.extent[2]},
            .stride = {d.extent[1] * d.extent[2], d.extent[2], 1}};
  Memory memory = allocate(view.count() * view.element_bytes());
  view.data = memory.get();
  view = like_d(view);
  constexpr int tile = 64;
  reference_.launch(std::string("multiply_") + label(gemm_.type),
                    {.blocks = d.extent[0] * ceil_div(d.extent[1], tile) * ceil_div(d.extent[2], tile)},
                    MultiplyArguments{operands_.cells({operand_a}), transposed(operands_.cells({operand_b})), view});
  return {std::move(memory), view};
}

void GemmChecker::run(const launch::Kernel& kernel, const Case& chosen) const {
  launch::Call call = operands_.call();
  call.scalars = {chosen.alpha, chosen.beta};
  if (chosen.size) call.size = chosen.size;
  const View d = operands_.cells({operand_d});
  if (chosen.in_place) {
    operands_.arrays().fill(d, operands_.pattern({operand_c}, Pattern::Kind::uniform));
    call.buffers[operand_c] = call.buffers[operand_d];
  } else {
    operands_.arrays().poison(d);
  }
  kernel.enqueue(call, launch::schedule(kernel.plan(), 1), operands_.arrays().gpu().stream());
}

Flaw GemmChecker::judge(const Case& chosen) const {
  const View d = operands_.cells({operand_d}, chosen.size);
  JudgeArguments arguments{.d = like_d(d),
                           .product = like_d(chosen.exact_sums ? eighths_.view : uniform_.view),
                           .c = chosen.beta == 0 ? View{} : like_d(operands_.cells({operand_c})),
                           .bias = like_d(operands_.cells({operand_bias})),
                           .alpha = chosen.alpha,
                           .beta = chosen.beta,
                           .activation = static_cast<Curve>(gemm_.activation),
                           .tolerance = tolerance_of(gemm_, chosen.exact_sums)};
  const Tally wrong = operands_.arrays().count_wrong([&](const Report& report) {
    arguments.report = report;
    reference_.launch(gemm_.type == Type::f64 ? "judge_f64" : "judge_f32", reference_.shape_for(d.count()), arguments);
  });
  if (wrong.sum == 0) return std::nullopt;

  const View& walked = arguments.d;
  const Index line = wrong.first() / walked.extent[2];
  const Index offset = line / walked.extent[1] * walked.stride[0] + line % walked.extent[1] * walked.stride[1] +
                       wrong.first() % walked.extent[2] * walked.stride[2];
  return fmt::format("d{} is {:.9g}, not {:.9g}; {} of {} elements are wrong",
                     place_text(d, offset, gemm_.batch > 1 ? 3 : 2), wrong.found, wrong.expected, wrong.sum, d.count());
}

View GemmChecker::like_d(View view) const { return label(gemm_.layout)[2] == 'r' ? view : transposed(view); }

}  // namespace tiletune::measure
