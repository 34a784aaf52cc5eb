// The extension under the Python package: problems, the tuner, and launches on addresses. It knows no array library.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <span>

#include "problems/gemm/check.hpp"
#include "problems/gemm/kind.hpp"
#include "problems/kernel/kind.hpp"
#include "problems/stencil/grid.hpp"
#include "problems/stencil/kind.hpp"
#include "support/error.hpp"
#include "support/names.hpp"
#include "support/packed_weights.hpp"
#include "tiletune/tiletune.hpp"
#include "tuner/compile/compile.hpp"
#include "tuner/launch/capture.hpp"
#include "tuner/launch/region.hpp"
#include "tuner/runtime/api/evaluate.hpp"
#include "tuner/runtime/dispatch/arguments.hpp"
#include "tuner/runtime/service.hpp"

namespace tiletune::python {
namespace {

namespace nb = nanobind;

using Address = std::uintptr_t;
using Sizes = std::vector<std::int64_t>;
using Fields = std::vector<std::tuple<std::string, Address, Address, Sizes>>;  // name, current, spare, strides
using Operands = std::vector<std::pair<std::string, Address>>;
using Params = std::vector<std::pair<std::string, double>>;
using SeriesList = std::vector<std::tuple<std::string, Address, std::int64_t>>;  // As the members of Series.
using PointsList = std::vector<std::tuple<std::string, Address, std::int64_t, Address, std::int64_t, std::int64_t>>;
using Extras = std::tuple<SeriesList, PointsList, std::vector<std::pair<std::string, Address>>>;  // The last: scalars.
using Cells = std::tuple<Address, int, Sizes, Sizes>;  // lowest address, bytes of one, shape, strides in bytes

void* pointer(Address address) { return reinterpret_cast<void*>(address); }
Stream stream_at(Address address) { return reinterpret_cast<Stream>(address); }

Value value_of(const std::string& key, nb::handle given, std::size_t depth = 0) {
  if (depth > Value::deepest) throw bad_input(key + " is nested too deeply; check its brackets");
  Value value{.key = key};
  if (nb::isinstance<nb::dict>(given)) {
    value.form = Value::Form::table;
    for (const auto [name, item] : nb::borrow<nb::dict>(given)) {
      value.items.push_back(value_of(nb::str(name).c_str(), item, depth + 1));
    }
  } else if (nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given)) {
    value.form = Value::Form::list;
    for (const nb::handle item : given) value.items.push_back(value_of(key, item, depth + 1));
  } else if (nb::hasattr(given, "tolist")) {
    return value_of(key, given.attr("tolist")(), depth + 1);
  } else if (!given.is_none()) {
    const bool is_other_number = PyLong_Check(given.ptr()) == 0 && nb::hasattr(given, "__float__");
    value.text = nb::cast<std::string>(is_other_number ? nb::repr(nb::float_(given)) : nb::str(given));
  }
  return value;
}

/// A constructor whose keywords are the kind's keys.
template <class Typed>
void from_keywords(Typed* self, const nb::kwargs& keywords) {
  new (self) Typed(*spec_of(kind_of(Typed{}), value_of("", keywords)).template as<Typed>());
}

/// A tuner that works without the GIL, obeys Python's signal handlers, and warns in Python's way.
class PythonTuner {
 public:
  PythonTuner(const std::string& database, bool read_only, const std::string& on_miss, double budget_s)
      : tuner_({database, read_only, runtime::policy_named(on_miss), budget_s,
                [this](const std::string& message) { hold_warning(message); }, signalled}) {
    issue_warnings();
  }

  template <class Spec>
  auto kernel(const Spec& spec, Address stream, bool tune) {
    std::optional<decltype(tuner_.best(spec))> found;
    try {
      const nb::gil_scoped_release unlocked;
      const compile::StopScope stop_on_signal(signalled);
      found = tune ? tuner_.tune(spec) : tuner_.best(spec, stream_at(stream));
    } catch (...) {
      if (!interruption) throw;
    }
    if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
    issue_warnings();
    return *found;
  }

 private:
  /// What a signal handler raised during this thread's tuning, such as KeyboardInterrupt.
  static inline thread_local std::exception_ptr interruption;

  static bool signalled() {
    const nb::gil_scoped_acquire locked;
    if (!interruption && PyErr_CheckSignals() != 0) interruption = std::make_exception_ptr(nb::python_error());
    return interruption != nullptr;
  }

  // The thread that warns must not take the GIL: whoever holds it may be waiting for that thread to end.
  void hold_warning(const std::string& message) {
    const std::scoped_lock lock(mutex_);
    warnings_.push_back(message);
  }

