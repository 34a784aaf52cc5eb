#include "tuner/measure/worker/stencil_checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "support/error.hpp"
#include "tuner/measure/worker/stencil_reference.hpp"

namespace tiletune::measure {
namespace {

/// An update that tests for equality, as Life does, would find none in uniform data.
Pattern::Kind data_for(const stencil::Program& program) {
  for (const stencil::Stage& stage : program.stages)
    for (const stencil::Node& node : stage.code)
      if (node.op == stencil::Op::equal || node.op == stencil::Op::not_equal) return Pattern::Kind::two_ends;
  return Pattern::Kind::uniform;
}

}  // namespace

StencilChecker::StencilChecker(std::shared_ptr<const stencil::Grid> grid, const Operands& operands)
    : grid_(std::move(grid)),
      operands_(operands),
      reference_(operands.arrays().gpu(), reference_text(*grid_)),
      data_(data_for(grid_->program)),
      params_(operands.call().scalars) {
  // A zero would switch off the terms that it multiplies.
  std::ranges::replace(params_, 0.0, 0.0625);
  const Signature& signature = operands.signature();
  for (std::size_t index = 0; index < signature.operands.size(); ++index) {
    const Operand& operand = signature.operands[index];
    if (operand.access != Access::read) results_.push_back({index, true});
    if (operand.access != Access::update) continue;
    // With a halo, other calls read what this one started from.
    operand.keeps_previous || signature.single_step ? results_.push_back({index, false}) : scratch_.push_back(index);
  }
  operands_.reset(data_);
  seal_.emplace(operands_);
  compute_checksums_up_to(signature.single_step ? 1 : 2);
}

Flaw StencilChecker::flaw_of(const launch::Kernel& kernel) {
  // Timing leaves uniform data behind.
  for (std::size_t index = 0; data_ != Pattern::Kind::uniform && index < grid_->program.fields.size(); ++index)
    if (grid_->program.fields[index].role == stencil::Role::input) operands_.fill({index}, data_);

  const std::vector<Pass>& passes = kernel.plan().passes;
  if (passes.empty()) return "its plan has no pass";
  const auto position = [&](auto pass) { return static_cast<std::size_t>(pass - passes.begin()); };
  const auto [shallowest, deepest] = std::ranges::minmax_element(passes, {}, &Pass::depth);
  const bool single_step = operands_.signature().single_step;
  if (!single_step) compute_checksums_up_to(deepest->depth + shallowest->depth);

  // Each pass by itself, since only a poisoned destination shows a cell that was never written.
  for (std::size_t pass = 0; pass < passes.size(); ++pass) {
    if (single_step && passes[pass].depth > 1) continue;
    operands_.poison_workspace();
    if (Flaw flaw = flaw_of(kernel, std::array{launch::Repeat{pass}})) return flaw;
  }
  // Then one after another, which shows a pass that starts too soon or leaves its workspace in a bad state.
  const std::array chain{launch::Repeat{position(deepest)}, launch::Repeat{position(shallowest)}};
  if (Flaw flaw = single_step ? Flaw() : flaw_of(kernel, chain)) return flaw;
  return seal_->broken();
}

Flaw StencilChecker::flaw_of(const launch::Kernel& kernel, std::span<const launch::Repeat> passes) {
  std::int64_t steps = 0;
  std::string depths;
  for (const launch::Repeat& repeat : passes) {
    const int depth = kernel.plan().passes[repeat.pass].depth;
    depths += fmt::format("{}{}", std::exchange(steps, steps + depth) == 0 ? "" : " then ", depth);
  }
  const auto swaps = std::ssize(passes);
  launch::Call call = operands_.call();
  call.scalars = params_;
  call.steps = steps;
  start();
  kernel.enqueue(call, passes, operands_.arrays().gpu().stream());

  for (std::size_t index = 0; index < results_.size(); ++index) {
    const View found = operands_.whole(buffer_of(results_[index], swaps));
    if (operands_.arrays().checksum(found) != checksums_[steps - 1][index])
      return diagnose(results_[index], swaps, steps) + " (depth " + depths + ")";
  }
  for (const std::size_t operand : scratch_)
    if (Flaw flaw = operands_.stray_writes(buffer_of({operand, false}, swaps))) return flaw;
  return operands_.stray_writes_around_workspace();
}

void StencilChecker::start() const {
  const std::vector<Operand>& declared = operands_.signature().operands;
  for (std::size_t index = 0; index < declared.size(); ++index) {
    if (declared[index].access == Access::write) operands_.fill({index}, Pattern::Kind::poison);
    if (declared[index].access != Access::update) continue;
    operands_.fill({index}, data_);
    operands_.fill({index, true}, declared[index].keeps_previous ? data_ : Pattern::Kind::poison);
  }
}

void StencilChecker::step(std::int64_t steps_done) {
  SweepArguments arguments{};
  std::ranges::copy(params_, arguments.params);
  std::ranges::copy(grid_->shape, arguments.shape);
  std::ranges::copy(grid_->strides, arguments.stride);
  for (std::size_t field = 0; field < grid_->program.fields.size(); ++field) {
    arguments.source[field] = operands_.cells(buffer_of({field, true}, steps_done)).data;
    arguments.destination[field] = operands_.cells(buffer_of({field, true}, steps_done + 1)).data;
  }
  for (std::size_t stage = 0; stage < grid_->program.stages.size(); ++stage)
    reference_.launch(fmt::format("stage_{}", stage), reference_.shape_for(grid_->cells()), arguments);
}

Operands::Id StencilChecker::buffer_of(const Result& result, std::int64_t swaps) const {
  const bool has_two = operands_.signature().operands[result.operand].access == Access::update;
  return {result.operand, has_two && (swaps % 2 == 1) == result.is_newest};
}

void StencilChecker::compute_checksums_up_to(std::int64_t steps) {
  if (steps <= std::ssize(checksums_)) return;
  // The reference starts again each time, so it goes further than it must.
  const std::int64_t last = std::max(steps, 2 * std::ssize(checksums_));
  checksums_.clear();
  start();
  for (std::int64_t done = 0; done < last; ++done) {
    step(done);
    std::vector<Bits>& row = checksums_.emplace_back();
    for (const Result& result : results_)
      row.push_back(operands_.arrays().checksum(operands_.whole(buffer_of(result, done + 1))));
  }
}

std::string StencilChecker::diagnose(const Result& result, std::int64_t swaps, std::int64_t steps) {
  const std::string name = operands_.signature().operands[result.operand].name + (result.is_newest ? "" : ".prev");
  View found = operands_.whole(buffer_of(result, swaps));
  const Index bytes = found.count() * found.element_bytes();
  Memory copy;
  try {
    copy = allocate(bytes);
  } catch (const Error&) {
    return name + " differs from the reference";
  }
  operands_.arrays().gpu().copy(copy.get(), found.data, bytes);
  found.data = copy.get();

  operands_.reset(data_);
  for (std::int64_t done = 0; done < steps; ++done) step(done);
  const Operands::Id right = buffer_of(result, steps);
  const Tally wrong = operands_.arrays().differences(found, operands_.whole(right));
  return fmt::format("{} at {} is {}, not {}; {} of {} cells are wrong", name,
                     operands_.place_in_whole(right, wrong.first()), wrong.found, wrong.expected, wrong.sum,
                     grid_->cells());
}

}  // namespace tiletune::measure
