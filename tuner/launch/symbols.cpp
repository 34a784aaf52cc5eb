#include "tuner/launch/symbols.hpp"

#include <cstring>
#include <map>
#include <utility>

namespace tiletune::launch {
namespace {

/// What only launches with symbols need.
struct SymbolState {
  SharedLibrary library = driver().library;
  TILETUNE_IMPORT(cuLibraryGetGlobal);
  TILETUNE_IMPORT(cuMemcpyDtoDAsync);
  TILETUNE_IMPORT(cuEventCreate);
  TILETUNE_IMPORT(cuEventRecord);
  TILETUNE_IMPORT(cuStreamWaitEvent);
  std::mutex mutex;
  /// By context and address. They are never destroyed, since a later binary at the same address takes them over.
  std::map<std::pair<unsigned long long, CUdeviceptr>, CUevent> last_uses;
};

SymbolState& symbol_state() {
  static SymbolState& state = *new SymbolState;  // Kernels in static objects would outlive it otherwise.
  return state;
}

CUdeviceptr address_of(CUlibrary library, const Symbol& symbol) {
  const CaptureExemption exemption;
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  const CUresult result = symbol_state().cuLibraryGetGlobal(&address, &bytes, library, symbol.name.c_str());
  if (result != CUDA_SUCCESS) throw_driver_error(result, "finding the variable '" + symbol.name + "'");
  return address;
}

}  // namespace

FilledSymbols::FilledSymbols(CUlibrary library, std::span<const Symbol> symbols, const std::byte* argument,
                             Stream stream, bool captured)
    : lock_(symbol_state().mutex), stream_(stream) {
  constexpr std::string_view doing = "filling a __constant__ variable";
  SymbolState& state = symbol_state();
  if (!captured) {
    unsigned long long context_id = 0;
    require(driver().cuCtxGetId(nullptr, &context_id), doing);
    CUevent& event = state.last_uses[{context_id, address_of(library, symbols.front())}];
    if (event == nullptr) require(state.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), doing);
    require(state.cuStreamWaitEvent(stream, event, 0), doing);
    last_use_ = event;
  }
  for (const Symbol& symbol : symbols) {
    CUdeviceptr from = 0;
    std::memcpy(&from, argument + symbol.offset, sizeof from);
    require(state.cuMemcpyDtoDAsync(address_of(library, symbol), from, symbol.bytes, stream), doing);
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has opened the driver
FilledSymbols::~FilledSymbols() {
  if (last_use_ != nullptr) symbol_state().cuEventRecord(last_use_, stream_);
}

}  // namespace tiletune::launch
