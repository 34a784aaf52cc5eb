#include "tuner/compile/compile.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <clocale>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "kernel_templates/plan/lowered_names.hpp"
#include "support/error.hpp"
#include "tuner/compile/nvrtc.hpp"
#include "tuner/process/signals.hpp"

namespace tiletune::compile {
namespace {

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
};
using Program = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

Program program_of(const Source& source) {
  std::vector<const char*> texts, names;
  for (const Source::Header& header : source.headers) {
    texts.push_back(header.text.c_str());
    names.push_back(header.name.c_str());
  }
  nvrtcProgram program = nullptr;
  const nvrtcResult result = nvrtc().nvrtcCreateProgram(
      &program, source.flattened().c_str(), source.user_file.empty() ? "kernel.cu" : source.user_file.c_str(),
      static_cast<int>(names.size()), texts.data(), names.data());
  if (result != NVRTC_SUCCESS) throw failure(std::string("NVRTC cannot start: ") + nvrtc().nvrtcGetErrorString(result));
  for (const std::string& name : source.names) nvrtc().nvrtcAddNameExpression(program, name.c_str());
  return Program(program);
}

/// Puts this thread in the C locale. Under a decimal comma, ptxas would read 1.75 as 1.
class ClassicLocale {
 public:
  ClassicLocale() = default;
  ClassicLocale(const ClassicLocale&) = delete;
  ClassicLocale& operator=(const ClassicLocale&) = delete;
  ~ClassicLocale() { freelocale(uselocale(previous_)); }

 private:
  locale_t previous_ = uselocale(newlocale(LC_ALL_MASK, "C", nullptr));
};

/// During a process's first compile, NVRTC has handlers for SIGINT and SIGTERM that exit with status 4, and it puts the
/// application's back without their flags. So the first is this one, which fails at once.
void spend_first_compile() {
  static std::once_flag once;
  const auto fail_to_compile = [] {
    const ClassicLocale classic;
    const char* option = "--no-cache";
    nvrtc().nvrtcCompileProgram(program_of({"#error"}).get(), nvrtc().has_cache() ? 1 : 0, &option);
  };
  nvrtc();  // It may throw, and `call_once` should not.
  std::call_once(once, process::run_without_sigaction, fail_to_compile);
}

thread_local std::function<bool()> this_thread_should_stop;

/// One compile's answers to NVRTC, which asks often, from any thread, whether to cancel.
struct Cancellation {
  std::atomic<bool> cancelled = false;
  std::chrono::steady_clock::time_point next_poll{};

  static int poll(void* payload, void* /*reserved*/) {
    auto& self = *static_cast<Cancellation*>(payload);
    const auto now = std::chrono::steady_clock::now();
    if (this_thread_should_stop && !self.cancelled && now >= self.next_poll) {
      self.cancelled = this_thread_should_stop();
      self.next_poll = now + std::chrono::milliseconds(100);
    }
    return self.cancelled ? 1 : 0;
  }
};

template <class GetSize, class Get>
std::string output_of(const Program& program, GetSize get_size, Get get) {
  std::size_t size = 0;
  get_size(program.get(), &size);
  std::string output(size, '\0');
  if (size > 0) get(program.get(), output.data());
  return output;
}

/// The largest number that stands right before `unit` in the log.
int largest_before(std::string_view log, std::string_view unit) {
  int largest = 0;
  for (auto end = log.find(unit); end != std::string_view::npos; end = log.find(unit, end + 1)) {
    int value = 0;
    std::from_chars(log.data() + log.rfind(' ', end - 1) + 1, log.data() + end, value);
    largest = std::max(largest, value);
  }
  return largest;
}

/// What ptxas says of one entry point, or all of the log if it has no such.
std::string_view log_of_entry(std::string_view log, const std::string& entry) {
  const std::string heading = "Compiling entry function '";
  const std::size_t start = log.find(heading + entry + "'");
  return start == std::string_view::npos ? log : log.substr(start, log.find(heading, start + 1) - start);
}

/// Kept among a binary's names, so that a stored one has it too.
constexpr const char* shared_bytes_note = "(static shared bytes)";
constexpr std::string_view dropped_feature = "(C75";

/// Code that is generated from a key of the user's problem lies in the file "<key>", whose lines mean nothing to them.
bool is_about_a_key(std::string_view line) {
  return line.starts_with('<') && line.find(">(") != std::string_view::npos;
}

/// Where the log warns that the source defines a tunable again, if it does.
std::size_t find_redefinition(const std::string& log) { return log.find(" of " + std::string(tunables_file) + ')'); }

std::string in_plain_words(const std::string& line) {
  constexpr std::string_view error = "error: ", assertion = "static assertion failed with \"";
  if (find_redefinition(line) != std::string::npos) {
    const std::size_t name = line.rfind("macro ");
    return line.substr(0, line.find(": warning")) + ": the " + line.substr(name, line.rfind(" (") - name) +
           " is a tunable; remove this definition, or put it under #ifndef";
  }
  if (line.find("cannot open source file") != std::string::npos) {
    return line + "; add its folder to `include`, or for a standard header take one such as <cuda/std/type_traits>";
  }
  if (!is_about_a_key(line) || line.find(error) == std::string::npos) return line;
  const std::string text = line.substr(line.find(error) + error.size());
  if (text.starts_with(assertion)) return text.substr(assertion.size(), text.rfind('"') - assertion.size());
  return "the " + line.substr(1, line.find('>') - 1) + " cannot be used: " + text + "; check it against the source";
}

/// Its line, and those that follow up to a blank one: the source's line, and how a template was reached.
std::string first_complaint_in(const std::string& log) {
  std::size_t at = 0;
  for (const std::size_t found :
       {find_redefinition(log), log.find("error:"), log.find("error"), log.find(dropped_feature)}) {
    if (found == std::string::npos) continue;
    at = log.rfind('\n', found) + 1;
    break;
  }
  return log.substr(at, log.find("\n\n", at) - at);
}

std::string first_line_of(const std::string& text) { return text.substr(0, text.find('\n')); }

}  // namespace