  void issue_warnings() {
    std::unique_lock lock(mutex_);
    const std::vector<std::string> messages = std::exchange(warnings_, {});
    lock.unlock();
    for (const std::string& message : messages) {
      if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", message.c_str()) != 0) throw nb::python_error();
    }
  }

  std::mutex mutex_;
  std::vector<std::string> warnings_;
  Tuner tuner_;
};

template <class Run>
void with_arguments(const Fields& given, const Params& params, std::int64_t steps, const Extras& extras,
                    const Run& run) {
  std::vector<Field> fields;
  for (const auto& [name, current, spare, strides] : given) {
    fields.push_back({name, pointer(current), pointer(spare), strides});
  }
  StencilArguments arguments{.params = params, .steps = steps};
  for (Field& field : fields) arguments.fields.push_back(&field);
  const auto& [series, points, scalars] = extras;
  for (const auto& [name, values, length] : series) arguments.series.push_back({name, pointer(values), length});
  for (const auto& [name, cells, count, values, rows, stride] : points)
    arguments.points.push_back(
        {name, static_cast<std::int64_t*>(pointer(cells)), count, pointer(values), rows, stride});
  for (const auto& [name, value] : scalars) arguments.scalars.emplace_back(name, pointer(value));
  run(arguments);
}

/// Without the GIL, which it takes now and then so that a signal handler may raise, as Ctrl-C's does.
void evaluate_on_host(const Stencil& stencil, const Fields& fields, const Params& params, std::int64_t steps,
                      const Extras& extras) {
  using Clock = std::chrono::steady_clock;
  static constexpr auto interval = std::chrono::milliseconds(100);  // Taking the GIL from a busy thread costs 5 ms.
  const auto obey_signals = [due = Clock::now() + interval]() mutable {
    if (Clock::now() < due) return;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    due = Clock::now() + interval;
  };
  const nb::gil_scoped_release unlocked;
  with_arguments(fields, params, steps, extras,
                 [&](const StencilArguments& arguments) { runtime::evaluate(stencil, arguments, obey_signals); });
}

/// From the lowest to the highest. A region takes the longest axes, and there is one for each index along the others.
std::vector<launch::Region> regions_of(const Cells& cells) {
  using launch::Region;
  const auto& [address, element_bytes, shape, strides_bytes] = cells;
  std::vector<Region::Axis> axes(launch::max_axes);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0) return {};
    if (shape[axis] > 1) axes.push_back({shape[axis], strides_bytes.at(axis)});
  }
  std::ranges::sort(axes, std::greater{}, &Region::Axis::extent);
  std::vector<Region> regions{
      {static_cast<std::intptr_t>(address), element_bytes, {axes[0], axes[1], axes[2], axes[3]}}};
  for (const auto& [extent, stride_bytes] : std::span(axes).subspan(launch::max_axes)) {
    const std::size_t count = regions.size();
    for (std::size_t from = 0; from < (extent - 1) * count; ++from) {
      regions.push_back(regions[from]);
      regions.back().begin += stride_bytes;
    }
  }
  return regions;
}

bool share_a_byte(const Cells& first, const Cells& second) {
  const std::vector<launch::Region> ones = regions_of(first), others = regions_of(second);
  if (ones.empty() || others.empty()) return false;
  if (ones.back().end() <= others.front().begin || others.back().end() <= ones.front().begin) return false;
  return std::ranges::any_of(ones, [&](const launch::Region& one) {
    return std::ranges::any_of(others, [&](const launch::Region& other) { return launch::overlap(one, other); });
  });
}

void bind_memory(nb::module_& module) {
  module.def("overlap", share_a_byte);
  module.def("capture_id", [](Address stream) { return launch::capture_id(stream_at(stream)); });
  using Lifetime = std::weak_ptr<const void>;
  nb::class_<Lifetime>(module, "GraphLifetime")
      .def("__init__",
           [](Lifetime* self, Address stream) { new (self) Lifetime(launch::graph_lifetime(stream_at(stream))); })
      .def("is_over", [](const Lifetime& lifetime) { return lifetime.expired(); });
}

void bind_errors(nb::module_& module) {
  // Never released, since a translator may run until the interpreter ends.
  static PyObject* const error = PyErr_NewException("tiletune.Error", PyExc_RuntimeError, nullptr);
  static PyObject* const input_error = PyErr_NewException(
      "tiletune.BadInput", nb::make_tuple(nb::handle(error), nb::handle(PyExc_ValueError)).ptr(), nullptr);
  module.attr("Error") = nb::handle(error);
  module.attr("BadInput") = nb::handle(input_error);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& caught) {
      PyErr_Format(caught.kind() == Error::Kind::bad_input ? input_error : error, "%s", caught.what());
    }
  });
}

