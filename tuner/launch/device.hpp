// The GPUs that the driver shows this process.
#pragma once

#include <optional>
#include <string>

#include "kernel_templates/plan/target.hpp"
#include "tiletune/types.hpp"

namespace tiletune::launch {

/// Why no GPU can be used, with the remedy: no driver, an old driver, or no device. Nothing if one can.
/// In that case everything below throws the same message.
std::optional<std::string> why_no_gpu();

int device_count();

/// The device of the calling thread's context, or 0 if it has none. Takes some tens of nanoseconds.
int current_device();

/// Everything but `cluster_capacity`, which is enough for `key()`. Takes microseconds and needs no context.
Target target_without_clusters(int device);

/// All of it. On a GPU with clusters the first call has the driver compile an empty kernel, in the current context if
/// that is on `device`, and otherwise in the device's primary context.
Target target_of(int device);

/// The same for every process on the machine, whatever CUDA_VISIBLE_DEVICES says.
std::string device_fingerprint(int device);

/// Whether `stream` is being captured into a graph.
bool is_capturing(Stream stream);

}  // namespace tiletune::launch
