#include "tuner/measure/worker/baseline.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "support/error.hpp"
#include "support/integers.hpp"

namespace tiletune::measure {

std::vector<Baseline> copy_baselines(const Problem& problem, const Operands& operands) {
  Arrays& arrays = operands.arrays();
  const auto vectors = static_cast<Index>(std::ceil(problem.least_bytes / 2 / 16));
  const Index buffer_bytes = round_up(16 * vectors, 512);
  const Index all_bytes = 2 * buffer_bytes * operands.sets();
  const std::shared_ptr<char> memory = allocate(all_bytes);
  arrays.fill(line_of(memory.get(), Element::f32, all_bytes / 4), {Pattern::Kind::uniform, 0, 0, 1});

  std::vector<Baseline> copies;
  for (const auto& [vectors_per_thread, threads] : {std::pair{1, 256}, {1, 512}, {2, 128}, {2, 256}, {4, 256}}) {
    const Module::Shape shape{.blocks = ceil_div(vectors, vectors_per_thread * threads), .threads = threads};
    const std::string entry = "copy_" + std::to_string(vectors_per_thread);
    const auto enqueue = [=, &arrays](int set, std::span<const launch::Repeat> passes) {
      char* from = memory.get() + 2 * set * buffer_bytes;
      char* to = from + buffer_bytes;
      for (std::int64_t step = 0; step < passes.front().count; ++step, std::swap(from, to))
        arrays.module().launch(entry, shape, CopyArguments{from, to, vectors});
    };
    copies.push_back({"copy", {enqueue, {{0, problem.signature.steps}}, operands.sets()}});
  }
  return copies;
}

Baseline fastest_baseline(const Problem& problem, const Operands& operands) {
  Arrays& arrays = operands.arrays();
  const Gemm* gemm = std::get_if<Gemm>(&problem.spec);
  std::vector<Baseline> all = gemm != nullptr ? cublas_baselines(*gemm, operands) : copy_baselines(problem, operands);

  constexpr double sample_us = 300, hopeless_ratio = 1.5;
  std::vector<Baseline> entered;
  std::vector<Sample> samples;
  std::string refusal;
  double best_us = no_cutoff;
  for (Baseline& baseline : all) {
    try {
      RoughTime rough(arrays, baseline.contender);
      rough.refine(arrays, baseline.contender);  // The first launch loads the kernel.
      best_us = std::min(best_us, rough.call_us());
      if (rough.least_call_us() > hopeless_ratio * best_us) continue;
      samples.emplace_back(arrays.gpu(), baseline.contender, rough, sample_us);
      entered.push_back(std::move(baseline));
    } catch (const Error& error) {
      refusal = error.what();
    }
  }
  if (entered.empty()) throw failure(refusal);

  std::vector<const Sample*> racing(samples.size());
  std::ranges::transform(samples, racing.begin(), [](const Sample& sample) { return &sample; });
  const auto times_us = time_in_rounds(arrays, racing, 7);
  const auto median_us = [](const std::vector<double>& times) { return Lane{.times_us = times}.median_us(); };
  return std::move(entered[std::ranges::min_element(times_us, {}, median_us) - times_us.begin()]);
}

}  // namespace tiletune::measure
