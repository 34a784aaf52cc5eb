// One call of any kernel, in the terms of its Signature. Nothing here needs the driver.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "problems/signature.hpp"

namespace tiletune::launch {

constexpr std::size_t max_axes = 4;

using Strides = std::array<std::int64_t, max_axes>;

/// The memory of one operand.
struct Buffer {
  void* current = nullptr;
  void* spare = nullptr;                 ///< Only of an updated operand.
  std::optional<Strides> strides{};      ///< In elements, in place of the signature's.
  std::optional<std::int64_t> points{};  ///< Along an axis that counts them, in place of the signature's extent.
  std::optional<std::int64_t> steps{};   ///< How many it holds along an axis that counts them, if that is known.
};

struct Call {
  std::vector<Buffer> buffers{};       ///< One for each of the signature's operands.
  std::vector<double> scalars{};       ///< One for each of its scalars.
  std::optional<std::int64_t> size{};  ///< Required if it has a range.
  std::int64_t steps = 1;
  Workspace workspace{};
  /// Odd steps, too, end in `current`. Only if `schedule_in_place` has passes for them, and no workspace is optional.
  bool in_place = false;
};

/// Puts a call together by name. Each step throws bad_input for a name that is unknown, repeated or missing.
class CallBuilder {
 public:
  explicit CallBuilder(const Signature& signature);

  /// `strides` are in place of the signature's, unless empty.
  CallBuilder& operand(std::string_view name, const void* current, void* spare = nullptr,
                       std::span<const std::int64_t> strides = {});
  CallBuilder& scalar(std::string_view name, double value);
  CallBuilder& scalar_in_memory(std::string_view name, void* value);
  CallBuilder& series(std::string_view name, const void* values, std::int64_t steps);
  /// `values` has `steps` rows, which are `stride` elements apart, or packed if that is 0.
  CallBuilder& points(std::string_view name, const std::int64_t* cells, std::int64_t count, void* values,
                      std::int64_t steps, std::int64_t stride);

  /// Unset steps are the signature's.
  Call finish(std::optional<std::int64_t> size, std::optional<std::int64_t> steps, Workspace workspace);

 private:
  /// Marks an operand as given, if it is one that a call gives in this `list`.
  std::size_t take_operand(std::string_view name, std::string_view list);

  const Signature& signature_;
  Call call_;
  std::vector<bool> given_;  ///< The operands, and then the scalars.
};

/// Whether this operand's `current` and `spare` have traded places after so many steps.
bool swaps_buffers(const Signature& signature, std::string_view name, std::int64_t steps);

/// Throws bad_input for a null, misaligned or aliased pointer, or a size, stride or step count that is not allowed.
void check(const Signature& signature, const Call& call);

/// True if the call takes no steps or writes no element, and so launches nothing.
bool is_empty(const Signature& signature, const Call& call);

/// False if the operand has no elements, or if its `unread_if_zero` is 0. It may then be null.
bool is_touched(const Signature& signature, const Call& call, std::size_t operand);

/// An operand's axis as this call has it: with the call's size, lengths and strides in place of the signature's.
OperandAxis axis_in_call(const Signature& signature, const Call& call, std::size_t operand, std::size_t axis);

/// Those of all its axes.
Strides strides_in_call(const Signature& signature, const Call& call, std::size_t operand);

}  // namespace tiletune::launch