/// Whether it is gated; the name, subscript, type, `is_output` and `has_parts` of each array; and the params' names.
auto epilogue_outline(const Gemm& spec) {
  static constexpr std::array subscripts{"m", "n", "e,n", "m,n"};
  const gemm::Checked whole = gemm::checked(spec);
  std::vector<std::tuple<std::string, const char*, const char*, bool, bool>> arrays;
  for (const gemm::EpilogueArray& array : whole.epilogue->arrays) {
    if (array.is_scale) continue;
    arrays.emplace_back(array.name, subscripts.at(static_cast<int>(array.subscript)), label(array.type),
                        array.is_output, array.has_parts);
  }
  std::vector<std::string> params(whole.epilogue->params.size());
  std::ranges::transform(whole.epilogue->params, params.begin(), &Scalar::name);
  return std::tuple(whole.gemm.gated != Gated::none, arrays, params);
}

/// For each of a chunk's packed weights, column after column.
std::vector<int> bits_in_chunk(int bits) {
  std::vector<int> places(std::size_t{packed::strip_columns} * packed::chunk_depth);
  for (int at = 0; at < std::ssize(places); ++at)
    places[at] = packed::bit_in_chunk(at / packed::chunk_depth, at % packed::chunk_depth, bits);
  return places;
}

void bind_gemm(nb::module_& module) {
  module.def("bits_in_chunk", bits_in_chunk);
  nb::class_<Gemm>(module, "Gemm").def("__init__", from_keywords<Gemm>).def("outline", epilogue_outline);

  // No named arguments, which keeps nanobind on its fastest path.
  nb::class_<GemmKernel, Kernel>(module, "GemmKernel")
      .def("_launch",
           [](const GemmKernel& kernel, Address a, Address b, Address c, Address d, Address bias, double alpha,
              double beta, Address workspace, Address stream) {
             kernel({pointer(a), pointer(b), pointer(c), pointer(d), pointer(bias), alpha, beta, std::nullopt,
                     Workspace{pointer(workspace), kernel.workspace_bytes()}},
                    stream_at(stream));
           })
      .def("_launch_named", [](const GemmKernel& kernel, Address a, Address b, Address d, const Operands& others,
                               const Params& params, Address workspace, Address stream) {
        GemmArguments arguments{.a = pointer(a),
                                .b = pointer(b),
                                .d = pointer(d),
                                .workspace = {pointer(workspace), kernel.workspace_bytes()},
                                .params = params};
        for (const auto& [name, address] : others) arguments.operands.emplace_back(name, pointer(address));
        kernel(arguments, stream_at(stream));
      });
}

struct FieldOutline : Operand {
  bool is_shifted = false;  ///< It is read off centre.
};

/// What a call of a stencil gives and gets.
struct Outline {
  std::vector<FieldOutline> fields;
  std::vector<std::string> series, sources, receivers, reductions, warnings;
  bool counts_steps = false;
};

Outline outline_of(const Stencil& spec) {
  const Problem problem = stencil::problem_of(spec);
  const stencil::Program& program = problem.as<stencil::Grid>()->program;
  Outline outline;
  for (std::size_t index = 0; index < program.fields.size(); ++index)
    outline.fields.push_back({problem.signature.operands[index], program.fields[index].read != stencil::Reach{}});
  outline.series = program.series;
  for (const auto& set : program.points) (set.is_source ? outline.sources : outline.receivers).push_back(set.name);
  for (const auto& reduction : program.reductions) outline.reductions.push_back(reduction.name);
  outline.warnings = problem.warnings;
  outline.counts_steps = program.reads_step;
  return outline;
}

