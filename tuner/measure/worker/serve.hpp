#pragma once

#include "tuner/process/channel.hpp"

namespace tiletune::measure {

/// Answers the requests of protocol.hpp until the client is gone.
void serve(const process::Channel& client);

}  // namespace tiletune::measure
