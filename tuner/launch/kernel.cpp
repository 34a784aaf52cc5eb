#include "tuner/launch/kernel.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "support/error.hpp"
#include "support/types.hpp"
#include "tuner/launch/binary.hpp"
#include "tuner/launch/device.hpp"
#include "tuner/launch/run.hpp"
#include "tuner/launch/symbols.hpp"
#include "tuner/launch/textures.hpp"
#include "tuner/launch/workspace.hpp"

namespace tiletune::launch {

struct EntryPoint {
  const Launch* launch;
  CUkernel kernel;
  CUlibrary library;
  std::vector<Symbol> symbols;  ///< The launch's, under their lowered names.
};

namespace {

CUtensorMapDataType tensor_type_of(const TensorView& view) {
  return view.round_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                            : static_cast<CUtensorMapDataType>(facts_of(view.type).tma_code);
}

CUtensorMapSwizzle swizzle_of(const TensorView& view) {
  switch (view.swizzle_bytes) {
    case 32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

/// Drivers up to CUDA 13.1 set bit 85 even for a tensor under 128 KiB, where Blackwell then reads outside it. Hopper
/// ignores the bit.
void correct_small_map(const TensorView& view, CUtensorMap& map) {
  std::uint64_t span_bytes = view.stride_bytes[0];
  for (std::size_t axis = 0; axis < view.rank; ++axis) span_bytes += (view.extents[axis] - 1) * view.stride_bytes[axis];
  if (driver().version <= CudaVersion{13, 1} && span_bytes < 128 * 1024) map.opaque[1] &= ~(cuuint64_t{1} << (85 - 64));
}

std::string text_of(const TensorView& view) {
  std::string text = "swizzle " + std::to_string(view.swizzle_bytes);
  for (std::size_t axis = 0; axis < view.rank; ++axis)
    text += ", box " + std::to_string(view.box[axis]) + " of " + std::to_string(view.extents[axis]) + " by " +
            std::to_string(view.stride_bytes[axis]) + " bytes";
  return text;
}

std::string text_of(const Dim3& size) {
  return std::to_string(size.x) + "x" + std::to_string(size.y) + "x" + std::to_string(size.z);
}

/// Sends one call's launches to a stream of the current context.
class DriverBackend final : public Backend {
 public:
  DriverBackend(std::span<const EntryPoint> entries, Textures& textures, Stream stream, bool captured)
      : entries_(entries), textures_(textures), stream_(stream), captured_(captured) {}

  void encode(const TensorView& view, void* map) override {
    constexpr std::array<cuuint32_t, TensorView::max_rank> every_element{1, 1, 1, 1, 1};
    const CUresult result = driver().cuTensorMapEncodeTiled(
        static_cast<CUtensorMap*>(map), tensor_type_of(view), view.rank, view.base, view.extents.data(),
        &view.stride_bytes[1], view.box.data(), every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(view),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS) throw_driver_error(result, "encoding a tensor map with " + text_of(view));
    correct_small_map(view, *static_cast<CUtensorMap*>(map));
  }

  BoundTexture bind(const TextureRange& range) override { return textures_.bind(range, captured_); }

  void launch(const Launch& launch, const void* argument) override {
    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (launch.cluster != Dim3{})
      attributes[count++] = cluster_attribute(launch.cluster.x, launch.cluster.y, launch.cluster.z);
    // Graphs can hold a dependent launch from CUDA 12.3 on.
    if (launch.overlaps_previous && (!captured_ || driver().version >= CudaVersion{12, 3})) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    const Dim3 grid = launch.grid, block = launch.block;
    const auto shared_bytes = static_cast<unsigned>(launch.shared_bytes);
    const CUlaunchConfig config{grid.x,  grid.y,       grid.z,  block.x,           block.y,
                                block.z, shared_bytes, stream_, attributes.data(), count};
    const EntryPoint& entry = *std::ranges::find(entries_, &launch, &EntryPoint::launch);
    auto* const bytes = static_cast<std::byte*>(const_cast<void*>(argument));
    std::array<void*, 64> parameters;
    parameters.front() = bytes;
    for (std::size_t at = 0; const std::size_t offset : launch.parameter_offsets) parameters.at(at++) = bytes + offset;
    std::optional<FilledSymbols> filled;
    if (!entry.symbols.empty()) filled.emplace(entry.library, entry.symbols, bytes, stream_, captured_);
    const CUresult result =
        driver().cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(entry.kernel), parameters.data(), nullptr);
    if (result != CUDA_SUCCESS)
      throw_driver_error(result, "launching " + launch.entry + " with grid " + text_of(grid) + ", block " +
                                     text_of(block) + ", cluster " + text_of(launch.cluster) + " and " +
                                     std::to_string(shared_bytes) + " shared bytes");
  }

 private:
  std::span<const EntryPoint> entries_;
  Textures& textures_;
  Stream stream_;
  bool captured_;
};

CUcontext context_of(Stream stream) {
  CUcontext context = nullptr;
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    require(driver().cuStreamGetCtx(stream, &context), "asking for the stream's context");
  } else if (driver().cuCtxGetCurrent(&context); context == nullptr) {
    context = primary_context(0);
    require(driver().cuCtxSetCurrent(context), "switching context");
  }
  return context;
}

/// Nothing says when the last graph that holds a kernel is gone, at a moment when the driver may be called.
void keep_for_ever(std::shared_ptr<const void> object) {
  static std::mutex mutex;
  static auto& kept = *new std::vector<std::shared_ptr<const void>>;
  const std::scoped_lock lock(mutex);
  kept.push_back(std::move(object));
}

}  // namespace

std::shared_ptr<Binary> load_binary(std::string_view cubin) { return std::make_shared<Binary>(std::string(cubin)); }

class Kernel::State {
 public:
  State(std::shared_ptr<Binary> binary, Signature its_signature, Plan its_plan)
      : signature(std::move(its_signature)), plan(std::move(its_plan)), binary_(std::move(binary)) {
    add_entries(plan.setup);
    for (const Pass& pass : plan.passes) add_entries(pass.launches);
  }