void bind_outline(nb::module_& module) {
  using Field = FieldOutline;
  nb::class_<Field>(module, "Field")
      .def_ro("name", &Field::name)
      .def_ro("keeps_previous", &Field::keeps_previous)
      .def_ro("is_shifted", &Field::is_shifted)
      .def_ro("writes_halo", &Field::writes_halo)
      .def_ro("row_axis", &Field::row_axis)
      .def_ro("alignment_bytes", &Field::alignment_bytes)
      .def_ro("stride_alignment_bytes", &Field::stride_alignment_bytes)
      .def_prop_ro("is_read", [](const Field& field) { return field.access != Access::write; })
      .def_prop_ro("is_written", [](const Field& field) { return field.access != Access::read; })
      .def_prop_ro("strides",
                   [](const Field& field) {
                     Sizes strides(field.axes.size());
                     std::ranges::transform(field.axes, strides.begin(), &OperandAxis::stride);
                     return strides;
                   })
      .def_prop_ro("halo", [](const Field& field) {
        std::vector<std::pair<int, int>> cells;
        cells.reserve(field.axes.size());
        for (const OperandAxis& axis : field.axes) cells.emplace_back(axis.halo_before, axis.halo_after);
        if (std::ranges::count(cells, std::pair(0, 0)) == std::ssize(cells)) cells.clear();
        return cells;
      });
  nb::class_<Outline>(module, "Outline")
      .def_ro("fields", &Outline::fields)
      .def_ro("series", &Outline::series)
      .def_ro("sources", &Outline::sources)
      .def_ro("receivers", &Outline::receivers)
      .def_ro("reductions", &Outline::reductions)
      .def_ro("warnings", &Outline::warnings)
      .def_ro("counts_steps", &Outline::counts_steps);
}

/// What the public class keeps to itself.
struct Insider : Kernel {
  static const runtime::Selection& selection_of(const Kernel& kernel) { return (kernel.*&Insider::selection)(); }
};

bool can_end_in_place(const StencilKernel& kernel, std::int64_t steps) {
  const Plan& plan = Insider::selection_of(kernel).bucket({}).kernel.plan();
  return plan.optional_workspace_bytes == 0 && !launch::schedule_in_place(plan, steps).empty();
}

void bind_stencil(nb::module_& module) {
  nb::class_<Stencil>(module, "Stencil")
      .def("__init__", from_keywords<Stencil>)
      .def("outline", outline_of)
      .def("evaluate", evaluate_on_host);

  nb::class_<StencilKernel, Kernel>(module, "StencilKernel")
      .def("_can_end_in_place", can_end_in_place)
      .def("_launch", [](const StencilKernel& kernel, const Fields& fields, const Params& params, std::int64_t steps,
                         const Extras& extras, bool in_place, Address workspace, Address stream) {
        const nb::gil_scoped_release unlocked;  // Many steps can fill the driver's queue, and then it waits.
        with_arguments(fields, params, steps, extras, [&](StencilArguments& arguments) {
          const runtime::Selection& selection = Insider::selection_of(kernel);
          arguments.workspace = {pointer(workspace), kernel.workspace_bytes()};
          launch::Call call = runtime::call_of(selection.signature(), arguments);
          call.in_place = in_place;
          selection(std::move(call), stream_at(stream));
        });
      });
}

void bind_custom_kernel(nb::module_& module) {
  nb::class_<CustomKernel>(module, "CustomKernel")
      .def("__init__", from_keywords<CustomKernel>)
      .def("with_sources",
           [](const CustomKernel& kernel) { return *problems_of(kernel).front().spec.as<CustomKernel>(); });

  nb::class_<TunedKernel, Kernel>(module, "TunedKernel")
      .def("_launch", [](const TunedKernel& kernel, const Operands& operands, const Params& params, Address stream) {
        CustomKernelArguments arguments{.params = params};
        for (const auto& [name, address] : operands) arguments.operands.emplace_back(name, pointer(address));
        kernel(arguments, stream_at(stream));
      });
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Frameworks keep kernels alive past the interpreter's end.
  module.attr("version") = version();
  bind_errors(module);
  nb::class_<Kernel>(module, "Kernel")
      .def_prop_ro("origin", [](const Kernel& kernel) { return label(kernel.origin()); })
      .def_prop_ro("provisional", &Kernel::is_provisional)
      .def_prop_ro("family", [](const Kernel& kernel) { return kernel.family(); })
      .def_prop_ro("config", [](const Kernel& kernel) { return kernel.config(); })
      .def_prop_ro("workspace_bytes", &Kernel::workspace_bytes)
      .def("__repr__", [](const Kernel& kernel) {
        return "<" + std::string(label(kernel.origin())) + " " + kernel.family() + " " + kernel.config() + ">";
      });
  bind_memory(module);
  bind_gemm(module);
  bind_outline(module);
  bind_stencil(module);
  bind_custom_kernel(module);
  nb::class_<PythonTuner>(module, "Tuner")
      .def(nb::init<const std::string&, bool, const std::string&, double>())
      .def("custom", &PythonTuner::kernel<CustomKernel>)
      .def("gemm", &PythonTuner::kernel<Gemm>)
      .def("stencil", &PythonTuner::kernel<Stencil>);
}

}  // namespace
}  // namespace tiletune::python

NB_MODULE(_native, extension) { tiletune::python::bind(extension); }
