#include "tuner/workload/workload.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <optional>
#include <sstream>

#include "support/files.hpp"
#include "support/names.hpp"
#include "tuner/workload/readers.hpp"

namespace tiletune::workload {
namespace {

/// Nothing if `bytes` are not valid in that encoding.
std::optional<std::string> to_utf8(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string input(bytes), output(3 * bytes.size(), '\0');
  char* in = input.data();
  char* out = output.data();
  std::size_t in_left = input.size(), out_left = output.size();
  iconv(converter.get(), &in, &in_left, &out, &out_left);
  if (in_left > 0) return std::nullopt;
  output.resize(output.size() - out_left);
  return output;
}

/// Every problem holds its own copy of a name or an update, so long ones must not be multiplied without end.
constexpr std::size_t most_expanded_bytes = 4 << 20;
constexpr std::size_t most_parsed_bytes = 1 << 20;

std::size_t text_bytes(const Value& value) {
  std::size_t bytes = value.text.size() + 1;
  for (const Value& item : value.items) bytes += text_bytes(item);
  return bytes;
}

bool expands(const Value& table, const Value& member) {
  const Key* key = kind_named(table.key).key(member.key);
  return key != nullptr && key->expands(member);
}

/// A table whose members may be lists, as a list of every table that they make. The first varies slowest.
Value combinations_of(const Value& named_sizes) {
  std::vector<Value> tables{{named_sizes.key, "", named_sizes.line, Value::Form::table}};
  for (const Value& member : named_sizes.items) {
    const std::span choices = member.form == Value::Form::list ? std::span(member.items) : std::span(&member, 1);
    if (choices.empty()) throw member.error("with nothing in it; add a value");
    if (tables.size() * choices.size() > most_problems) throw too_many_problems(member.line);
    std::vector<Value> longer;
    for (const Value& table : tables) {
      for (const Value& each : choices)
        longer.emplace_back(table).items.push_back({member.key, each.as_text(), each.line});
    }
    tables = std::move(longer);
  }
  return {named_sizes.key, "", named_sizes.line, Value::Form::list, std::move(tables)};
}

/// Checks the table's keys, and adds the defaults that it lacks.
void complete(Value& table, const Defaults& defaults) {
  const Kind& kind = kind_named(table.key);
  check_keys(kind, table, {"name"});
  for (const auto& [key, text] : defaults) {
    if ((key == "name" || kind.key(key) != nullptr) && !states(kind, table, key)) table.items.push_back({key, text});
  }
  require_keys(kind, table);
  for (Value& member : table.items) {
    const Key* key = kind.key(member.key);
    if (key == nullptr || key->member == nullptr || key->member->shape != Member::Shape::named_sizes) continue;
    constexpr std::size_t most_sizes = 32;
    if (member.as_table().size() > most_sizes)
      throw member.error(fmt::format("of over {} sizes; name fewer", most_sizes));
    member = combinations_of(member);
  }
}

/// How many problems the table makes, or any number above the limit.
std::size_t expansion_count(const Value& table) {
  std::size_t count = 1;
  for (const Value& member : table.items) {
    if (expands(table, member)) count = std::min(count * member.items.size(), most_problems + 1);
  }
  return count;
}

void refuse_oversized(const std::vector<Value>& tables) {
  std::size_t problems = 0, bytes = 0;
  for (const Value& table : tables) {
    const std::size_t count = expansion_count(table);
    problems += count;
    if (problems > most_problems) throw too_many_problems(table.line);
    for (const Value& member : table.items) {
      bytes += text_bytes(member) * (expands(table, member) ? count / member.items.size() : count);
    }
    if (bytes > most_expanded_bytes) {
      throw LineError(table.line, fmt::format("with its lists written out, the workload is larger than the limit of {} "
                                              "MiB; shorten them, or split it",
                                              most_expanded_bytes >> 20));
    }
  }
}

/// The values of the table's problem number `index`. The first list varies slowest.
std::vector<const Value*> choice(const Value& table, std::size_t index) {
  std::vector<const Value*> members;
  std::size_t period = expansion_count(table);
  for (const Value& member : table.items) {
    if (expands(table, member)) period /= member.items.size();
    members.push_back(expands(table, member) ? &member.items[index / period % member.items.size()] : &member);
  }
  return members;
}

NamedSpec checked(const Value& table, std::span<const Value* const> members, const std::filesystem::path& folder) {
  NamedSpec named{table.find("name")->as_text(), spec_of(kind_named(table.key), members), {}};
  if (const auto anchored = named.spec.kind().anchored) named.spec = anchored(named.spec, folder);
  try {
    named.problems = problems_of(named.spec);
  } catch (const Error& error) {
    // A message about one key starts with its name.
    const std::string_view message = error.what();
    const Value* blamed = table.find(message.substr(0, message.find(' ')));
    const int line = blamed != nullptr && blamed->line > 0 ? blamed->line : table.line;
    throw LineError(line, fmt::format("{} '{}': {}", table.key, excerpt(named.name), error.what()));
  }
  return named;
}

/// A default that spoils the problem is left out. They are tried in the order of the kind's keys, type before math.
NamedSpec with_fitting_defaults(const Value& table, const std::vector<const Value*>& members, const Defaults& defaults,
                                const std::filesystem::path& folder) {
  std::vector<const Value*> own = members, filled;
  std::map<std::string, std::string> verdicts;
  for (const Key& key : kind_named(table.key).keys) {
    const auto member = std::ranges::find(own, key.name, &Value::key);
    if (member == own.end() || (*member)->line != 0 || !defaults.contains(key.name)) continue;
    filled.push_back(*member);
    verdicts[key.name] = "";
    own.erase(member);
  }

  std::optional<NamedSpec> named;
  const auto refusal_of = [&](std::span<const Value* const> tried) -> std::optional<LineError> {
    try {
      named = checked(table, tried, folder);
      return std::nullopt;
    } catch (const LineError& error) {
      return error;
    }
  };
  const std::optional<LineError> refusal = refusal_of(members);
  if (refusal) {
    if (filled.empty() || refusal_of(own)) throw LineError(*refusal);
    spec_of(kind_named(table.key), members);  // A value that nothing could take stays an error.
    for (const Value* member : filled) {
      own.push_back(member);
      if (const std::optional<LineError> reason = refusal_of(own)) {
        verdicts[member->key] = reason->what();
        own.pop_back();
      }
    }
  }
  named->refusals_of_defaults = std::move(verdicts);
  named->refusal_of_all_defaults = refusal ? refusal->what() : "";
  return std::move(*named);
}

std::vector<NamedSpec> expanded(std::vector<Value> tables, Defaults defaults, const std::filesystem::path& path) {
  defaults.emplace("name", path.stem());
  for (Value& table : tables) complete(table, defaults);
  refuse_oversized(tables);
  std::vector<NamedSpec> specs;
  std::size_t problems = 0, parsed_bytes = 0;
  for (const Value& table : tables) {
    for (std::size_t index = 0; index < expansion_count(table); ++index) {
      specs.push_back(with_fitting_defaults(table, choice(table, index), defaults, path.parent_path()));
      problems += specs.back().problems.size();
      if (problems > most_problems) throw too_many_problems(table.line);
      parsed_bytes += specs.back().problems.front().parsed_bytes;
      if (parsed_bytes > most_parsed_bytes) {
        throw LineError(table.line, fmt::format("written out in full, the problems' expressions are larger "
                                                "than the limit of {} MiB; split the workload",
                                                most_parsed_bytes >> 20));
      }
    }
  }
  return specs;
}

Value table_of_json(const std::string& text, const std::filesystem::path& path, const Warn& warn) {
  const Kind& kind = **std::ranges::find_if(kinds(), [](const Kind* each) { return each->translate != nullptr; });
  try {
    Translation translation = kind.translate(value_from_json_text(text), path.parent_path());
    for (const std::string& warning : translation.warnings) warn(0, warning);
    return std::move(translation.table);
  } catch (const Error& error) {
    throw LineError(0, error.what());
  }
}

std::vector<Value> tables_of(const std::string& text, const std::filesystem::path& path, const Warn& warn) {
  if (trimmed(text).empty()) return {};
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".json" || trimmed(text).starts_with('{')) return {table_of_json(text, path, warn)};
  const bool is_csv = extension == ".csv" || extension == ".tsv" ||
                      (extension != ".toml" && text.find("[[") == std::string::npos && has_csv_header(text));
  return is_csv ? tables_of_csv(text, warn) : tables_of_toml(text);
}

bool is_log(std::string_view start, const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension != ".toml" && extension != ".csv" && extension != ".tsv" && extension != ".json" && holds_log(start);
}

std::vector<NamedSpec> specs_of_log(std::istream& log, const std::filesystem::path& path, const Defaults& defaults,
                                    const Warn& warn) {
  std::vector<LoggedTable> logged = tables_of_log(log, warn);
  std::vector<Value> tables(logged.size());
  std::ranges::transform(logged, tables.begin(), [](LoggedTable& each) { return std::move(each.table); });
  std::vector<NamedSpec> specs = expanded(std::move(tables), defaults, path);
  for (std::size_t i = 0; i < specs.size(); ++i) specs[i].calls = logged[i].calls;
  return specs;
}

/// Runs a reader, and puts the file and the line in front of its warnings and errors.
std::vector<NamedSpec> with_places(const std::filesystem::path& path, const OnWarning& on_warning,
                                   const std::function<std::vector<NamedSpec>(const Warn&)>& read) {
  try {
    return read([&](int line, const std::string& message) {
      if (on_warning) on_warning(place_in(path, line) + ": " + message);
    });
  } catch (const LineError& error) {
    throw within(place_in(path, error.line()), error);
  }
}

}  // namespace

