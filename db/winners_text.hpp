// Winners as sorted lines of JSON (winners.jsonl): text to review in git, from which kernels can be compiled again.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "db/database.hpp"

namespace tiletune::db {

/// One line for each entry that has a winner. The same winners always give the same text.
std::string winners_text(std::span<const Entry> entries);

/// Whether any line starts as those of such a file do.
bool holds_winners_text(std::string_view text);

/// How many winners of the text `older` have none in `newer`, or only a prediction for their measurement.
std::size_t winners_lost(std::string_view older, std::string_view newer);

/// Reads such a file. Throws bad_input with the file and line.
std::vector<Entry> read_winners_text(const std::filesystem::path& path);

/// Opens a database or a text export, whichever `path` is, for reading. A missing file reads as empty.
Database open_database_or_text(const std::filesystem::path& path,
                               const KeepWaiting& keep_waiting = default_keep_waiting());

}  // namespace tiletune::db
