#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/warnings.h"
#include "table/table.h"

namespace stepwatch {

/// Writes `{"schema": 1, "<table>": [rows], ...}` with one row to a line.
void write_json(std::span<const Table> tables, TextSink& sink);

/// Writes each row as an object on a line of its own.
void write_json_lines(const Table& table, TextSink& sink);

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

/// The one-line status object of msprof-analyze's --agent. `error` is empty on success.
void write_agent_status(int code, std::string_view error, std::span<const Path> files,
                        std::span<const Warning> warnings, TextSink& sink);

}  // namespace stepwatch
