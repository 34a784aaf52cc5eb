#include "tuner/launch/call.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "support/error.hpp"
#include "support/names.hpp"

namespace tiletune::launch {
namespace {

/// The position of `name` among operands or scalars. `kind` is what a message calls them.
template <class Named>
std::size_t position_of(const std::string& name, const std::vector<Named>& known, const char* kind) {
  const auto found = std::ranges::find(known, name, &Named::name);
  if (found != known.end()) return static_cast<std::size_t>(found - known.begin());
  std::vector<std::string> names(known.size());
  std::ranges::transform(known, names.begin(), &Named::name);
  throw bad_input(std::string("the stencil has no ") + kind + " '" + name + "'; " +
                  (names.empty() ? "leave it out" : suggestion(name, names)));
}

Buffer buffer_of(const Field& field, const Operand& operand) {
  Buffer buffer{field.current, field.spare};
  if (field.strides.empty()) return buffer;
  if (field.strides.size() != operand.axes.size())
    throw bad_input("field '" + field.name + "' has " + std::to_string(field.strides.size()) + " strides; give " +
                    std::to_string(operand.axes.size()) + ", one for each axis, or none");
  std::ranges::copy(field.strides, buffer.strides.emplace().begin());
  return buffer;
}

std::vector<Buffer> buffers_of(const Signature& signature, const std::vector<Field*>& fields) {
  std::vector<Buffer> buffers(signature.operands.size());
  std::vector<bool> given(buffers.size());
  for (const Field* field : fields) {
    if (field == nullptr) throw bad_input("`fields` holds a null pointer; give the address of a Field");
    const std::size_t index = position_of(field->name, signature.operands, "field");
    if (given[index]) throw bad_input("field '" + field->name + "' is given twice; give each field once");
    given[index] = true;
    buffers[index] = buffer_of(*field, signature.operands[index]);
  }
  for (std::size_t index = 0; index < given.size(); ++index)
    if (!given[index]) throw bad_input("field '" + signature.operands[index].name + "' is missing; add it to `fields`");
  return buffers;
}

std::vector<double> scalars_of(const Signature& signature, const std::vector<std::pair<std::string, double>>& params) {
  std::vector<double> scalars(signature.scalars.size());
  std::ranges::transform(signature.scalars, scalars.begin(), &Scalar::fallback);
  std::vector<bool> given(scalars.size());
  for (const auto& [name, value] : params) {
    const std::size_t index = position_of(name, signature.scalars, "param");
    if (given[index]) throw bad_input("param '" + name + "' is given twice; give each param once");
    given[index] = true;
    scalars[index] = value;
  }
  return scalars;
}

}  // namespace

Call call_of(const Signature& signature, const GemmArguments& arguments) {
  const double beta = arguments.beta.value_or(signature.scalars.at(gemm::scalar_beta).fallback);
  if (!signature.operands.at(gemm::operand_c).used && (arguments.beta ? beta != 0 : arguments.c != nullptr))
    throw bad_input("the call gives c or beta, but the problem adds no C; set add_c in the problem");
  if (!signature.operands.at(gemm::operand_bias).used && arguments.bias != nullptr)
    throw bad_input("the call gives a bias, but the problem has none; set bias in the problem");

  const auto input = [](const void* pointer) { return Buffer{const_cast<void*>(pointer)}; };
  return {.buffers = {input(arguments.a), input(arguments.b), input(arguments.c), {arguments.d}, input(arguments.bias)},
          .scalars = {arguments.alpha, beta},
          .size = arguments.size,
          .workspace = arguments.workspace};
}

Call call_of(const Signature& signature, const StencilArguments& arguments) {
  return {.buffers = buffers_of(signature, arguments.fields),
          .scalars = scalars_of(signature, arguments.params),
          .steps = arguments.steps.value_or(signature.steps),
          .workspace = arguments.workspace};
}

void swap_fields(const Signature& signature, const StencilArguments& arguments) {
  if (arguments.steps.value_or(signature.steps) % 2 == 0) return;
  for (Field* field : arguments.fields)
    if (signature.operands[position_of(field->name, signature.operands, "field")].access == Access::update)
      std::swap(field->current, field->spare);
}

bool is_empty(const Signature& signature, const Call& call) {
  if (call.steps == 0) return true;
  for (std::size_t operand = 0; operand < signature.operands.size(); ++operand)
    if (signature.operands[operand].access != Access::read && is_touched(signature, call, operand)) return false;
  return true;
}

bool is_touched(const Signature& signature, const Call& call, std::size_t operand) {
  const Operand& declared = signature.operands[operand];
  if (!declared.used || (declared.unread_if_zero >= 0 && call.scalars[declared.unread_if_zero] == 0)) return false;
  for (std::size_t axis = 0; axis < declared.axes.size(); ++axis)
    if (axis_in_call(signature, call, operand, axis).extent == 0) return false;
  return true;
}

OperandAxis axis_in_call(const Signature& signature, const Call& call, std::size_t operand, std::size_t axis) {
  OperandAxis result = signature.operands[operand].axes[axis];
  if (result.ranged && call.size) result.extent = *call.size;
  // Array libraries give an axis of one element any stride at all, which a kernel must not be handed.
  const bool stride_matters = result.halo_before + result.extent + result.halo_after > 1;
  if (const auto& strides = call.buffers[operand].strides; strides && stride_matters) result.stride = (*strides)[axis];
  return result;
}

}  // namespace tiletune::launch
