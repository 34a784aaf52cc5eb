#include "kernel_templates/kernel/custom/code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <sstream>

#include "problems/kernel/sources.hpp"
#include "support/names.hpp"

namespace tiletune::custom {
namespace {

bool is_word_letter(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

/// Where `word` next stands in `text` as a whole word.
std::size_t find_word(std::string_view text, std::string_view word, std::size_t from = 0) {
  for (std::size_t at = text.find(word, from); at != std::string_view::npos; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !is_word_letter(text[at - 1])) && (end == text.size() || !is_word_letter(text[end]))) return at;
  }
  return std::string_view::npos;
}

bool has_word(std::string_view text, std::string_view word) { return find_word(text, word) != std::string_view::npos; }

bool is_template_parameter(std::string_view text, const std::string& name) {
  for (auto at = find_word(text, "template"); at != std::string_view::npos; at = find_word(text, "template", at + 1)) {
    const std::string_view rest = trimmed(text.substr(at + std::string_view("template").size()));
    if (rest.starts_with('<') && has_word(rest.substr(0, rest.find('>')), name)) return true;
  }
  return false;
}

/// A macro would break a template parameter of its name. A tunable that shapes only the launch needs none, and its
/// values then share a binary.
bool needs_macro(const CustomKernel& kernel, const std::string& name) {
  const auto in_any_file = [&](auto holds) {
    return std::ranges::any_of(kernel.files, [&](const auto& file) { return holds(file.second); });
  };
  if (has_word(kernel.entry, name) && in_any_file([&](auto& text) { return is_template_parameter(text, name); })) {
    return false;
  }
  if (in_any_file(
          [&](const std::string& text) { return has_word(text, name) || text.find("##") != std::string::npos; })) {
    return true;
  }
  const auto names_it = [&](const CustomKernel::Expression& each) { return has_word(each.text, name); };
  const auto names_it_too = [&](const std::string& option) { return has_word(option, name); };
  if (std::ranges::any_of(kernel.options, names_it_too)) return true;
  return std::ranges::none_of(kernel.block, names_it) && std::ranges::none_of(kernel.grid, names_it) &&
         std::ranges::none_of(kernel.require, names_it) && !names_it(kernel.shared_bytes);
}

/// `#pragma unroll TUNABLE` becomes a macro, so that it can vanish where the tunable is 0.
std::string with_unroll_macro(const std::string& line, const CustomKernel& kernel) {
  std::string directive, pragma, factor, rest;
  std::istringstream(line.substr(0, line.find("//"))) >> directive >> pragma >> factor >> rest;
  const bool is_tuned =
      directive == "#pragma" && pragma == "unroll" && rest.empty() && kernel.tunables.contains(factor);
  return is_tuned ? "TILETUNE_UNROLL_" + factor : line;
}

bool is_toolkits(const std::string& header, const CustomKernel& kernel) {
  constexpr std::array beginnings{"cooperative_groups", "cub/", "cuda/", "cuda_", "curand", "mma.h", "thrust/"};
  return !kernel.files.contains(header) &&
         std::ranges::any_of(beginnings, [&](const char* beginning) { return header.starts_with(beginning); });
}

/// Headers that set the tunables' macros aside, and bring them back. The toolkit's headers stand between the two, since
/// they have such names themselves: CUB's BLOCK_THREADS, for one.
constexpr const char *hides_tunables = "tiletune/hide", *shows_tunables = "tiletune/show";

/// A file of the user's as it is compiled, line for line. It may need further `headers`.
std::string adapted(const std::string& name, const CustomKernel& kernel, std::vector<Source::Header>& headers) {
  std::istringstream lines(kernel.files.at(name));
  std::string text, line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (const std::string header = included_name(line); is_toolkits(header, kernel)) {
      headers.push_back({fmt::format("tiletune/{}", headers.size()),
                         fmt::format("#include <{}>\n#line {} {:?}\n#include <{}>\n#include <{}>\n", hides_tunables,
                                     number, name, header, shows_tunables)});
      line.replace(line.find(header, line.find('<')), header.size(), headers.back().name);
    }
    text += with_unroll_macro(line, kernel) + '\n';
  }
  return text;
}

