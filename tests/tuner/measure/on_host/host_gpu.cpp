#include "tests/tuner/measure/on_host/host_gpu.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

#include "tests/support/scratch.hpp"
#include "tuner/measure/gemm/checker.hpp"
#include "tuner/measure/gpu/module.hpp"
#include "tuner/measure/stencil/arguments.hpp"

namespace tiletune::launch {

class Kernel::State {
 public:
  Plan plan;
};

Kernel::Kernel(std::shared_ptr<Binary> /*binary*/, Signature /*signature*/, Plan plan)  // NOLINT(performance-*)
    : state_(std::make_shared<State>(State{std::move(plan)})) {}

const Plan& Kernel::plan() const { return state_->plan; }

void Kernel::enqueue(const Call& call, std::span<const Repeat> passes, Stream /*stream*/) const {
  measure::run_kernel(call, passes);
}

Binary::~Binary() = default;

}  // namespace tiletune::launch

namespace tiletune::measure {
namespace {

/// By the text that a Module was given.
std::map<std::string, SharedLibrary> libraries;

/// In f64. The kernel itself needs a block of threads.
void multiply_in_one_thread(const MultiplyArguments& args) {
  const View& product = args.product;
  for (Index index = 0; index < product.count(); ++index) {
    const Index column = index % product.extent[2], row = index / product.extent[2] % product.extent[1],
                batch = index / product.extent[2] / product.extent[1];
    double sum = 0;
    for (Index k = 0; k < args.a.extent[2]; ++k)
      sum += f64_at(args.a, batch, row, k) * f64_at(args.b, batch, column, k);
    f64_at(product, batch, row, column) = sum;
  }
}

}  // namespace

SharedLibrary compiled_for_the_host(const std::string& text) {
  const test::ScratchFolder folder;
  write_file(folder / "kernels.cpp", "#include \"tests/tuner/measure/on_host/cuda.hpp\"\n" + text);
  const std::string command = fmt::format(
      "cd '{0}' && '{1}' -std=c++20 -ffp-contract=off -w -shared -fPIC -fvisibility=hidden -I'{2}' -I'{2}/include' "
      "kernels.cpp -o kernels.so",
      folder.path().string(), TILETUNE_HOST_COMPILER, TILETUNE_SOURCE_DIR);
  EXPECT_EQ(std::system(command.c_str()), 0);
  return SharedLibrary::open(folder / "kernels.so").value();
}

std::vector<Baseline> cublas_baselines(const Problem& /*problem*/, const TestBuffers& /*buffers*/) { return {}; }

Memory allocate(std::int64_t bytes) {
  return {static_cast<char*>(std::aligned_alloc(512, round_up(bytes, 512))), std::free};
}
double elapsed_us(const Event& /*start*/, const Event& /*stop*/) { return 0; }

Gpu::Gpu(int /*device*/) : top_clock_ghz_(1) {}
void Gpu::synchronize() const {}
Event Gpu::record() const { return {}; }
void Gpu::set_bytes(void* data, unsigned char value, std::int64_t bytes) const { std::memset(data, value, bytes); }
void Gpu::copy(void* to, const void* from, std::int64_t bytes) const { std::memcpy(to, from, bytes); }

Module::Module(const Gpu& gpu, std::string text) : gpu_(gpu) {
  if (!libraries.contains(text) && text.find("reference_multiply") == std::string::npos)
    libraries.emplace(text, compiled_for_the_host(text));
  ++modules_compiling;
  cubin_ = std::async(std::launch::deferred, [key = std::move(text)] {
    --modules_compiling;
    return key;
  });
}

Module::Shape Module::shape_for(std::int64_t count) const { return {.blocks = count}; }

void Module::launch_with(const std::string& entry, Shape shape, void* arguments) {
  wait();
  const auto call_with = [&]<class Arguments>(const Arguments* typed) {
    if (shape.blocks > 0) libraries.at(cubin_.get()).function<void (*)(Arguments)>(entry.c_str())(*typed);
  };
  if (entry.starts_with("stage_")) return call_with(static_cast<const SweepArguments*>(arguments));
  if (entry == "reference_multiply") return multiply_in_one_thread(*static_cast<const MultiplyArguments*>(arguments));
  if (entry == "reference_verify") return call_with(static_cast<const VerifyArguments*>(arguments));
  if (entry == "reference_dequantise") return call_with(static_cast<const DequantiseArguments*>(arguments));
  if (entry == "fill") return call_with(static_cast<const FillArguments*>(arguments));
  call_with(static_cast<const CompareArguments*>(arguments));
}

}  // namespace tiletune::measure
