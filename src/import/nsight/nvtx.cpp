#include "import/nsight/nvtx.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/text.h"

namespace stepwatch::nsight {
namespace {

using sqlite::Row;

// Of ENUM_NSYS_EVENT_TYPE. The later of each kind were imported from a text file.
bool is_mark(std::int64_t type) { return type == 34 || type == 65; }
bool is_range(std::int64_t type) { return type == 59 || type == 60 || type == 70 || type == 71; }
constexpr std::string_view kIsDomain = "eventType = 75";

/// PyTorch's emit_nvtx calls an operator `aten::mul, seq = 3, op_id = 7`. Empty for any other text.
std::string_view operator_named(std::string_view text) {
  const std::size_t end =
      std::min({text.find(", op_id = "), text.find(", seq = "), text.find(", sizes = ")});
  return end == std::string_view::npos ? "" : text.substr(0, end);
}

/// With record_shapes, `sizes = [[8, 64], []]` follows.
std::string_view sizes_in(std::string_view text) {
  constexpr std::string_view kKey = ", sizes = ";
  const std::size_t key = text.find(kKey);
  if (key == std::string_view::npos) return "";
  text.remove_prefix(key + kKey.size());
  return text.substr(0, text.find_first_not_of("[]0123456789, "));
}

class NvtxReader {
 public:
  NvtxReader(Processes& processes, NcclCalls& nccl, Warnings& warnings)
      : processes_(&processes), nccl_(&nccl), warnings_(&warnings) {}

  void read(const sqlite::Database& database) {
    const std::initializer_list<std::string_view> columns = {
        "start", "end?",    "eventType", "globalTid?",  "domainId?",
        "text?", "textId?", "jsonText?", "jsonTextId?", "binaryData?"};
    scan(
        database, "NVTX_EVENTS", columns,
        [&](const Row& row) { domains_[domain_key(row)] = text_of(row); }, kIsDomain);
    scan(database, "NVTX_EVENTS", columns, [&](const Row& row) { add(row); });
  }

 private:
  using DomainKey = std::pair<const Process*, std::int64_t>;

  DomainKey domain_key(const Row& row) {
    return {&processes_->of(row.integer(3).value_or(0)), row.integer(4).value_or(0)};
  }

  std::string text_of(const Row& row) {
    if (const auto text = row.text(5)) return to_valid_utf8(*text);
    if (const auto text = processes_->string(row.integer(6))) return std::string(*text);
    warnings_->add(Problem::kUnknownName);
    return std::string(kUnnamed);
  }

  /// A capture that begins late has missed the domain's name.
  std::string_view domain_of(const Row& row, std::string_view text) {
    const DomainKey key = domain_key(row);
    if (key.second == 0) return "default";
    const auto [entry, is_new] = domains_.try_emplace(key);
    if (is_new)
      entry->second = text.starts_with("nccl") ? "NCCL" : fmt::format("domain {}", key.second);
    return entry->second;
  }

  void add(const Row& row) {
    const std::int64_t type = row.integer(2).value_or(0);
    if (!is_mark(type) && !is_range(type)) return;
    const auto start = row.integer(0);
    if (!start || !is_valid_time(*start))
      return warnings_->add(Problem::kInvalidEvent, "NVTX_EVENTS");
    const std::int64_t id = row.integer(3).value_or(0);
    Process& process = processes_->of(id);
    const ThreadIndex thread = processes_->thread(process, id);
    const std::string text = text_of(row);
    const std::string_view domain = domain_of(row, text);
    const std::string_view operator_name = operator_named(text);
    const auto label = [&] {
      StringPool& names = process.profile().names;
      return Label{names.intern(domain), names.intern(text), thread};
    };
    if (domain == "NCCL") {
      const auto json = row.text(7) ? row.text(7) : processes_->string(row.integer(8));
      nccl_->add(process, {text, {*start, thread}, json.value_or(""), row.text(9).value_or("")});
    }
    ProfileBuilder& builder = process.builder;
    if (is_mark(type)) {
      builder.events().marks.push_back({.label = label(), .host = *start});
    } else if (!row.integer(1)) {
      if (operator_name.empty()) process.profile().open_ranges.push_back({label(), *start});
    } else if (const auto host = processes_->interval(row, "NVTX_EVENTS"); !host) {
      return;
    } else if (domain != "default") {
      builder.events().ranges.push_back({.label = label(), .host = *host});
    } else if (operator_name.empty()) {
      builder.add_annotation(text, thread, *host, {});
    } else if (const OperatorRole role = builder.role_of(operator_name);
               role.is_builtin_range && !role.is_chosen_range) {
      builder.add_annotation(operator_name, thread, *host, {});
    } else {
      builder.add_operator(role, operator_name, thread, *host, sizes_in(text));
    }
  }

  Processes* processes_;
  NcclCalls* nccl_;
  Warnings* warnings_;
  std::map<DomainKey, std::string> domains_;
};

}  // namespace

void read_nvtx(const sqlite::Database& database, Processes& processes, NcclCalls& nccl,
               Warnings& warnings) {
  NvtxReader(processes, nccl, warnings).read(database);
}

}  // namespace stepwatch::nsight