std::string decoded(std::string_view bytes) {
  // Spreadsheets save "Unicode text" as UTF-16 with a mark, and on Windows plain CSV in the Western code page.
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  std::optional<std::string> text = to_utf8(bytes, is_utf16 ? "UTF-16" : "UTF-8");
  if (!text && !is_utf16) text = to_utf8(bytes, "WINDOWS-1252");
  if (!text || text->find('\0') != std::string::npos) {
    throw LineError(0, "this is not text in a known encoding; save it as CSV or TOML, in UTF-8");
  }

  constexpr std::string_view mark = "\ufeff";
  std::string_view rest = *text;
  while (rest.starts_with(mark)) rest.remove_prefix(mark.size());
  std::string lines;
  for (std::size_t at = 0; at < rest.size(); ++at) {
    if (!rest.substr(at).starts_with("\r\n")) lines += rest[at] == '\r' ? '\n' : rest[at];
  }
  return lines;
}

std::string place_in(const std::filesystem::path& path, int line) {
  return line == 0 ? path.string() : fmt::format("{}:{}", path.string(), line);
}

LineError too_many_problems(int line) {
  return {line, fmt::format("the workload has more than the limit of {} problems; shorten its lists, or split it",
                            most_problems)};
}

const Kind& tabular_kind() {
  return **std::ranges::find_if(kinds(), [](const Kind* kind) { return !kind->dimensions.empty(); });
}

