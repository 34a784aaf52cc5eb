tiletune_library(db LINKS tiletune_support SQLite::SQLite3 fmt::fmt nlohmann_json::nlohmann_json)
