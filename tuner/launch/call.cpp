#include "tuner/launch/call.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::launch {
namespace {

/// Marks `name` as given, and returns its position. Those of `known` start at `given`.
template <class Named>
std::size_t take_name(std::string_view name, const std::vector<Named>& known, const std::string_view noun,
                      std::vector<bool>::iterator given) {
  const int position = position_of(name, known);
  if (position >= 0 && !given[position]) {
    given[position] = true;
    return position;
  }
  const std::string subject = std::string(noun) + " '" + std::string(name) + "'";
  if (position >= 0) throw bad_input(subject + " is given twice; give it once");
  std::vector<std::string> names(known.size());
  std::ranges::transform(known, names.begin(), &Named::name);
  throw bad_input("the problem has no " + subject + "; " +
                  (names.empty() ? "state it there, or leave it out" : suggestion(name, names)));
}

/// The list of a call's arguments that an operand belongs in. Empty for the usual one.
std::string_view list_of(const Operand& operand) {
  const auto counts = [&](Counts what) { return std::ranges::count(operand.axes, what, &OperandAxis::counts) > 0; };
  return counts(Counts::points) ? "points" : counts(Counts::steps) ? "series" : operand.is_scalar ? "scalars" : "";
}

/// Without the part that tells the two operands of a set of points apart.
std::string callers_name(const Operand& operand) {
  return list_of(operand) == "points" ? operand.name.substr(0, operand.name.rfind('.')) : operand.name;
}

}  // namespace

CallBuilder::CallBuilder(const Signature& signature)
    : signature_(signature),
      call_{std::vector<Buffer>(signature.operands.size()), std::vector<double>(signature.scalars.size())},
      given_(signature.operands.size() + signature.scalars.size()) {
  std::ranges::transform(signature.scalars, call_.scalars.begin(), &Scalar::fallback);
}

std::size_t CallBuilder::take_operand(std::string_view name, std::string_view list) {
  const std::size_t position = take_name(name, signature_.operands, "operand", given_.begin());
  const Operand& operand = signature_.operands[position];
  const std::string_view right_list = list_of(operand);
  // A scalar needs no length, so its address may come as any operand's does.
  if (list == right_list || (list.empty() && operand.is_scalar)) return position;
  throw bad_input("'" + callers_name(operand) + "' is given in the wrong list; move it to the call's " +
                  std::string(right_list.empty() ? "fields" : right_list));
}

CallBuilder& CallBuilder::operand(std::string_view name, const void* current, void* spare,
                                  std::span<const std::int64_t> strides) {
  const std::size_t position = take_operand(name, "");
  Buffer& buffer = call_.buffers[position] = {const_cast<void*>(current), spare};
  if (strides.empty()) return *this;
  const std::size_t rank = signature_.operands[position].axes.size();
  if (strides.size() != rank)
    throw bad_input("'" + std::string(name) + "' has " + std::to_string(strides.size()) + " strides; give " +
                    std::to_string(rank) + ", one for each axis, or none");
  std::ranges::copy(strides, buffer.strides.emplace().begin());
  return *this;
}

CallBuilder& CallBuilder::scalar(std::string_view name, double value) {
  const std::size_t position = take_name(name, signature_.scalars, "param", given_.begin() + std::ssize(call_.buffers));
  if (signature_.scalars[position].in_memory)
    throw bad_input("the param '" + std::string(name) +
                    "' is read from memory; give its address in the call's scalars");
  call_.scalars[position] = value;
  return *this;
}

CallBuilder& CallBuilder::scalar_in_memory(std::string_view name, void* value) {
  if (const int position = signature_.scalar_named(name); position >= 0 && !signature_.scalars[position].in_memory) {
    throw bad_input("the param '" + std::string(name) +
                    "' is given by its address; give its value in the call's params, or "
                    "list it among the problem's device params");
  }
  call_.buffers[take_operand(name, "scalars")] = {value};
  return *this;
}

CallBuilder& CallBuilder::series(std::string_view name, const void* values, std::int64_t steps) {
  call_.buffers[take_operand(name, "series")] = {.current = const_cast<void*>(values), .steps = steps};
  return *this;
}

CallBuilder& CallBuilder::points(std::string_view name, const std::int64_t* cells, std::int64_t count, void* values,
                                 std::int64_t steps, std::int64_t stride) {
  call_.buffers[take_operand(cells_name(name), "points")] = {.current = const_cast<std::int64_t*>(cells),
                                                             .points = count};
  Buffer& buffer =
      call_.buffers[take_operand(values_name(name), "points")] = {.current = values, .points = count, .steps = steps};
  if (stride != 0) buffer.strides = Strides{stride, 1};
  return *this;
}

Call CallBuilder::finish(std::optional<std::int64_t> size, std::optional<std::int64_t> steps, Workspace workspace) {
  call_.steps = steps.value_or(signature_.steps);
  for (std::size_t index = 0; index < call_.buffers.size(); ++index) {
    if (given_[index] || !is_touched(signature_, call_, index)) continue;
    const std::string list(list_of(signature_.operands[index]));
    throw bad_input("'" + callers_name(signature_.operands[index]) + "' is missing; add it to the call" +
                    (list.empty() ? "" : "'s " + list));
  }
  for (std::size_t index = 0; index < call_.scalars.size(); ++index) {
    if (signature_.scalars[index].is_required && !given_[call_.buffers.size() + index])
      throw bad_input("the param '" + signature_.scalars[index].name +
                      "' is missing; add it to the call, or give it a default in the problem's params");
  }
  return {std::move(call_.buffers), std::move(call_.scalars), size, call_.steps, workspace};
}

bool swaps_buffers(const Signature& signature, std::string_view name, std::int64_t steps) {
  return steps % 2 != 0 && signature.operands[signature.operand_named(name)].access == Access::update;
}

bool is_empty(const Signature& signature, const Call& call) {
  if (call.steps == 0) return true;
  for (std::size_t operand = 0; operand < signature.operands.size(); ++operand)
    if (signature.operands[operand].access != Access::read && is_touched(signature, call, operand)) return false;
  return true;
}

bool is_touched(const Signature& signature, const Call& call, std::size_t operand) {
  const Operand& declared = signature.operands[operand];
  if (declared.unread_if_zero >= 0 && call.scalars[declared.unread_if_zero] == 0) return false;
  for (std::size_t axis = 0; axis < declared.axes.size(); ++axis)
    if (axis_in_call(signature, call, operand, axis).extent == 0) return false;
  return true;
}

OperandAxis axis_in_call(const Signature& signature, const Call& call, std::size_t operand, std::size_t axis) {
  OperandAxis result = signature.operands[operand].axes[axis];
  const Buffer& buffer = call.buffers[operand];
  if (result.ranged && call.size) result.extent = *call.size;
  if (result.counts == Counts::points) result.extent = buffer.points.value_or(result.extent);
  if (result.counts == Counts::steps) {
    result.extent = call.steps;
    result.stride = buffer.points.value_or(result.stride);
  }
  // Array libraries give an axis of one element any stride at all, which a kernel must not be handed.
  const bool stride_matters = result.halo_before + result.extent + result.halo_after > 1;
  if (buffer.strides && stride_matters) result.stride = (*buffer.strides)[axis];
  return result;
}

Strides strides_in_call(const Signature& signature, const Call& call, std::size_t operand) {
  Strides strides{};
  for (std::size_t axis = 0; axis < signature.operands[operand].axes.size(); ++axis)
    strides.at(axis) = axis_in_call(signature, call, operand, axis).stride;
  return strides;
}

}  // namespace tiletune::launch
