#include "import/recording/tail.h"

#include <algorithm>
#include <iterator>
#include <queue>
#include <utility>

#include "import/recording/event_reader.h"

namespace stepwatch::recording {
namespace {

/// 32 MiB. Steps that take more than that get a shorter tail.
constexpr std::size_t kMostKeptChunks = 512;

}  // namespace

void Tail::update_header(const OpenFile& file) {
  if (header_ == nullptr) {
    header_ = read_header(path_);
    const auto& anchors = header_->recent_anchors;
    newest_anchor_ = std::ranges::max_element(anchors, {}, &Anchor::ticks) - anchors.begin();
    return;
  }
  header_->progress = file.read_as<Progress>(offsetof(Header, progress));
  // A rank seldom recovers, and the entry that is filled first shows whether it ever has.
  if (file.read_as<std::uint64_t>(offsetof(Header, recoveries) + sizeof(RecoveryEntry)) != 0)
    file.read(offsetof(Header, recoveries), &header_->recoveries, sizeof header_->recoveries);
  file.read(offsetof(Header, lane_chunks), &header_->lane_chunks,
            std::min<std::size_t>(header_->progress.lanes, kMostLanes) * sizeof(std::uint32_t));
  for (auto& anchors = header_->recent_anchors;;) {
    const std::size_t slot = (newest_anchor_ + 1) % kAnchorsPerRing;
    const auto next =
        file.read_as<Anchor>(offsetof(Header, recent_anchors) + slot * sizeof(Anchor));
    if (next.check != next.checksum() || next.ticks <= anchors[newest_anchor_].ticks) break;
    anchors[newest_anchor_ = slot] = next;
  }
}

Tail::KeptChunk* Tail::update_chunk(const OpenFile& file, const ChunkEntry& entry) {
  auto& chunks = lanes_[entry.header.lane].chunks;
  KeptChunk& kept = chunks[entry.header.sequence];
  const std::size_t known = kept.words.size();
  if (entry.header.used <= known && known > 0) return &kept;
  kept.words.reserve(kChunkWords);
  kept.words.resize(entry.header.used);
  const std::span fresh = std::span(kept.words).subspan(known);
  if (file.read_words(entry, known, fresh) < fresh.size()) {
    chunks.erase(entry.header.sequence);
    return nullptr;
  }
  kept.entry = {entry.index, entry.header, kept.words.data()};
  starts_.add(fresh);
  return &kept;
}

const Tail::KeptChunk* Tail::update_previous(const OpenFile& file, const KeptChunk& chunk) {
  const auto [index, header, words] = chunk.entry;
  KeptLane& lane = lanes_[header.lane];
  if (header.sequence <= lane.first_sequence) return nullptr;
  const auto known = lane.chunks.find(header.sequence - 1);
  if (known != lane.chunks.end() && known->second.is_complete) return &known->second;
  // Chunks are handed out in turn, so it is most likely just before this one.
  const std::uint64_t count =
      std::min<std::uint64_t>(header_->progress.chunks, file.size() / kBlockBytes);
  const std::uint64_t from = known != lane.chunks.end() ? known->second.entry.index : index - 1;
  for (std::uint64_t back = 0; back < count; ++back) {
    const auto entry = file.find_chunk(
        static_cast<std::uint32_t>((std::min(from, count - 1) + count - back) % count));
    if (!entry || entry->header.lane != header.lane ||
        entry->header.sequence + 1 != header.sequence)
      continue;
    KeptChunk* previous = update_chunk(file, *entry);
    if (previous == nullptr) break;
    previous->is_complete = true;
    return previous;
  }
  lane.first_sequence = header.sequence;
  return nullptr;
}

Excerpt Tail::update() {
  const OpenFile file(path_);
  update_header(file);
  // Each lane is followed back from its end, the one that reaches least far first.
  const auto begins_before = [](const KeptChunk* one, const KeptChunk* other) {
    return one->entry.header.base < other->entry.header.base;
  };
  std::priority_queue<const KeptChunk*, std::vector<const KeptChunk*>, decltype(begins_before)>
      frontier;
  std::map<std::uint32_t, std::vector<ChunkEntry>> found;
  for (std::uint32_t lane = 0; lane < std::min<std::size_t>(header_->progress.lanes, kMostLanes);
       ++lane) {
    const std::uint32_t current = header_->lane_chunks[lane];
    const auto entry = current != 0 ? file.find_chunk(current - 1) : std::nullopt;
    if (!entry || entry->header.lane != lane) continue;
    if (const KeptChunk* chunk = update_chunk(file, *entry)) frontier.push(chunk);
  }
  Ticks whole_since = 0;
  for (std::size_t count = 0; !frontier.empty(); ++count) {
    const KeptChunk& chunk = *frontier.top();
    frontier.pop();
    const ChunkHeader& header = chunk.entry.header;
    found[header.lane].push_back(chunk.entry);
    if (header.sequence == 0 || header.base <= std::max(whole_since, starts_.first())) continue;
    if (const KeptChunk* previous =
            count < kMostKeptChunks ? update_previous(file, chunk) : nullptr) {
      frontier.push(previous);
    } else {
      whole_since = header.base;
    }
  }

  Excerpt excerpt{ProcessFile(path_, *header_), {}, std::max(whole_since, starts_.first())};
  for (auto& [number, entries] : found) {
    std::ranges::reverse(entries);
    auto& chunks = lanes_[number].chunks;
    chunks.erase(chunks.begin(), chunks.find(entries.front().header.sequence));
    excerpt.chunks.lanes.push_back(std::move(entries));
  }
  return excerpt;
}

void Tail::push(std::size_t steps, Parts parts, const ProfileSink& sink) {
  starts_.keep(std::max<std::size_t>(steps, 1));
  Profile profile{.is_extent_stated = true};
  LabelInterner labels(profile);
  const RecordingIndex index = index_excerpt(update(), labels, profile);
  if (!index.extent) return;
  profile.extent = *index.extent;
  profile.recoveries = index.file.recoveries();
  profile.origin = origin_of(index.file, index.file.rank().value_or(0), profile);
  const std::unique_ptr<EventSink> events = sink(profile);
  if (events == nullptr) return;
  Warnings unheard;
  read_annotations(index, labels, {.parts = parts}, *events, unheard);
  events->finish();
}

}  // namespace stepwatch::recording