template <class T>
std::string limits_of(const char* prefix, const char* suffix) {
  using Limits = std::numeric_limits<T>;
  return fmt::format("#define {0}_MAX {2}{1}\n#define {0}_MIN {3}{1}\n#define {0}_EPSILON {4}{1}\n", prefix, suffix,
                     Limits::max(), Limits::min(), Limits::epsilon());
}

/// NVRTC has no standard library, but has built in what kernels use of these headers.
void add_standard_headers(Source& source) {
  std::string integers;
  for (const Type type : {Type::i8, Type::u8, Type::i16, Type::u16, Type::i32, Type::u32, Type::i64, Type::u64}) {
    integers += fmt::format("typedef {} {}_t;\n", facts_of(type).cuda_name, facts_of(type).names[1]);
  }
  integers += "typedef long intptr_t;\ntypedef unsigned long uintptr_t;\ntypedef unsigned long size_t;\n";
  integers += "namespace std {\n" + integers + "}\n";
  const auto add = [&](const std::string& name, const std::string& text) {
    if (std::ranges::count(source.headers, name, &Source::Header::name) == 0) source.headers.push_back({name, text});
  };
  for (const char* name : {"stdint.h", "cstdint", "stddef.h", "cstddef"}) add(name, integers);
  for (const char* name : {"math.h", "cmath", "stdio.h", "cstdio", "assert.h", "cassert", "cuda.h", "cuda_runtime.h"})
    add(name, "");
  for (const char* name : {"float.h", "cfloat"}) add(name, limits_of<float>("FLT", "F") + limits_of<double>("DBL", ""));
  for (const char* name : {"limits.h", "climits"}) add(name, "#include <cuda/std/climits>\n");
}

std::string assertion(const std::string& condition, const std::string& message) {
  return fmt::format("static_assert({}, \"{}\");\n", condition, message);
}

/// As kernel.cuh's `Number` has it.
int code_of(Type type) { return size_of(type) + (facts_of(type).is_whole() ? 0 : type == Type::bf16 ? 200 : 100); }

std::string assertions_of(const CustomKernel::Argument& argument, int index, const std::string& key) {
  const int code = code_of(argument.type);
  const std::string parameter = fmt::format("tiletune_{}::At<{}>::", key, index);
  const auto disagrees = [&](const std::string& what) {
    return fmt::format("the argument '{}' is {}, but parameter {} of the {} is not; make them agree", argument.name,
                       what, index + 1, key);
  };
  if (argument.memory == CustomKernel::Memory::texture)
    return assertion(parameter + "is_value(8)", disagrees("a texture"));
  if (argument.shape.empty()) {
    return assertion(fmt::format("{}is_value({})", parameter, code),
                     disagrees(fmt::format("a scalar {}", label(argument.type))));
  }
  return assertion(fmt::format("{}is_array({})", parameter, code),
                   disagrees(fmt::format("an array of {}", label(argument.type)))) +
         (argument.access == CustomKernel::Access::read ? ""
                                                        : assertion(parameter + "is_writable", disagrees("writable")));
}

/// `key` is "entry" or "reference".
std::string assertions_of(const std::vector<Argument>& arguments, const std::string& key) {
  std::string text;
  int count = 0;
  for (const Argument& argument : arguments) {
    const CustomKernel::Argument& stated = argument.stated;
    if (argument.is_parameter()) text += assertions_of(stated, count++, key);
    if (stated.symbol.empty()) continue;
    std::int64_t bytes = size_of(stated.type);
    for (const std::int64_t extent : argument.shape) bytes *= extent;
    text += assertion(fmt::format("sizeof({}) >= {}", stated.symbol, bytes),
                      fmt::format("the argument '{}' has {} bytes, which is more than its symbol holds; enlarge that",
                                  stated.name, bytes));
    text += assertion(
        fmt::format("tiletune_parameters::Symbol<decltype({})>::is_array({})", stated.symbol, code_of(stated.type)),
        fmt::format("the argument '{}' is an array of {}, but its symbol is not; make them agree", stated.name,
                    label(stated.type)));
  }
  return assertion(fmt::format("tiletune_{}::parameter_count == {}", key, count),
                   fmt::format("the {} does not take {} parameters; list one argument for each", key, count)) +
         text;
}

