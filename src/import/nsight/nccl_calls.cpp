#include "import/nsight/nccl_calls.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "import/groups.h"

namespace stepwatch::nsight {
namespace {

// The fields of NCCL's nvtx_payload_schemas.h.
constexpr const char* kCommunicator = "NCCL communicator ID";
constexpr const char* kSize = "No. of ranks";
constexpr const char* kRank = "Rank";
constexpr const char* kBytes = "Message size [bytes]";

// Before a payload's bytes come its domain, schema and size, and where the next one is.
constexpr std::int64_t kSchemaAt = 8;
constexpr std::int64_t kPayloadAt = 32;

template <class Integer>
std::optional<std::uint64_t> integer_at(std::string_view bytes, std::int64_t offset) {
  Integer value = 0;
  if (std::cmp_greater(offset + sizeof value, bytes.size())) return std::nullopt;
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

}  // namespace

NcclCalls::NcclCalls(const sqlite::Database& database) {
  scan(database, "NVTX_PAYLOAD_SCHEMA_ENTRIES", {"schemaId?", "name?", "offset?"},
       [&](const sqlite::Row& row) {
         const std::int64_t offset = row.integer(2).value_or(0);
         if (offset >= 0 && offset < INT32_MAX)
           offsets_[{row.integer(0).value_or(0), std::string(row.text(1).value_or(""))}] = offset;
       });
}

NcclCalls::Payload NcclCalls::decode(const Call& call) const {
  if (!call.json.empty()) {
    const auto fields = nlohmann::json::parse(call.json, nullptr, /*allow_exceptions=*/false);
    const auto field = [&](const char* name) -> std::optional<std::uint64_t> {
      const auto found = fields.find(name);
      if (found == fields.end() || !found->is_number_integer()) return std::nullopt;
      return found->get<std::uint64_t>();
    };
    return {field(kCommunicator), field(kSize), field(kRank), field(kBytes)};
  }
  const auto schema = integer_at<std::uint32_t>(call.bytes, kSchemaAt);
  const auto field = [&]<class Integer>(const char* name, Integer) -> std::optional<std::uint64_t> {
    const auto offset = schema ? offsets_.find({*schema, name}) : offsets_.end();
    if (offset == offsets_.end()) return std::nullopt;
    return integer_at<Integer>(call.bytes, kPayloadAt + offset->second);
  };
  return {field(kCommunicator, std::uint64_t{}), field(kSize, std::uint32_t{}),
          field(kRank, std::uint32_t{}), field(kBytes, std::uint64_t{})};
}

void NcclCalls::add(const Process& process, const Call& call) {
  const auto [communicator, size, rank, bytes] = decode(call);
  OfProcess& known = processes_[&process];
  if (call.name.starts_with("ncclComm")) {
    if (!call.name.starts_with("ncclCommInitRank") || !size || *size > INT32_MAX || !rank ||
        *rank >= *size)
      return;
    const auto members = static_cast<std::int64_t>(*size);
    if (communicator) known.sizes[*communicator] = members;
    if (members > known.largest.first) known.largest = {members, *rank};
  } else if (!call.name.starts_with("ncclGroup")) {
    known.calls[{call.site.thread, call.site.time}] = {
        communicator, is_any_of(call.name, {"ncclSend", "ncclRecv"}), bytes};
  }
}

void NcclCalls::identify(Process& process) const {
  const auto known = processes_.find(&process);
  if (known == processes_.end()) return;
  const auto& [calls, largest, sizes] = known->second;
  Profile& profile = process.profile();
  for (std::size_t i = 0; i < profile.tasks.size(); ++i) {
    const DeviceTask& task = profile.tasks[i];
    if (task.launch == kNoLaunch || !profile.names[task.name].starts_with("nccl")) continue;
    const auto [time, thread] = profile.launch_sites[task.launch];
    const auto after = calls.upper_bound({thread, time});
    // The launch of a graph has no call of NCCL's before it, or only another's.
    const auto launch = process.builder.events().launches[task.launch].name;
    if (after == calls.begin() || std::prev(after)->first.first != thread ||
        (launch && contains(profile.names[*launch], "Graph"))) {
      continue;
    }
    const auto [communicator, is_point_to_point, bytes] = std::prev(after)->second;
    CollectiveId& id = profile.task_collectives[i];
    // Only PyTorch's range, which has been taken already, can say that they make an all-to-all.
    if (is_point_to_point && !id.operation)
      id.operation = profile.names.intern("ncclSend and ncclRecv");
    if (!communicator) continue;
    id.group = profile.names.intern(std::to_string(*communicator));
    if (const auto size = sizes.find(*communicator); size != sizes.end())
      id.group_size = size->second;
    // The kernel of a batch of sends moves more than the last of them.
    if (!is_point_to_point && bytes && *bytes < INT64_MAX)
      id.bytes = whole_buffer(profile.names[task.name], *bytes, id.group_size);
  }
}

std::optional<Rank> NcclCalls::rank_of(const Process& process) const {
  const auto known = processes_.find(&process);
  return known != processes_.end() ? known->second.largest.second : std::nullopt;
}

}  // namespace stepwatch::nsight
