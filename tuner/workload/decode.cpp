#include <iconv.h>

#include <algorithm>
#include <memory>
#include <optional>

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

}  // namespace tiletune::workload
