#include "import/trace_json/merged_trace.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.h"
#include "import/naming.h"

namespace stepwatch::trace_json {
namespace {

constexpr std::size_t kMostParts = 4096;

std::optional<std::int64_t> number_in(std::string_view label, std::string_view key) {
  constexpr std::size_t kMostDigits = 6;
  const std::size_t at = label.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  label = label.substr(at + key.size(), kMostDigits);
  return parse_digits(label.substr(0, label.find_first_not_of("0123456789")));
}

}  // namespace

void MergedTrace::add(TraceEvent event) {
  std::string_view& process = event.process.text;
  const std::string_view label = process.substr(0, process.find(']'));
  process.remove_prefix(std::min(label.size() + std::string_view("] ").size(), process.size()));
  auto part = parts_.find(label);
  if (part == parts_.end()) {
    if (parts_.size() == kMostParts)
      throw Error(source_->path,
                  fmt::format("it merges more than the limit of {} ranks", kMostParts));
    part = parts_.emplace(label, std::make_unique<ProcessTrace>(*source_, *request_, *warnings_))
               .first;
  }
  part->second->add(event);
}

void MergedTrace::push(const Origin& whole, const ProfileSink& sink) {
  std::int64_t stage_size = 0;
  for (const auto& [label, part] : parts_)
    stage_size = std::max(stage_size, number_in(label, "TP").value_or(0) + 1);
  std::uint32_t count = 0;
  for (auto& [label, part] : parts_) {
    part->origin() = {.rank = label.starts_with("[TP")
                                  ? number_in(label, "PP").value_or(0) * stage_size +
                                        number_in(label, "TP").value_or(0)
                                  : rank_named_in(label),
                      .world_size = whole.world_size,
                      .time_base = whole.time_base,
                      .part = count++,
                      .replica = number_in(label, "DP")};
    part->finish().push(request_->parts, sink, *warnings_);
    part.reset();
  }
}

}  // namespace stepwatch::trace_json
