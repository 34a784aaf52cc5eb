#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string_view>

#include "tuner/launch/device.hpp"

namespace tiletune::gpu {

inline bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace tiletune::gpu

/// Without a GPU the test is skipped, or fails if TILETUNE_REQUIRE_GPU=1.
#define TILETUNE_NEEDS_GPU()                                                     \
  do {                                                                           \
    if (const auto why = tiletune::launch::why_no_gpu()) {                       \
      if (tiletune::gpu::is_switched_on("TILETUNE_REQUIRE_GPU")) FAIL() << *why; \
      GTEST_SKIP() << *why;                                                      \
    }                                                                            \
  } while (false)
