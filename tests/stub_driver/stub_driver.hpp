// A libcuda.so.1 that runs nothing and records what it is asked. Its devices are the presets h100, h200 and t4.
#pragma once

#include <string>
#include <vector>

#include "tiletune/error.hpp"
#include "tiletune/types.hpp"

namespace tiletune::stub {

struct Launched {
  int device = 0;
  std::string image;  ///< The binary's bytes, up to the first zero.
  Stream stream = nullptr;
};

/// Those since the last call.
TILETUNE_API std::vector<Launched> take_launches();
TILETUNE_API int take_cubin_loads();

/// Makes the device's context current on this thread. At first that is device 0's.
TILETUNE_API void use_device(int device);

/// The one stream that is always being captured.
inline Stream capturing_stream() { return reinterpret_cast<Stream>(0xca0); }

}  // namespace tiletune::stub
