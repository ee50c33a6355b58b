#include "import/ascend_db/side_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/ascend_db/operators.h"
#include "import/stream/text_stream.h"
#include "sqlite/scan.h"

namespace stepwatch::ascend_db {
namespace {

constexpr std::size_t kLongestSideFile = std::size_t{256} << 20;

/// The table of steps has only numbers, so any of these can only be a separator.
constexpr std::string_view kSeparators = ",;\t";

/// Of `step13`. A capture without steps has just `step`.
std::optional<StepId> step_labelled(std::string_view label) {
  return parse_digits(label.substr(label.find_last_not_of("0123456789") + 1));
}

void note_member(SideFiles& found, std::string_view group, std::optional<std::int64_t> member) {
  if (!member || *member >= INT32_MAX) return;
  std::int64_t& last = found.last_members[to_valid_utf8(group)];
  last = std::max(last, *member);
}

std::vector<std::string_view> split_cells(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> cells;
  for (bool is_last = false; !is_last;) {
    const std::size_t end = text.find_first_of(separators);
    std::string_view cell = text.substr(0, end);
    cell.remove_prefix(std::min(cell.find_first_not_of("\" \t"), cell.size()));
    cells.push_back(cell.substr(0, cell.find_last_not_of("\" \t") + 1));
    is_last = end == std::string_view::npos;
    text.remove_prefix(is_last ? 0 : end + 1);
  }
  return cells;
}

/// Calls `visit(step, name, group, value)` for each operator under step > kind > `name@group`.
void for_each_operator(const InputPath& file, auto visit) {
  const auto all =
      nlohmann::json::parse(read_text(file, kLongestSideFile), nullptr, /*allow_exceptions=*/false);
  if (!all.is_object()) throw Error(file.name, "not valid JSON");
  for (const auto& [step, kinds] : all.items()) {
    for (const nlohmann::json& operators : kinds) {
      for (const auto& [key, value] : operators.items()) {
        const std::size_t at = key.rfind('@');
        if (at != std::string::npos && !key.starts_with("Total") && value.is_object())
          visit(step_labelled(step), key.substr(0, at), key.substr(at + 1), value);
      }
    }
  }
}

}  // namespace

std::optional<Nanos> nanos_of(std::optional<double> time, double unit) {
  // A start and a length must add up to a valid time.
  if (!time || *time < 0 || *time * unit >= static_cast<double>(kMaxTime) / 2.1)
    return std::nullopt;
  // A product of doubles would lose the microseconds of a date.
  const double whole = std::floor(*time);
  return static_cast<Nanos>(whole) * static_cast<Nanos>(unit) + to_nanos((*time - whole) * unit);
}

StatedWait stated_wait_of(const ListedCollective& collective, const SideFiles& found) {
  StatedWait wait;
  if (const auto last = found.last_members.find(collective.group); last != found.last_members.end())
    wait.least_members = static_cast<std::int32_t>(last->second + 1);
  if (const Nanos transit = nanos_of(collective.transit_ms, 1e6).value_or(0); transit > 0)
    wait.length = std::max<Nanos>(0, nanos_of(collective.elapsed_ms, 1e6).value_or(0) - transit);
  return wait;
}

std::optional<InputPath> find_beside(const InputPath& file, std::string_view name) {
  if (without_compression_suffix(file.name.filename().native()) == name) return file;
  for (const char* suffix : {"", ".gz", ".zst", ".xz", ".bz2", ".lz4"}) {
    if (InputPath other = file.sibling(std::string(name) + suffix); is_file(other)) return other;
  }
  return std::nullopt;
}

void read_analysis_database(const InputPath& file, SideFiles& found) {
  using sqlite::Row;
  const auto database = sqlite::Database::open_input(on_disk(file));
  found.steps = read_step_trace_time(database);
  scan(database, "CommAnalyzerTime",
       {"hccl_op_name", "group_name", "step", "start_timestamp", "elapse_time", "transit_time?"},
       [&](const Row& row) {
         if (row.text(0).value_or("").starts_with("Total")) return;
         found.collectives.push_back(
             {to_valid_utf8(row.text(0).value_or("")), to_valid_utf8(row.text(1).value_or("")),
              step_labelled(row.text(2).value_or("")), row.real(3), row.real(4), row.real(5)});
       });
  scan(database, "CommAnalyzerMatrix", {"group_name?", "src_rank?", "dst_rank?"},
       [&](const Row& row) {
         for (const int column : {1, 2})
           note_member(found, row.text(0).value_or(""), row.integer(column));
       });
}

void read_step_times(const InputPath& csv, SideFiles& found) {
  const std::string text = ascii_lowercase(read_text(csv, kLongestSideFile));
  std::vector<std::string_view> lines = split_cells(text, "\r\n");
  std::erase_if(lines, [](std::string_view line) {
    return line.find_first_not_of(kSeparators) == std::string_view::npos;
  });
  if (lines.empty()) throw Error(csv.name, "the file is empty");
  const std::vector<std::string_view> header = split_cells(lines.front(), kSeparators);
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const std::vector<std::string_view> cells = split_cells(line, kSeparators);
    if (cells.size() != header.size())
      throw Error(csv.name, fmt::format("a row has {} cells, and the header {}", cells.size(),
                                        header.size()));
    const auto cell = [&](std::string_view name) {
      const std::size_t column = std::ranges::find(header, ascii_lowercase(name)) - header.begin();
      if (column == header.size()) throw Error(csv.name, fmt::format("it has no column {}", name));
      return cells[column];
    };
    const auto time = [&](std::string_view name) {
      const std::string_view number = cell(name);
      double value = 0;
      const auto [end, error] = std::from_chars(number.begin(), number.end(), value);
      if (error != std::errc{} || end != number.end() || !std::isfinite(value))
        throw Error(csv.name, fmt::format("a value of {} is no number", name));
      return value;
    };
    const std::string_view step = cell("Step");
    found.steps.push_back({parse_digits(step.substr(0, step.find('.'))), time("Computing"),
                           time("Communication(Not Overlapped)"), time("Overlapped"),
                           time("Communication"), time("Free")});
  }
}

void read_communication(const InputPath& json, SideFiles& found) {
  for_each_operator(
      json, [&](auto step, std::string name, std::string group, const nlohmann::json& value) {
        const auto times = value.find("Communication Time Info");
        const auto number = [&](const char* key) -> std::optional<double> {
          if (times == value.end() || !times->contains(key) || !times->at(key).is_number())
            return std::nullopt;
          return times->at(key).get<double>();
        };
        found.collectives.push_back({std::move(name), std::move(group), step,
                                     number("Start Timestamp(us)"), number("Elapse Time(ms)"),
                                     number("Transit Time(ms)")});
      });
}

void read_communication_matrix(const InputPath& json, SideFiles& found) {
  for_each_operator(json, [&](auto /*step*/, const std::string& /*name*/, const std::string& group,
                              const nlohmann::json& links) {
    for (const auto& [link, transfer] : links.items()) {
      for (const std::string_view member : split_cells(link, "-"))
        note_member(found, group, parse_digits(member));
    }
  });
}

}  // namespace stepwatch::ascend_db