/// Each part has a file name of its own, from which `Compiled::reason` knows whose mistake an error is.
std::string check_of(const std::string& key, const std::string& name, const std::string& assertions) {
  return fmt::format(
      "#line 1 \"<{0}>\"\ntypedef tiletune_parameters::Of<decltype(&{1})> tiletune_{0};\n#line 1 \"<arguments>\"\n{2}",
      key, name, assertions);
}

}  // namespace

Code::Code(const Definition& definition, const Target& target)
    : definition_(definition), assertions_(assertions_of(definition.arguments, "entry")) {
  const CustomKernel& kernel = definition.stated;
  common_ = {.architecture = architecture_name(target), .options = kernel.options, .user_file = kernel.source};
  common_.options.emplace_back("-default-device");
  const auto sets_dialect = [](const std::string& option) {
    return option.starts_with("-std") || option.starts_with("--std");
  };
  if (std::ranges::none_of(kernel.options, sets_dialect)) common_.options.emplace_back("--std=c++20");
  for (const auto& [name, written] : kernel.files) {
    const std::string text = adapted(name, kernel, common_.headers);
    if (name == kernel.source) {
      common_.text = text;
    } else {
      common_.headers.push_back({name, text});
    }
  }
  add_standard_headers(common_);
  for (const Variable& tunable : definition.tunables) is_macro_.push_back(needs_macro(kernel, tunable.name));
  for (const Argument& argument : definition.arguments) {
    if (!argument.stated.symbol.empty()) common_.names.push_back('&' + argument.stated.symbol);
  }
}

std::string Code::entry_name(const Entry& entry, const search::Config& config) const {
  std::string text = entry.name;
  for (std::size_t axis = 0; const auto& [name, values] : definition_.stated.tunables) {
    const std::string& value = values[config.index[axis++]].text;
    for (auto at = find_word(text, name); at != std::string::npos; at = find_word(text, name, at + value.size())) {
      text.replace(at, name.size(), value);
    }
  }
  return text;
}

Source Code::source(const Entry& entry, const search::Config& config) const {
  // With this mark, any other definition of a tunable differs from ours, and so gets a warning.
  std::string macros = fmt::format("#define TILETUNE_TUNED\n#line 1 \"{}\"\n", tunables_file), undefinitions;
  for (std::size_t axis = 0; const auto& [name, values] : definition_.stated.tunables) {
    const std::string& value = values[config.index[axis]].text;
    if (is_macro_[axis++]) {
      macros += fmt::format("#define {} TILETUNE_TUNED {}\n", name, value);
      undefinitions += fmt::format("#undef {}\n", name);
    } else if (!has_word(entry.name, name) && !has_word(definition_.entry.name, name)) {
      continue;
    }
    macros +=
        fmt::format("#define TILETUNE_UNROLL_{} {}\n", name, value == "0" ? "" : "_Pragma(\"unroll " + value + "\")");
  }
  Source source = common_;
  source.headers.push_back({hides_tunables, undefinitions});
  source.headers.push_back({shows_tunables, macros});
  source.names.push_back(entry_name(entry, config));
  source.text =
      fmt::format("#include \"kernel_templates/kernel/custom/kernel.cuh\"\n{}#line 1 {:?}\n{}\n{}{}", macros,
                  common_.user_file, common_.text, undefinitions, check_of("entry", source.names.back(), assertions_));
  return source;
}

std::string Code::check_of_reference(const search::Config& config) const {
  if (!definition_.reference) return {};
  return check_of("reference", entry_name(*definition_.reference, config),
                  assertions_of(definition_.arguments, "reference"));
}

}  // namespace tiletune::custom
