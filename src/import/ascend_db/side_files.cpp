#include "import/ascend_db/side_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "import/ascend_db/layout.h"
#include "import/ascend_db/operators.h"
#include "import/groups.h"
#include "import/json_values.h"
#include "import/stream/text_stream.h"
#include "sqlite/scan.h"

namespace stepwatch::ascend_db {
namespace {

using Subject = StatedCommunication::Subject;
using sqlite::Row;

constexpr std::size_t kLongestSideFile = std::size_t{256} << 20;

/// The table of steps has only numbers, so any of these can only be a separator.
constexpr std::string_view kSeparators = ",;\t";

/// Of `step13`. A capture without steps has just `step`.
std::optional<StepId> step_labelled(std::string_view label) {
  return parse_digits(label.substr(label.find_last_not_of("0123456789") + 1));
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

std::optional<InputPath> find_beside(const InputPath& file, std::string_view name) {
  if (without_compression_suffix(file.name.filename().native()) == name) return file;
  for (const char* suffix : {"", ".gz", ".zst", ".xz", ".bz2", ".lz4"}) {
    if (InputPath other = file.sibling(std::string(name) + suffix); is_file(other)) return other;
  }
  return std::nullopt;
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
    const auto time_if_any = [&](std::string_view name) {
      return std::ranges::count(header, ascii_lowercase(name)) > 0 && !cell(name).empty()
                 ? time(name)
                 : 0;
    };
    const std::string_view step = cell("Step");
    found.steps.push_back({parse_digits(step.substr(0, step.find('.'))), time("Computing"),
                           time("Communication(Not Overlapped)"), time("Overlapped"),
                           time("Communication"), time("Free"), time_if_any("Stage"),
                           time_if_any("Bubble"),
                           time_if_any("Communication(Not Overlapped and Exclude Receive)"),
                           time_if_any("Preparing")});
  }
}

NameId intern(SideFiles& found, std::optional<std::string_view> text) {
  return found.communication.names.intern(to_valid_utf8(text.value_or("")));
}

void add_link(SideFiles& found, const StatedCommunication::Link& link) {
  if (std::min(link.from, link.to) < 0 || std::max(link.from, link.to) >= INT32_MAX) return;
  std::int64_t& last = found.last_members[link.subject.group];
  last = std::max({last, link.from, link.to});
  found.communication.links.push_back(link);
}

void read_analysis_database(const InputPath& file, SideFiles& found) {
  const auto database = sqlite::Database::open_input(on_disk(file));
  found.steps = read_step_trace_time(database);
  StatedCommunication& stated = found.communication;
  // The first three columns are those of a Subject.
  const auto each = [&](std::string_view table, std::initializer_list<std::string_view> columns,
                        auto add) {
    scan(database, table, columns, [&](const Row& row) {
      if (row.text(1).value_or("").starts_with("Total")) return;
      add(Subject{step_labelled(row.text(0).value_or("")), intern(found, row.text(1)),
                  intern(found, row.text(2))},
          row, [&](int column) { return row.real(column).value_or(0); });
    });
  };
  each("CommAnalyzerTime",
       {"step", "hccl_op_name", "group_name", "type?", "start_timestamp", "elapse_time",
        "transit_time?", "wait_time?", "synchronization_time?", "idle_time?"},
       [&](Subject subject, const Row& row, auto at) {
         stated.times.push_back({subject, row.text(3) == "p2p",
                                 row.real(5) ? row.real(4) : std::nullopt, at(5), at(6), at(7),
                                 at(8), at(9)});
       });
  each(
      "CommAnalyzerBandwidth",
      {"step?", "hccl_op_name?", "group_name?", "transport_type?", "transit_size?", "transit_time?",
       "bandwidth?", "large_packet_ratio?", "package_size?", "count?", "total_duration?"},
      [&](Subject subject, const Row& row, auto at) {
        stated.traffic.push_back({subject, intern(found, row.text(3)), at(4), at(5), at(6), at(7),
                                  at(8), row.integer(9).value_or(0), at(10)});
      });
  each("CommAnalyzerMatrix",
       {"step?", "hccl_op_name?", "group_name?", "src_rank?", "dst_rank?", "transport_type?",
        "op_name?", "transit_size?", "transit_time?"},
       [&](Subject subject, const Row& row, auto at) {
         add_link(found, {subject, row.integer(3).value_or(-1), row.integer(4).value_or(-1),
                          intern(found, row.text(5)), intern(found, row.text(6)), at(7), at(8)});
       });
}

/// Null if there is none.
const nlohmann::json& member_of(const nlohmann::json& object, const char* key) {
  static const nlohmann::json none;
  const auto member = object.find(key);
  return member != object.end() ? *member : none;
}

double real_of(const nlohmann::json& value) { return value.is_number() ? value.get<double>() : 0; }

/// Calls `visit(subject, kind, value)` for each operator under step > kind > `name@group`.
void for_each_operator(const InputPath& file, SideFiles& found, auto visit) {
  const auto all =
      nlohmann::json::parse(read_text(file, kLongestSideFile), nullptr, /*allow_exceptions=*/false);
  if (!all.is_object()) throw Error(file.name, "not valid JSON");
  for (const auto& [step, kinds] : all.items()) {
    for (const auto& [kind, operators] : kinds.items()) {
      for (const auto& [key, value] : operators.items()) {
        const std::size_t at = key.rfind('@');
        if (at == std::string::npos || key.starts_with("Total") || !value.is_object()) continue;
        visit(Subject{step_labelled(step), intern(found, key.substr(0, at)),
                      intern(found, key.substr(at + 1))},
              kind, value);
      }
    }
  }
}

void add_traffic(Subject subject, const nlohmann::json& transports, SideFiles& found) {
  for (const auto& entry : transports.items()) {
    const auto at = [&](const char* key) { return real_of(member_of(entry.value(), key)); };
    StatedCommunication::Traffic row{subject,
                                     intern(found, entry.key()),
                                     at("Transit Size(MB)"),
                                     at("Transit Time(ms)"),
                                     at("Bandwidth(GB/s)"),
                                     at("Large Packet Ratio")};
    if (row.size == 0) continue;
    const nlohmann::json& sizes = member_of(entry.value(), "Size Distribution");
    if (sizes.empty()) found.communication.traffic.push_back(row);
    for (const auto& [size, packets] : sizes.items()) {
      if (!packets.is_array() || packets.size() < 2) continue;
      row.packet_size = real_of(nlohmann::json::parse(size, nullptr, /*allow_exceptions=*/false));
      row.packets = to_nanos(real_of(packets[0]));
      row.packet_time = real_of(packets[1]);
      found.communication.traffic.push_back(row);
    }
  }
}

void read_communication(const InputPath& json, SideFiles& found) {
  found.is_text = true;
  for_each_operator(json, found, [&](Subject subject, const std::string& kind, const auto& value) {
    const nlohmann::json& times = member_of(value, "Communication Time Info");
    const auto at = [&](const char* key) { return real_of(member_of(times, key)); };
    const bool is_timed = member_of(times, "Start Timestamp(us)").is_number() &&
                          member_of(times, "Elapse Time(ms)").is_number();
    found.communication.times.push_back(
        {subject, kind == "p2p", is_timed ? std::optional(at("Start Timestamp(us)")) : std::nullopt,
         at("Elapse Time(ms)"), at("Transit Time(ms)"), at("Wait Time(ms)"),
         at("Synchronization Time(ms)"), at("Idle Time(ms)")});
    add_traffic(subject, member_of(value, "Communication Bandwidth Info"), found);
  });
}

void read_communication_matrix(const InputPath& json, SideFiles& found) {
  for_each_operator(json, found,
                    [&](Subject subject, const std::string&, const nlohmann::json& links) {
                      for (const auto& [name, link] : links.items()) {
                        const std::vector<std::string_view> ends = split_cells(name, "-");
                        add_link(found, {subject, parse_digits(ends.front()).value_or(-1),
                                         parse_digits(ends.back()).value_or(-1),
                                         intern(found, text_at(link, "Transport Type")),
                                         intern(found, text_at(link, "Op Name")),
                                         real_of(member_of(link, "Transit Size(MB)")),
                                         real_of(member_of(link, "Transit Time(ms)"))});
                      }
                    });
}

}  // namespace

SideFiles read_side_files(const InputPath& file, Problem problem, Warnings& warnings) {
  SideFiles found;
  const auto read = [&](const std::optional<InputPath>& beside, auto reader) {
    try {
      if (beside) reader(*beside, found);
      return true;
    } catch (const Error& error) {
      warnings.add(problem, error.what());
      return false;
    }
  };
  const auto database = find_beside(file, kAnalysisDatabase);
  if (!read(database ? database : find_analysis_database(file), read_analysis_database)) found = {};
  if (found.steps.empty() && !read(find_beside(file, kStepTimesFile), read_step_times))
    found.steps.clear();
  if (!found.communication.times.empty()) return found;
  read(find_beside(file, kCommunicationFile), read_communication);
  if (found.communication.links.empty())
    read(find_beside(file, "communication_matrix.json"), read_communication_matrix);
  return found;
}

std::optional<Nanos> nanos_of(std::optional<double> time, double unit) {
  // A start and a length must add up to a valid time.
  if (!time || *time < 0 || *time * unit >= static_cast<double>(kMaxTime) / 2.1)
    return std::nullopt;
  // A product of doubles would lose the microseconds of a date.
  const double whole = std::floor(*time);
  return static_cast<Nanos>(whole) * static_cast<Nanos>(unit) + to_nanos((*time - whole) * unit);
}

StatedWait stated_wait_of(const StatedCommunication::Time& collective, const SideFiles& found) {
  StatedWait wait;
  if (const auto last = found.last_members.find(collective.subject.group);
      last != found.last_members.end())
    wait.least_members = static_cast<std::int32_t>(last->second + 1);
  if (const Nanos transit = nanos_of(collective.transit, 1e6).value_or(0); transit > 0)
    wait.length = std::max<Nanos>(0, nanos_of(collective.elapsed, 1e6).value_or(0) - transit);
  return wait;
}

void add_stated_groups(const nlohmann::json& info, StatedCommunication& stated) {
  if (!info.is_object()) return;
  for (const auto& [id, group] : info.items())
    stated.groups.push_back(
        {id, text_at(group, "group_name"), parse_members(member_of(group, "global_ranks").dump())});
}

StatedCommunication::Layout read_layout(const Path& capture_folder) {
  if (capture_folder.empty()) return {};
  nlohmann::json arguments =
      member_of(read_metadata(capture_folder / "profiler_metadata.json"), "distributed_args");
  if (!arguments.is_object()) return {};
  arguments.erase("rank");
  const auto size = [&](const char* key, std::int64_t otherwise) {
    return std::min<std::int64_t>(whole_number_at(arguments, key).value_or(otherwise), 1 << 20);
  };
  return {size("tensor_model_parallel_size", 0), size("context_parallel_size", 1),
          size("data_parallel_size", 0), arguments.dump()};
}

}  // namespace stepwatch::ascend_db
