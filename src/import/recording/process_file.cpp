#include "import/recording/process_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"

namespace stepwatch::recording {
namespace {

/// A lane loses only chunks that began before `dropped_until`. A mirror may keep some of those.
bool lacks_chunks(std::span<const ChunkEntry> lane, Ticks dropped_until) {
  const auto is_gap = [&](const ChunkEntry& one, const ChunkEntry& next) {
    return one.header.base > dropped_until && next.header.sequence != one.header.sequence + 1;
  };
  return (dropped_until == 0 && lane.front().header.sequence != 0) ||
         std::ranges::adjacent_find(lane, is_gap) != lane.end();
}

std::optional<std::int64_t> if_known(std::int64_t value) {
  return value >= 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::unique_ptr<Header> read_header(const InputPath& path) {
  auto header = std::make_unique<Header>();
  const std::size_t length = OpenFile(path).read(0, header.get(), sizeof(Header));
  const std::string_view magic(header->identity.magic.data(), std::min(length, kMagic.size()));
  if (!kMagic.starts_with(magic))
    throw Error(path.name, "not a recording, or its start is damaged");
  if (const std::uint32_t version = header->identity.version; version > kVersion) {
    throw Error(path.name,
                fmt::format("a recording of format {}, and this stepwatch reads up to {}; "
                            "install a newer one",
                            version, kVersion));
  }
  if (length < sizeof(Header)) {
    throw Error(path.name, fmt::format("a recording that is cut off within its header, after {}",
                                       counted(length, "byte")));
  }
  return header;
}

std::string text_of(std::span<const char> field) {
  return to_valid_utf8({field.data(), ::strnlen(field.data(), field.size())});
}

ProcessFile::ProcessFile(InputPath path, const Header& header)
    : path_(std::move(path)),
      identity_(header.identity),
      progress_(header.progress),
      lineage_(header.lineage),
      clock_(header) {
  if (!clock_.is_set())
    throw Error(path_.name, "the recording's header is damaged: it has no clock");
  for (const RecoveryEntry& entry : header.recoveries) {
    if (entry.serial == 0) continue;
    recoveries_.push_back({entry.number, entry.step,
                           entry.rank >= 0 ? std::optional(entry.rank) : std::nullopt,
                           text_of(entry.cause), text_of(entry.outcome), text_of(entry.reason),
                           entry.cost, entry.bytes});
  }
}

std::string ProcessFile::run() const { return text_of(identity_.run); }
std::string ProcessFile::host() const { return text_of(identity_.host); }
std::string ProcessFile::program() const { return text_of(identity_.program); }
std::optional<Rank> ProcessFile::rank() const { return if_known(progress_.rank); }
std::optional<std::int64_t> ProcessFile::world_size() const {
  return if_known(progress_.world_size);
}

bool ProcessFile::is_locked() const { return OpenFile(path_).is_locked(); }

ChunkIndex ProcessFile::index_chunks() const {
  const OpenFile file(path_);
  const std::uint64_t size = file.size();
  ChunkIndex index;
  std::map<std::uint32_t, std::vector<ChunkEntry>> lanes;
  // Chunks that came after the header was read are left out, as their anchors and steps are.
  for (std::uint32_t i = 0; i < progress_.chunks && offset_of_chunk(i) < size; ++i) {
    const ChunkHeader header = file.read_chunk_header(i);
    if (is_sound(header)) {
      lanes[header.lane].push_back({i, header});
    } else if (header.magic != 0) {
      index.loss = fmt::format("damaged at byte {}", offset_of_chunk(i));
    }
  }
  const bool has_dropped = progress_.dropped_until != 0;
  // A process that overwrites its chunks can do so behind and ahead of this reader.
  const bool may_change = has_dropped && (progress_.state == State::kRecording || file.is_locked());
  for (auto& [number, lane] : lanes) {
    std::ranges::stable_sort(lane, {}, [](const ChunkEntry& one) { return one.header.sequence; });
    if (!may_change && index.loss.empty() && lacks_chunks(lane, progress_.dropped_until)) {
      index.loss = "parts of it are blank";
    }
    index.lanes.push_back(std::move(lane));
  }
  if (!has_dropped && index.loss.empty() && lanes.empty() && progress_.chunks > 0) {
    index.loss = "all but its header is blank";
  }
  if (const std::uint64_t whole = offset_of_chunk(progress_.chunks); size < whole) {
    index.loss = fmt::format("it ends after {} of {} bytes", size, whole);
  }
  return index;
}

std::optional<ChunkEntry> ProcessFile::find_chunk(std::uint32_t index) const {
  return OpenFile(path_).find_chunk(index);
}

std::span<const Word> ProcessFile::read(const ChunkEntry& entry, Chunk& buffer) const {
  check_interruption();
  if (entry.copy != nullptr) return {entry.copy, entry.header.used};
  std::optional<OpenFile> opened;
  try {
    opened.emplace(path_);
  } catch (const Error&) {
    if (has_vanished(path_)) return {};
    throw;
  }
  const std::span words = std::span(buffer.words).first(entry.header.used);
  return words.first(opened->read_words(entry, 0, words));
}

}  // namespace stepwatch::recording
