#include "tuner/launch/codec.hpp"

#include "support/archive.hpp"

namespace tiletune::launch {

std::string to_bytes(const Plan& plan) { return archive::encode(plan); }
std::string to_bytes(const Signature& signature) { return archive::encode(signature); }
Plan plan_from_bytes(std::string_view bytes) { return archive::decode<Plan>(bytes); }
Signature signature_from_bytes(std::string_view bytes) { return archive::decode<Signature>(bytes); }

}  // namespace tiletune::launch
