#include "import/trace_json/span_halves.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "base/members.h"
#include "base/text.h"

namespace stepwatch::trace_json {
namespace {

enum Form : char { kAbsent, kWord, kString };

/// Calls `visit(Scalar&)` for each field, always in the same order.
void for_each_field(TraceEvent& event, auto visit) {
  for (Scalar* field : {&event.category, &event.name, &event.process, &event.thread, &event.start})
    visit(*field);
  std::apply([&](auto&... argument) { (visit(argument), ...); }, tie_members(event.args));
  Scalar rest{event.from_arguments, !event.from_arguments.empty()};
  visit(rest);
  event.from_arguments = rest.text;
}

std::string pack_fields(TraceEvent event) {
  std::string bytes;
  for_each_field(event, [&](const Scalar& field) {
    if (!field.is_present) return bytes.push_back(kAbsent);
    bytes.push_back(field.is_string ? kString : kWord);
    const auto length = static_cast<std::uint32_t>(field.text.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(field.text);
  });
  return bytes;
}

/// Fills the fields that `event` lacks. They point into `bytes`.
void unpack_fields(std::string_view bytes, TraceEvent& event) {
  for_each_field(event, [&](Scalar& field) {
    const char form = bytes.front();
    bytes.remove_prefix(1);
    if (form == kAbsent) return;
    std::uint32_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    if (!field.is_present) field = {bytes.substr(sizeof length, length), true, form == kString};
    bytes.remove_prefix(sizeof length + length);
  });
}

}  // namespace

void SpanHalves::add(const TraceEvent& event, std::uint32_t thread, Warnings& warnings) {
  const auto time = parse_microseconds(event.start.text);
  if (!time) return warnings.add(Problem::kInvalidEvent, fitting_prefix(event.name.text, 80));
  std::deque<Half>& halves = threads_[thread];
  const bool follows_begin = !halves.empty() && !halves.back().is_end && halves.back().time == time;
  halves.push_back({*time, event.phase_letter() == 'E', follows_begin, pack_fields(event)});
}

TraceEvent SpanHalves::event_of(const Half& half) {
  TraceEvent event;
  unpack_fields(half.fields, event);
  return event;
}

std::vector<const SpanHalves::Half*> SpanHalves::find_ends(std::deque<Half>& halves,
                                                           Warnings& warnings) {
  // An E that is no span of length zero ends what began earlier, before anything else begins.
  std::ranges::stable_sort(
      halves, {},
      [is_in_order = std::ranges::is_sorted(halves, {}, &Half::time)](const Half& half) {
        return std::pair(half.time, is_in_order || !half.is_end || half.follows_begin);
      });
  std::vector<const Half*> ends(halves.size());
  std::vector<std::size_t> open;
  std::unordered_map<std::string_view, std::vector<std::size_t>> open_by_name;
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const std::string_view name = event_of(halves[i]).name.text;
    if (!halves[i].is_end) {
      open.push_back(i);
      open_by_name[name].push_back(i);
      continue;
    }
    std::vector<std::size_t>& candidates = name.empty() ? open : open_by_name[name];
    while (!candidates.empty() && ends[candidates.back()] != nullptr) candidates.pop_back();
    if (candidates.empty()) {
      warnings.add(Problem::kInvalidEvent, "an E event has no B");
    } else {
      // Of one name, spans back to back are likelier than an empty one inside another.
      const bool is_tie = !name.empty() && candidates.size() > 1 &&
                          halves[candidates.back()].time == halves[i].time;
      if (is_tie && ends[candidates.end()[-2]] == nullptr)
        std::swap(candidates.back(), candidates.end()[-2]);
      ends[candidates.back()] = &halves[i];
      candidates.pop_back();
    }
  }
  return ends;
}

void SpanHalves::pair(const Handler& on_span, const Handler& on_open, Warnings& warnings) {
  for (auto& [thread, halves] : threads_) {
    const std::vector<const Half*> ends = find_ends(halves, warnings);
    // In the order of their starts, so that the outer comes first.
    for (std::size_t i = 0; i < halves.size(); ++i) {
      if (halves[i].is_end) continue;
      TraceEvent event = event_of(halves[i]);
      if (ends[i] == nullptr) {
        on_open(event);
        continue;
      }
      unpack_fields(ends[i]->fields, event);
      const Nanos length = ends[i]->time - halves[i].time;
      const std::string duration = fmt::format("{}.{:03}", length / 1000, length % 1000);
      event.phase = {"X", true, true};
      event.duration = {duration, true};
      on_span(event);
    }
  }
  threads_.clear();
}

}  // namespace stepwatch::trace_json
