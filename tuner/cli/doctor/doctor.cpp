// `tiletune doctor`: whether tiletune works on this machine, and what to do if not.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "tuner/cli/commands.hpp"
#include "tuner/cli/doctor/installation.hpp"
#include "tuner/cli/doctor/samples.hpp"
#include "tuner/cli/machine.hpp"
#include "tuner/cli/output/output.hpp"

namespace tiletune::cli {
namespace {

struct Diagnosis {
  std::vector<Finding> findings{};
  std::vector<SampleResult> samples{};
  std::string target_name{};  ///< What the samples were compiled for.

  /// Whether it is sound.
  bool add(Finding finding) { return findings.emplace_back(std::move(finding)).status != Finding::Status::failed; }

  [[nodiscard]] std::size_t count(SampleResult::Status status) const {
    return std::ranges::count(samples, status, &SampleResult::status);
  }
  [[nodiscard]] bool is_sound() const {
    return std::ranges::count(findings, Finding::Status::failed, &Finding::status) == 0;
  }
};

/// Adds the driver and the cards, and returns a worker on `device` if one starts.
std::unique_ptr<measure::Worker> open_card(std::uint64_t device, Diagnosis& diagnosis, Target& target) {
  if (!diagnosis.add(examine_driver())) return nullptr;
  const measure::Devices found = measure::discover_devices();
  if (found.targets.empty()) {
    diagnosis.add(complaint("GPU", found.why_none, Finding::Status::failed));
    return nullptr;
  }
  if (device >= found.targets.size())
    throw bad_input(fmt::format("there is no device {}; choose from 0 to {}", device, found.targets.size() - 1));
  for (std::size_t number = 0; number < found.targets.size(); ++number)
    diagnosis.add(examine_card(fmt::format("GPU {}", number), found.targets[number]));
  for (const std::string& warning : found.warnings) diagnosis.add(complaint("GPU", warning, Finding::Status::warning));
  target = found.targets[device];
  try {
    std::unique_ptr<measure::Worker> worker = measure::start_worker({.device = static_cast<int>(device)});
    target = worker->target();
    return worker;
  } catch (const Error& error) {
    diagnosis.add(complaint("worker", error.what(), Finding::Status::failed));
    return nullptr;
  }
}

void add_samples(const Target& target, measure::Worker* worker, Diagnosis& diagnosis) {
  note(fmt::format("{} a kernel of every family for the {}.", worker != nullptr ? "Checking" : "Compiling",
                   target.name));
  diagnosis.target_name = target.name;
  try {
    diagnosis.samples = check_samples(samples_for(target), worker);
  } catch (const Error& error) {
    diagnosis.add(complaint("kernels", error.what(), Finding::Status::failed));
  }
  if (const std::size_t failed = diagnosis.count(SampleResult::Status::failed); failed > 0) {
    diagnosis.add({"kernels", fmt::format("{} of {} failed", failed, diagnosis.samples.size()), Finding::Status::failed,
                   "unless a line above says what to do, report it. Meanwhile use the miss policy tune or fail, since "
                   "only tuned kernels are checked before they run"});
  }
}

Diagnosis diagnose(std::uint64_t device, const Common& common) {
  Diagnosis diagnosis{{examine_program()}};
  for (Finding& finding : examine_environment()) diagnosis.add(std::move(finding));
  Target target = preset(common.target.empty() ? default_target : common.target);
  const auto worker = common.target.empty() ? open_card(device, diagnosis, target) : nullptr;
  const bool can_compile = diagnosis.add(examine_compiler());
  diagnosis.add(examine_baseline_library());
  diagnosis.add(examine_database(database_path(common)));
  if (can_compile) add_samples(target, worker.get(), diagnosis);
  return diagnosis;
}

Json diagnosis_json(const Diagnosis& diagnosis) {
  Json findings = Json::array(), samples = Json::array();
  for (const auto& [subject, text, status, remedy] : diagnosis.findings)
    findings.push_back({{"subject", subject}, {"status", label(status)}, {"text", text}, {"remedy", remedy}});
  for (const auto& [family, config, status, detail] : diagnosis.samples)
    samples.push_back({{"family", family}, {"config", config}, {"status", label(status)}, {"detail", detail}});
  return {{"ok", diagnosis.is_sound()}, {"findings", findings}, {"samples", samples}};
}

std::string verdict_of(const Diagnosis& diagnosis) {
  if (!diagnosis.is_sound()) return "Something does not work.";
  if (diagnosis.count(SampleResult::Status::correct) == 0)
    return fmt::format("Every family that suits the {} compiles. Nothing was run.", diagnosis.target_name);
  return fmt::format("tiletune works on the {}.", diagnosis.target_name);
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  Table findings({"part", "status", "found"}), samples({"family", "sample", "why"});
  std::string remedies;
  for (const auto& [subject, text, status, remedy] : diagnosis.findings) {
    findings.add({subject, label(status), printable(text)});
    if (!remedy.empty()) remedies += fmt::format("- {}: {}\n", subject, printable(remedy));
  }
  for (const auto& [family, config, status, detail] : diagnosis.samples)
    samples.add({family, label(status), detail.empty() ? "" : printable(fmt::format("{} [{}]", detail, config))});
  return fmt::format("```\n{}{}```\n\n{}{} For a bug report, paste the block above.\n", findings.text(),
                     diagnosis.samples.empty() ? "" : "\n" + samples.text(),
                     remedies.empty() ? "" : "What to do:\n" + remedies + "\n", verdict_of(diagnosis));
}

}  // namespace

void declare_doctor(Command& command) {
  auto& device = command.make<std::optional<std::uint64_t>>();
  command.option("--device", "N", device, "The GPU to run the samples on. Default: 0");
  command.on_run([&device](const Common& common) {
    if (device && !common.target.empty()) throw bad_input("--target stands in for a GPU; give either it or --device");
    const Diagnosis diagnosis = diagnose(device.value_or(0), common);
    print(common.json ? json_text(diagnosis_json(diagnosis)) : diagnosis_text(diagnosis));
    return diagnosis.is_sound() ? Exit::done : Exit::failed;
  });
}

}  // namespace tiletune::cli
