#include "runtime/recorder/events/operations.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <vector>

#include "runtime/recorder/device/timer.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/recorder.h"

namespace stepwatch::recorder::operations {
namespace {

using recording::IssueRecord;
using recording::RankRun;

constexpr std::size_t kMostGroups = std::size_t{1} << 16;
constexpr std::size_t kLongestWord = 100;

constinit std::atomic<OperationId> last_id = 0;

template <class Value>
void append(std::string& label, const Value& value) {
  label.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Empty if one is no rank.
std::vector<RankRun> runs_of(std::span<const std::int64_t> ranks) {
  std::vector<std::int64_t> sorted(ranks.begin(), ranks.end());
  std::ranges::sort(sorted);
  if (sorted.empty() || sorted.front() < 0 || sorted.back() > INT32_MAX) return {};
  std::vector<RankRun> runs;
  for (std::size_t i = 0; i < sorted.size(); ++i) {
    const auto stride = static_cast<std::int32_t>(i > 0 ? sorted[i] - sorted[i - 1] : 0);
    if (runs.empty() || (runs.back().count > 1 && runs.back().stride != stride)) {
      runs.push_back({static_cast<std::int32_t>(sorted[i]), 1, 1});
    } else {
      runs.back() = {runs.back().first, runs.back().count + 1, stride};
    }
  }
  return runs;
}

std::string label_of(std::string_view name, std::string_view description,
                     std::span<const std::int64_t> ranks, std::size_t size) {
  std::string label;
  append(label, static_cast<std::int32_t>(std::min<std::size_t>(size, INT32_MAX)));
  for (const std::string_view text : {name, description})
    label.append(shorten(text, kLongestWord)).push_back('\0');
  const std::vector<RankRun> runs = runs_of(ranks);
  if (label.size() + runs.size() * sizeof(RankRun) > recording::kLongestName) return label;
  for (const RankRun& run : runs) append(label, run);
  return label;
}

}  // namespace

const stepwatch_group* make_group(std::string_view name, std::string_view description,
                                  std::span<const std::int64_t> ranks, std::size_t size) noexcept {
  const stepwatch_group* group = nullptr;
  under_control([&] {
    // Never destroyed, so that calls during exit find it whole.
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): under_control catches it.
    static auto* const groups = new std::set<stepwatch_group>;
    stepwatch_group wanted{label_of(name, description, ranks, size)};
    if (groups->size() < kMostGroups || groups->contains(wanted))
      group = &*groups->insert(std::move(wanted)).first;
  });
  return group;
}

OperationId issue(const stepwatch_operation& operation, const stepwatch_stream* stream,
                  std::uint32_t flags) noexcept {
  constexpr std::uint32_t kFlagMask = 0xff;
  if (stream != nullptr) flags |= IssueRecord::kOnStream;
  if (operation.is_captured != 0) flags |= IssueRecord::kCaptured;
  return with_lane(domains::kCollectives, OperationId{0}, [&](Lane& lane) {
    const bool is_marked = stream != nullptr && operation.is_captured == 0;
    const IssueRecord record{
        .time = now(),
        .id = last_id.fetch_add(1, std::memory_order_relaxed) + 1,
        .marker = is_marked ? device::make_marker(lane, *stream) : 0,
        .sequence = operation.sequence,
        .bytes = operation.bytes,
        .peer = static_cast<std::int32_t>(
            operation.peer > INT32_MAX ? -1 : std::max<std::int64_t>(operation.peer, -1)),
        .flags = flags & kFlagMask};
    lane.issue(record, shorten(name_from(operation.kind), kLongestWord),
               operation.group != nullptr ? std::string_view(operation.group->label) : "");
    return record.id;
  });
}

void finish(OperationId id, const stepwatch_stream* stream, std::int64_t length) noexcept {
  if (id == 0) return;
  with_lane(domains::kCollectives, [&](Lane& lane) {
    const recording::MarkerId marker = stream != nullptr ? device::make_marker(lane, *stream) : 0;
    if (stream == nullptr || marker != 0)
      lane.put(recording::FinishRecord{now(), id, marker, length});
  });
}

void await(RangeId wait, std::span<const OperationId> ids, bool is_on_stream) noexcept {
  static constexpr OperationId kNoOperation = 0;
  for (const OperationId id : ids.empty() ? std::span(&kNoOperation, 1) : ids) {
    with_lane(domains::kCollectives, [&](Lane& lane) {
      lane.put(recording::AwaitRecord{wait, id, is_on_stream ? 1U : 0U});
    });
  }
}

}  // namespace stepwatch::recorder::operations
