// Any bytes give problems or a message about bad input, and each problem survives being stored.
#include <cstdint>
#include <cstdlib>

#include "tuner/workload/workload.hpp"

namespace {

std::vector<tiletune::workload::NamedSpec> read_or_refuse(std::string_view bytes, const char* name) {
  try {
    return tiletune::workload::parse_workload(bytes, name);
  } catch (const tiletune::Error& error) {
    if (error.kind() != tiletune::Error::Kind::bad_input || !std::string_view(error.what()).starts_with(name)) throw;
    return {};
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const char* name : {"w.toml", "w.csv"}) {
    for (const auto& named : read_or_refuse({reinterpret_cast<const char*>(data), size}, name)) {
      const tiletune::Problem& problem = named.problems.back();
      const tiletune::Spec stored = tiletune::spec_from_json_text(tiletune::to_json_text(problem.spec));
      if (tiletune::problems_of(stored).back().key != problem.key) std::abort();
    }
  }
  return 0;
}
