#include "tiletune/tuner.hpp"

#include <vector>

#include "problems/gemm/checkpoint.hpp"
#include "problems/gemm/kind.hpp"
#include "problems/gemm/pack.hpp"
#include "problems/kernel/kind.hpp"
#include "problems/stencil/kind.hpp"
#include "tiletune/stencil.hpp"
#include "tuner/runtime/api/evaluate.hpp"
#include "tuner/runtime/dispatch/arguments.hpp"
#include "tuner/runtime/service.hpp"

namespace tiletune {

Origin Kernel::origin() const { return selection_->origin(); }
bool Kernel::is_provisional() const { return selection_->is_provisional(); }
std::size_t Kernel::workspace_bytes() const { return selection_->workspace_bytes(); }
const std::string& Kernel::family(std::optional<std::int64_t> size) const { return selection_->bucket(size).family; }
const std::string& Kernel::config(std::optional<std::int64_t> size) const { return selection_->bucket(size).config; }

void GemmKernel::operator()(const GemmArguments& arguments, Stream stream) const {
  runtime::launch_typed(selection(), arguments, stream);
}

void StencilKernel::operator()(const StencilArguments& arguments, Stream stream) const {
  runtime::launch_typed(selection(), arguments, stream);
}

void TunedKernel::operator()(const CustomKernelArguments& arguments, Stream stream) const {
  runtime::launch_typed(selection(), arguments, stream);
}

Tuner::Tuner() : Tuner(TunerOptions{.on_miss = runtime::policy_named("")}) {}
Tuner::Tuner(TunerOptions options) : service_(std::make_unique<runtime::Service>(std::move(options))) {}
Tuner::Tuner(Tuner&& other) noexcept = default;
Tuner& Tuner::operator=(Tuner&& other) noexcept = default;
Tuner::~Tuner() = default;

GemmKernel Tuner::best(const Gemm& gemm, Stream stream) const {
  return GemmKernel(service_->best(gemm, quick_hash(gemm), stream));
}

StencilKernel Tuner::best(const Stencil& stencil, Stream stream) const {
  return StencilKernel(service_->best(stencil, quick_hash(stencil), stream));
}

TunedKernel Tuner::best(const CustomKernel& kernel, Stream stream) const {
  return TunedKernel(service_->best(kernel, quick_hash(kernel), stream));
}

GemmKernel Tuner::tune(const Gemm& gemm) { return GemmKernel(service_->tune(gemm, quick_hash(gemm))); }

StencilKernel Tuner::tune(const Stencil& stencil) {
  return StencilKernel(service_->tune(stencil, quick_hash(stencil)));
}

TunedKernel Tuner::tune(const CustomKernel& kernel) { return TunedKernel(service_->tune(kernel, quick_hash(kernel))); }

const char* version() { return TILETUNE_VERSION; }

void evaluate(const Stencil& stencil, const StencilArguments& arguments) { runtime::evaluate(stencil, arguments, {}); }

std::vector<std::uint8_t> pack_codes(Type b_type, std::int64_t n, std::int64_t k, std::span<const std::uint8_t> codes) {
  return gemm::packed_codes(b_type, n, k, codes);
}

PackedWeight pack(std::string_view format, const std::map<std::string, HostMatrix>& tensors) {
  return gemm::checkpoint::packed_weight(format, tensors);
}

void runtime::evaluate(const Stencil& stencil, const StencilArguments& arguments, const stencil::Poll& poll) {
  const Problem problem = stencil::problem_of(stencil);
  const stencil::Grid& grid = *problem.as<stencil::Grid>();
  runtime::with_call(problem.signature, arguments, [&](const launch::Call& call) {
    launch::check(problem.signature, call);

    std::vector<stencil::Buffers> operands;
    operands.reserve(call.buffers.size());
    for (const launch::Buffer& buffer : call.buffers) {
      const launch::Strides strides = launch::strides_in_call(problem.signature, call, operands.size());
      operands.push_back({buffer.current, buffer.spare, strides, buffer.points.value_or(0)});
    }
    if (!launch::is_empty(problem.signature, call)) stencil::advance(grid, operands, call.scalars, call.steps, poll);
  });
}

}  // namespace tiletune
