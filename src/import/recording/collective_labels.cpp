#include "import/recording/collective_labels.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/numbers.h"
#include "format/recording.h"
#include "import/groups.h"
#include "import/json_values.h"

namespace stepwatch::recording {

GroupLabel parse_group(std::string_view label, std::size_t most) {
  const auto take = [&](auto& value) {
    if (label.size() < sizeof value) return false;
    label.copy(reinterpret_cast<char*>(&value), sizeof value);
    label.remove_prefix(sizeof value);
    return true;
  };
  GroupLabel group;
  std::int32_t size = 0;
  if (!take(size)) return group;
  if (size > 0) group.size = size;
  for (std::string_view* text : {&group.name, &group.description}) {
    *text = label.substr(0, label.find('\0'));
    label.remove_prefix(std::min(text->size() + 1, label.size()));
  }
  // A long list of the first ranks is that of all, which every rank would repeat.
  constexpr std::int32_t kLongList = 1024;
  for (RankRun run{}; std::cmp_less_equal(size, most) && take(run);) {
    if (run.first < 0 || run.stride <= 0 || run.count > size - std::ssize(group.members) ||
        (run.first == 0 && run.stride == 1 && run.count == size && size > kLongList))
      break;
    for (Rank i = 0; i < run.count; ++i) group.members.push_back(run.first + i * run.stride);
  }
  if (std::ssize(group.members) != size) group.members.clear();
  return group;
}

std::optional<HcclCall> parse_hccl_call(std::string_view name) {
  constexpr std::string_view kPrefix = "Hccl";
  if (!name.starts_with('{')) return std::nullopt;
  std::string text(name);
  std::erase(text, '\\');
  const auto fields = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!fields.is_object()) return std::nullopt;
  HcclCall call{.function = text_at(fields, "opName"), .group = text_at(fields, "groupName")};
  if (!call.function.starts_with(kPrefix)) return std::nullopt;
  const std::string operation = call.function.substr(kPrefix.size());
  call.operation = operation_named(operation);
  call.bytes = whole_buffer(
      operation, bytes_of(parse_digits(text_at(fields, "count")), text_at(fields, "dataType")), {});
  return call;
}

}  // namespace stepwatch::recording
