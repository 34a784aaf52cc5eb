#include "tuner/measure/gemm/checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "problems/gemm/routing.hpp"
#include "support/names.hpp"
#include "tuner/measure/gemm/reference.hpp"

namespace tiletune::measure {
namespace {

static_assert(most_verified_arrays == gemm::max_epilogue_arrays + gemm::max_epilogue_scales &&
              most_verified_params == gemm::max_epilogue_params);

/// A term of the sum is 0.25 on average. Past this tolerance a missing one could hide, so exact sums are checked too.
constexpr double largest_telling_tolerance = 0.02;
/// `product_error` is an estimate, and a right kernel that it turns away is lost without a sign.
constexpr double product_margin = 1.25;

View transposed(View view) {
  std::swap(view.extent[1], view.extent[2]);
  std::swap(view.stride[1], view.stride[2]);
  return view;
}

/// `count` steps along an axis, from `first` on.
View slice(View view, int axis, Index first, Index count) {
  view.data += first * view.stride[axis] * view.element_bytes();
  view.extent[axis] = count;
  return view;
}

/// With the axes of D.
View spread(View view, const gemm::EpilogueArray& array) {
  const gemm::Subscript subscript = array.subscript;
  if (array.is_scale) return view;
  if (subscript == gemm::Subscript::m) return transposed(view);
  if (subscript == gemm::Subscript::e_n) view.stride[0] = std::exchange(view.stride[1], 0);
  return view;
}

std::string_view bytes_of(const std::vector<std::int32_t>& offsets) {
  return {reinterpret_cast<const char*>(offsets.data()), offsets.size() * sizeof(std::int32_t)};
}

void give_offsets(const Problem& problem, TestBuffers& buffers) {
  const auto product = problem.as<gemm::Product>();
  if (product->is_grouped()) buffers.give(buffers.named("offsets"), bytes_of(product->group_ends));
}

}  // namespace

const Reference gemm_reference{
    .serves = [](const Problem& problem) { return problem.spec.as<Gemm>() != nullptr; },
    .checker = [](const Problem& problem, const TestBuffers& buffers) -> std::unique_ptr<Checker> {
      return std::make_unique<GemmChecker>(problem, buffers);
    },
    .baselines = cublas_baselines,
    .data_drifts = false,
    .give_data = give_offsets};

GemmChecker::GemmChecker(const Problem& problem, const TestBuffers& buffers)
    : gemm_(*problem.spec.as<Gemm>()),
      epilogue_(problem.as<gemm::Product>()->epilogue),
      buffers_(buffers),
      multiplier_(buffers.arrays().gpu(), multiply_text(gemm::is_quantised(gemm_) ? Type::f32 : gemm_.type)),
      verifier_(buffers.arrays().gpu(), verify_text(*epilogue_)) {
  for (int array = 0; array < std::ssize(epilogue_->arrays); ++array) {
    if (epilogue_->arrays[array].is_output) outputs_.push_back(array);
  }
  if (gemm::is_quantised(gemm_)) dequantiser_.emplace(buffers.arrays().gpu(), kernel_text("gemm/dequantise.cuh"));
  buffers_.reset(Pattern::Kind::uniform);
  inputs_.emplace(buffers_);
  const bool eighths_tell_more = product_error(gemm_) > std::max(largest_telling_tolerance, product_error(gemm_, true));
  if (eighths_tell_more || gemm_.experts > 0)
    eighths_ = multiply(Pattern::Kind::eighths, gemm::awkward_offsets(gemm_.m.max, gemm_.experts));
  uniform_ = multiply(Pattern::Kind::uniform, problem.as<gemm::Product>()->group_ends);
  verifier_.wait();  // A long epilogue on a busy host would otherwise use up every candidate's time limit.
}

Flaw GemmChecker::flaw_of(const launch::Kernel& kernel) {
  // The second case inherits the workspace of the first, as a user's second call does.
  const auto all = cases();
  for (std::size_t index = 0; index < all.size(); ++index) {
    const Case& chosen = all[index];
    if (index != 1) buffers_.poison_workspace();
    if (chosen.data != &uniform_) load(*chosen.data);
    run(kernel, chosen);
    if (Flaw flaw = verify(chosen)) return fmt::format("{} ({})", *flaw, text_of(chosen));
    for (const int output : outputs_) {
      if (Flaw flaw = buffers_.stray_writes(id_of(output), chosen.size)) return flaw;
    }
    if (Flaw flaw = buffers_.stray_writes_around_workspace()) return flaw;
    if (chosen.data != &uniform_) load(uniform_);
  }
  return inputs_->changed();
}

Flaw GemmChecker::flaw_in_repeating(const launch::Kernel& kernel) {
  const auto checksums_of_run = [&] {
    run(kernel, cases().front());
    std::vector<Bits> checksums(outputs_.size());
    std::ranges::transform(outputs_, checksums.begin(),
                           [&](int output) { return buffers_.arrays().checksum(buffers_.whole(id_of(output))); });
    return checksums;
  };
  const std::vector<Bits> first = checksums_of_run();
  return checksums_of_run() == first ? Flaw() : "two runs on the same inputs gave different bits";
}

std::string GemmChecker::doubt_about(const Plan& /*plan*/) const { return doubt_.value_or(""); }

std::vector<GemmChecker::Case> GemmChecker::cases() const {
  const Signature& signature = buffers_.signature();
  // A default may be what keeps a function's argument in its domain, so it stays. The others all differ.
  const auto params = [&](double alpha, double beta) {
    std::vector<double> values;
    values.reserve(signature.scalars.size());
    for (const Scalar& param : signature.scalars) {
      values.push_back(param.name == "alpha"  ? alpha
                       : param.name == "beta" ? beta
                       : param.is_required    ? 0.5 + 0.375 * static_cast<double>(values.size())
                                              : param.fallback);
    }
    return values;
  };
  const Case general{&uniform_, params(-1.25, 0.75)};
  std::vector<Case> all{general, {eighths_.memory ? &eighths_ : &uniform_, params(1, 0)}};

  const Operand& d = signature.operands[id_of(0).operand];
  const auto twin = std::ranges::find_if(signature.operands, [&](const Operand& operand) {
    return operand.may_equal >= 0 && operand.type == d.type && operand.axes == d.axes;
  });
  if (twin != signature.operands.end())
    all.push_back({&uniform_, params(1, 1), std::nullopt, static_cast<int>(twin - signature.operands.begin())});
  if (signature.range) {
    const auto [least, most] = *signature.range;
    all.push_back({&uniform_, general.params, least});
    if (const std::int64_t odd = (least + (most - least) / 2) | 1; odd > least && odd < most)
      all.push_back({&uniform_, general.params, odd});
  }
  return all;
}

std::string GemmChecker::text_of(const Case& chosen) const {
  const Signature& signature = buffers_.signature();
  std::string text = chosen.data == &uniform_ ? "uniform inputs" : "inputs in eighths";
  for (std::size_t index = 0; index < chosen.params.size(); ++index)
    text += fmt::format(", {} {}", signature.scalars[index].name, chosen.params[index]);
  if (chosen.size) text += fmt::format(", size {}", *chosen.size);
  if (chosen.in_place >= 0) text += fmt::format(", {} is d", signature.operands[chosen.in_place].name);
  return text;
}

void GemmChecker::load(const Data& data) const {
  buffers_.fill(buffers_.named("a"), data.kind);
  buffers_.fill(buffers_.named("b"), data.kind);
  if (data.offsets.empty()) return;
  const std::string_view bytes = bytes_of(data.offsets);
  buffers_.arrays().gpu().copy(buffers_.cells(buffers_.named("offsets")).data, bytes.data(), std::ssize(bytes));
}

GemmChecker::Data GemmChecker::multiply(Pattern::Kind kind, std::vector<std::int32_t> offsets) {
  Data data{.kind = kind, .offsets = std::move(offsets)};
  load(data);
  Memory a_values, b_values;
  const View a = values_of('a', a_values), b = values_of('b', b_values);
  const Index m = a.extent[1], n = b.extent[1];
  const bool is_row_major = label(gemm_.layout)[2] == 'r';
  data.view = {.type = real_for(gemm_.type),
               .extent = {gemm_.batch, m, n},
               .stride = {data.offsets.empty() ? m * n : 0, is_row_major ? n : 1, is_row_major ? 1 : m}};
  data.memory = allocate(data.view.count() * data.view.element_bytes());
  data.view.data = data.memory.get();

  const auto launch = [&](const MultiplyArguments& arguments) {
    constexpr int tile = 64;
    const Index* extent = arguments.product.extent;
    multiplier_.launch("reference_multiply",
                       {.blocks = extent[0] * ceil_div(extent[1], tile) * ceil_div(extent[2], tile)}, arguments);
  };
  if (data.offsets.empty()) {
    launch({a, b, data.view});
    buffers_.arrays().gpu().synchronize();  // before any dequantised values are freed
    return data;
  }
  const std::vector<std::int32_t> ends = gemm::settled_offsets(data.offsets, m);
  for (Index group = 0; group < std::ssize(ends); ++group) {
    const Index begin = group == 0 ? 0 : ends[group - 1], rows = ends[group] - begin;
    launch({slice(a, 1, begin, rows), slice(b, 0, group, 1), slice(data.view, 1, begin, rows)});
  }
  data.group_ends = allocate(std::ssize(bytes_of(ends)));
  buffers_.arrays().gpu().copy(data.group_ends.get(), ends.data(), std::ssize(bytes_of(ends)));
  return data;
}

/// By batch, m or n, and k. A quantised input's lie in `memory`, with the scales that the epilogue does not apply.
View GemmChecker::values_of(char input, Memory& memory) {
  const auto cells = [&](std::string_view name) {
    const View view = buffers_.cells(buffers_.named(name));
    return input == 'a' ? view : transposed(view);
  };
  const View codes = cells({&input, 1});
  if (!dequantiser_) return codes;
  const Index rows = input == 'a' ? gemm_.m.max : gemm_.n.max;
  memory = allocate(codes.extent[0] * rows * gemm_.k * size_of(Type::f32));
  DequantiseArguments arguments{
      .codes = codes,
      .code_type = gemm::type_of_b(gemm_),
      .is_packed = input == 'b' && gemm::is_weight_only(gemm_),
      .half_type = gemm_.type,
      .values = {memory.get(), Type::f32, {codes.extent[0], rows, gemm_.k}, {rows * gemm_.k, gemm_.k, 1}}};
  if (const auto scales = gemm::scales_of(gemm_, input); scales && scales->in_main_loop()) {
    arguments.scales = cells(scales->operand.name);
    if (scales->has_zeros) arguments.zeros = cells("zero_b");
    arguments.across = scales->across;
    arguments.along_k = scales->along_k;
  }
  dequantiser_->launch("reference_dequantise", dequantiser_->shape_for(arguments.values.count()), arguments);
  return arguments.values;
}

void GemmChecker::run(const launch::Kernel& kernel, const Case& chosen) const {
  launch::Call call = buffers_.call();
  call.scalars = chosen.params;
  if (chosen.size) call.size = chosen.size;
  for (const int output : outputs_) buffers_.arrays().poison(buffers_.cells(id_of(output)));
  if (chosen.in_place >= 0) {
    const TestBuffers::Id twin{static_cast<std::size_t>(chosen.in_place)};
    buffers_.arrays().fill(buffers_.cells(id_of(0)), buffers_.pattern(twin, Pattern::Kind::uniform));
    call.buffers[twin.operand] = call.buffers[id_of(0).operand];
  }
  kernel.enqueue(call, launch::schedule(kernel.plan(), 1), buffers_.arrays().gpu().stream());
}

VerifyArguments GemmChecker::verify_arguments(const Case& chosen, int output) const {
  VerifyArguments arguments{.product = chosen.data->view,
                            .product_error = product_margin * product_error(gemm_, chosen.data != &uniform_),
                            .gated = gemm_.gated,
                            .group_ends = reinterpret_cast<const int*>(chosen.data->group_ends.get()),
                            .groups = static_cast<int>(gemm_.experts),
                            .output = output,
                            .poison = facts_of(epilogue_->arrays[output].type).poison};
  std::ranges::copy(chosen.params, std::begin(arguments.params));
  for (int index = 0; index < std::ssize(epilogue_->arrays); ++index) {
    const gemm::EpilogueArray& array = epilogue_->arrays[index];
    if (array.unread_if_zero < 0 || chosen.params[array.unread_if_zero] != 0)
      arguments.arrays[index] = spread(buffers_.cells(id_of(index), chosen.size), array);
  }
  return arguments;
}

Tally GemmChecker::count(VerifyArguments arguments) {
  return buffers_.arrays().count_wrong([&](const TallyRequest& report) {
    arguments.report = report;
    verifier_.launch("reference_verify", verifier_.shape_for(arguments.arrays[arguments.output].count()), arguments);
  });
}

Flaw GemmChecker::verify(const Case& chosen) {
  std::string doubt;
  for (const int output : outputs_) {
    VerifyArguments arguments = verify_arguments(chosen, output);
    const View view = arguments.arrays[output];
    const std::string& name = epilogue_->arrays[output].name;
    if (const Tally wrong = count(arguments); wrong.sum > 0) {
      const View walked = arguments.goes_down() ? transposed(view) : view;
      const Index line = wrong.first() / walked.extent[2];
      const Index offset = line / walked.extent[1] * walked.stride[0] + line % walked.extent[1] * walked.stride[1] +
                           wrong.first() % walked.extent[2] * walked.stride[2];
      return fmt::format("{}{} is {:.9g}, not {:.9g}; {} of {} elements are wrong", name,
                         place_text(view, offset, gemm_.batch > 1 ? 3 : 2), wrong.found, wrong.expected, wrong.sum,
                         view.count());
    }
    if (doubt_ || !gemm_.epilogue) continue;
    arguments.counts_unbounded = true;
    if (10 * count(arguments).sum > 9 * static_cast<Bits>(view.count())) {
      doubt = fmt::format(
          "the check says little, since on its data nearly all of '{}' may be NaN; give `inputs` and "
          "`params` values like a real call's",
          name);
    }
  }
  if (!doubt_) doubt_ = doubt;
  return std::nullopt;
}

}  // namespace tiletune::measure
