// The whole C++ API, apart from the Eigen adapter in tiletune/eigen.hpp.
#pragma once

#include "tiletune/checkpoint.hpp"
#include "tiletune/custom_kernel.hpp"
#include "tiletune/error.hpp"
#include "tiletune/gemm.hpp"
#include "tiletune/stencil.hpp"
#include "tiletune/tuner.hpp"
#include "tiletune/types.hpp"