std::string Compiled::reason() const { return in_plain_words(first_line_of(first_complaint_in(log))); }

int Compiled::static_shared_bytes() const {
  const std::string note = lowered_name(cubin, shared_bytes_note);
  return note == shared_bytes_note ? 0 : std::stoi(note);
}

Error Compiled::users_error() const {
  constexpr std::size_t most_context_bytes = 2000;
  const std::string complaint = first_complaint_in(log), line = first_line_of(complaint);
  if (is_about_a_key(line)) return bad_input(reason());
  return bad_input("the default config does not compile: " + reason() +
                   complaint.substr(line.size(), most_context_bytes));
}

Compiled compile(const Source& source) {
  const ClassicLocale classic;
  spend_first_compile();
  const Program program = program_of(source);
  const bool is_ours = source.user_file.empty();
  const std::string architecture = "--gpu-architecture=" + source.architecture;
  // These change no code. NVRTC's own cache would drop the log of ptxas, and load the driver. Warning 177 is for an
  // unused constant, which every specialisation of a template has.
  std::vector options{architecture.c_str(), "--ptxas-options=-v", "--diag-suppress=177"};
  if (nvrtc().has_cache()) options.push_back("--no-cache");
  for (const std::string& option : source.options) options.push_back(option.c_str());
  const std::vector<std::string> includes = is_ours ? std::vector<std::string>{} : toolkit_include_options();
  for (const std::string& option : includes) options.push_back(option.c_str());
  Cancellation cancellation;
  if (this_thread_should_stop && nvrtc().set_flow_callback != nullptr)
    nvrtc().set_flow_callback(program.get(), Cancellation::poll, &cancellation);
  const nvrtcResult result = nvrtc().nvrtcCompileProgram(program.get(), options.size(), options.data());
  if (Cancellation::poll(&cancellation, nullptr) != 0)
    throw failure("compiling was stopped; ask again to start it afresh");

  Compiled compiled{.log = output_of(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog)};
  std::erase(compiled.log, '\0');
  if ((result == NVRTC_ERROR_INVALID_OPTION && is_ours) || result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
    throw failure("NVRTC " + nvrtc_version() + " cannot compile for " + source.architecture + " (" + compiled.reason() +
                  "); it needs a complete installation, a GPU from sm_75 up, and version 12.8 for Blackwell or 12.9 "
                  "for sm_103 and sm_121");
  const auto logged = [&](const char* words) { return compiled.log.find(words) != std::string::npos; };
  if (result == NVRTC_ERROR_OUT_OF_MEMORY ||
      (result != NVRTC_SUCCESS && (logged("out of memory") || logged("Memory allocation failure")))) {
    return {.status = Compiled::Status::crashed, .log = "the compiler ran out of memory"};
  }
  if (result != NVRTC_SUCCESS && compiled.log.empty()) compiled.log = nvrtc().nvrtcGetErrorString(result);
  const std::size_t fatal_warning = is_ours ? compiled.log.find(dropped_feature) : find_redefinition(compiled.log);
  if (result != NVRTC_SUCCESS || fatal_warning != std::string::npos) return compiled;

  compiled.status = Compiled::Status::ok;
  compiled.cubin = source.architecture.starts_with("compute_")
                       ? output_of(program, nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX)
                       : output_of(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
  append_lowered_name(compiled.cubin, toolkit_note, nvrtc_version());
  const char* lowered = "";
  for (const std::string& name : source.names) {
    nvrtc().nvrtcGetLoweredName(program.get(), name.c_str(), &lowered);
    append_lowered_name(compiled.cubin, name, lowered);
  }
  const std::string_view usage = log_of_entry(compiled.log, lowered);
  compiled.registers = largest_before(usage, " registers");
  compiled.spill_bytes = largest_before(usage, " bytes spill stores");
  if (!source.names.empty()) {
    append_lowered_name(compiled.cubin, shared_bytes_note, std::to_string(largest_before(usage, " bytes smem")));
  }
  return compiled;
}

StopScope::StopScope(std::function<bool()> should_stop)
    : outer_(std::exchange(this_thread_should_stop, std::move(should_stop))) {}

StopScope::~StopScope() { this_thread_should_stop = std::move(outer_); }

}  // namespace tiletune::compile