std::vector<NamedSpec> read_workload(const std::filesystem::path& path, const Defaults& defaults,
                                     const OnWarning& on_warning) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);
  if (!error && bytes > most_file_bytes) {
    std::ifstream file(path, std::ios::binary);
    std::string start(most_file_bytes, '\0');
    if (file.read(start.data(), std::ssize(start)) && is_log(start, path)) {
      return with_places(path, on_warning, [&](const Warn& warn) {
        if (bytes > most_log_bytes) {
          throw LineError(0, fmt::format("the log is larger than the limit of {} GiB; keep a part of it with `head`",
                                         most_log_bytes >> 30));
        }
        return specs_of_log(file.seekg(0), path, defaults, warn);
      });
    }
  }
  return parse_workload(read_file(path, most_file_bytes), path, defaults, on_warning);
}

std::vector<NamedSpec> parse_workload(std::string_view bytes, const std::filesystem::path& path,
                                      const Defaults& defaults, const OnWarning& on_warning) {
  return with_places(path, on_warning, [&](const Warn& warn) {
    // A log goes to standard output unless told otherwise, so it may lie among bytes that are no text.
    const std::string text = is_log(bytes, path) ? std::string(bytes) : decoded(bytes);
    if (is_log(text, path)) {
      std::istringstream log(text);
      return specs_of_log(log, path, defaults, warn);
    }
    std::vector<Value> tables = tables_of(text, path, warn);
    if (tables.empty()) {
      throw LineError(0, "there are no problems in it; add a table such as [[" + tabular_kind().name +
                             "]], or a row below a header");
    }
    return expanded(std::move(tables), defaults, path);
  });
}

std::vector<NamedSpec> workload_of_sizes(std::string_view sizes, const Defaults& defaults) {
  const Kind& kind = tabular_kind();
  const auto count = static_cast<std::size_t>(1 + std::ranges::count(lower_case(sizes), 'x'));
  if (count != 1 && count != kind.dimensions.size()) {
    throw bad_input(fmt::format("'{}' is not {} sizes; write {}, as in 4096x4096x4096", excerpt(sizes),
                                kind.dimensions.size(), fmt::join(kind.dimensions, " x ")));
  }
  Value table{.key = kind.name, .form = Value::Form::table};
  std::istringstream words(lower_case(sizes) + 'x');
  std::string word;
  for (const std::string& dimension : kind.dimensions) {
    if (count > 1 || table.items.empty()) std::getline(words, word, 'x');
    table.items.push_back({dimension, word});
  }
  return expanded({table}, defaults, kind.name);
}

}  // namespace tiletune::workload
