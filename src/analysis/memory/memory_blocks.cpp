#include "analysis/memory/memory_blocks.h"

#include <algorithm>

namespace stepwatch {

void MemoryBlocks::add(const MemoryEvent& event) {
  switch (event.action) {
    case MemoryEvent::Action::kRegister: return add_block(event);
    case MemoryEvent::Action::kRelease: return release(event);
    case MemoryEvent::Action::kUsage: return set_usage(event);
    case MemoryEvent::Action::kEndProcess: return end_process(event);
  }
}

void MemoryBlocks::add_block(const MemoryEvent& event) {
  std::vector<MemoryEvent>& blocks = blocks_[key_of(event)];
  const auto same = std::ranges::find(blocks, event.device, &MemoryEvent::device);
  if (same == blocks.end()) {
    blocks.push_back(event);
    return on_change_(event, event, event.bytes);
  }
  on_change_(event, event, event.bytes - same->bytes);
  if (event.is_heap) {
    same->bytes = event.bytes;
  } else {
    ++mistakes_.double_registrations;
    *same = event;
  }
}

/// A release names no device. Of several with that address, it takes the latest.
void MemoryBlocks::release(const MemoryEvent& event) {
  const auto known = blocks_.find(key_of(event));
  if (known == blocks_.end()) {
    ++mistakes_.unknown_releases;
  } else if (known->second.empty()) {
    ++mistakes_.double_releases;
  } else {
    const MemoryEvent block = known->second.back();
    known->second.pop_back();
    known->second.shrink_to_fit();
    if (known->second.empty() && !on_unreleased_) blocks_.erase(known);
    on_change_(block, event, -block.bytes);
  }
}

/// A peak that differs from the last one was reached since then, if only for a moment.
void MemoryBlocks::set_usage(const MemoryEvent& event) {
  MemoryEvent& last = usages_[{event.process, {event.device, event.domain}, event.is_heap}];
  const Bytes highest = event.peak != last.peak ? std::max(event.peak, event.bytes) : event.bytes;
  on_change_(event, event, highest - last.bytes);
  on_change_(event, event, event.bytes - highest);
  last = event;
}

void MemoryBlocks::end_process(const MemoryEvent& event) {
  std::erase_if(usages_, [&](const auto& usage) {
    const MemoryEvent& last = usage.second;
    if (last.process == event.process) on_change_(last, event, -last.bytes);
    return last.process == event.process;
  });
  auto entry = blocks_.lower_bound({event.process, false, NameId{}, 0});
  for (; entry != blocks_.end() && std::get<0>(entry->first) == event.process;
       entry = blocks_.erase(entry)) {
    for (const MemoryEvent& block : entry->second) {
      if (on_unreleased_) on_unreleased_(block);
      on_change_(block, event, -block.bytes);
    }
  }
}

}  // namespace stepwatch