  /// `device` is the current context's.
  void prepare(int device) {
    const std::uint64_t bit = device < 64 ? std::uint64_t{1} << device : 0;
    if ((prepared_devices_ & bit) != 0) return;
    const CaptureExemption exemption;
    for (const auto& [launch, kernel, library, symbols] : entries_) {
      load_in_context(kernel);
      if (launch->shared_bytes > 0) allow_all_shared_memory(kernel, device);
      if (launch->keeps_shared_memory) {
        require(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                              CU_SHAREDMEM_CARVEOUT_MAX_SHARED, kernel, device),
                "preferring shared memory to L1");
      }
      constexpr unsigned largest_portable_cluster = 8;
      if (launch->cluster.x * launch->cluster.y * launch->cluster.z > largest_portable_cluster)
        require(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1, kernel, device),
                "allowing a large cluster");
    }
    prepared_devices_ |= bit;
  }

  void enqueue(const Call& call, std::span<const Repeat> passes, Stream stream, bool captured) {
    // Held until the launches are queued, so that no other thread drops a texture in between.
    std::unique_lock lock(textures_mutex_, std::defer_lock);
    if (has_textures_) {
      lock.lock();
      if (!captured) textures_.trim();
    }
    DriverBackend backend(entries_, textures_, stream, captured);
    run(plan, signature, call, passes, backend);
  }

  const Signature signature;
  const Plan plan;
  std::atomic<bool> in_a_graph = false;

 private:
  void add_entries(const std::vector<Launch>& launches) {
    for (const Launch& launch : launches) {
      if (launch.argument.size() > 4096 && driver().version < CudaVersion{12, 1})
        throw failure("a kernel's argument is over 4 KiB, which CUDA 12.0 cannot pass; install driver 530 or newer");
      entries_.push_back({&launch, binary_->entry(launch.entry), binary_->library(), launch.symbols});
      for (Symbol& symbol : entries_.back().symbols) symbol.name = binary_->lowered(symbol.name);
      for (const Slot& slot : launch.slots) has_textures_ |= std::holds_alternative<slot::Texture>(slot.value);
    }
  }

  std::shared_ptr<Binary> binary_;
  std::vector<EntryPoint> entries_;
  std::atomic<std::uint64_t> prepared_devices_ = 0;
  bool has_textures_ = false;
  std::mutex textures_mutex_;
  Textures textures_;
};

Kernel::Kernel(std::shared_ptr<Binary> binary, Signature signature, Plan plan)
    : state_(std::make_shared<State>(std::move(binary), std::move(signature), std::move(plan))) {}

void Kernel::operator()(Call call, Stream stream) const {
  check(signature(), call);
  if (is_empty(signature(), call)) return;
  const ContextScope scope(context_of(stream));
  const int device = current_device();
  state_->prepare(device);
  const bool captured = is_capturing(stream);
  if (captured && !state_->in_a_graph.exchange(true)) keep_for_ever(state_);
  std::vector<Repeat> passes = (call.in_place ? schedule_in_place : schedule)(plan(), call.steps);
  const std::int64_t least_bytes = plan().workspace_bytes - plan().optional_workspace_bytes;
  const Repeat step_by_step{0, call.steps};
  const std::int64_t wanted_bytes = passes.front() == step_by_step ? least_bytes : plan().workspace_bytes;
  const WorkspaceLease lease(call.workspace, wanted_bytes, least_bytes, device, stream);
  call.workspace = lease.workspace();
  if (std::cmp_less(call.workspace.bytes, wanted_bytes)) passes = {step_by_step};
  state_->enqueue(call, passes, stream, captured);
}

void Kernel::enqueue(const Call& call, std::span<const Repeat> passes, Stream stream) const {
  prepare();
  state_->enqueue(call, passes, stream, is_capturing(stream));
}

void Kernel::prepare() const {
  const ContextScope scope(context_of(nullptr));
  state_->prepare(current_device());
}

const Signature& Kernel::signature() const { return state_->signature; }
const Plan& Kernel::plan() const { return state_->plan; }

}  // namespace tiletune::launch
