#include "import/recording/status_reader.h"

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "format/control.h"
#include "import/recording/chunk_decoder.h"
#include "import/recording/move_collector.h"
#include "import/recording/process_state.h"

namespace stepwatch::recording {
namespace {

/// The chunk before one that has little in it so far. Chunks are handed out in turn, so it is near.
std::optional<ChunkEntry> find_previous(const ProcessFile& file, const ChunkEntry& chunk) {
  constexpr std::uint32_t kFurthest = 16;
  const std::uint32_t count = file.progress().chunks;
  if (chunk.header.sequence == 0 || chunk.header.used > kChunkWords / 2) return std::nullopt;
  for (std::uint32_t back = 1; back <= kFurthest && back < count; ++back) {
    const std::optional<ChunkEntry> other = file.find_chunk((chunk.index + count - back) % count);
    if (other && other->header.lane == chunk.header.lane &&
        other->header.sequence + 1 == chunk.header.sequence)
      return other;
  }
  return std::nullopt;
}

/// Returns the time of the latest event.
Nanos decode_last_chunks(const ProcessFile& file, const Header& header, LabelInterner& labels,
                         MoveCollector& collector, bool& is_whole) {
  const auto buffer = std::make_unique<Chunk>();
  Nanos latest = 0;
  for (std::uint32_t lane = 0; lane < std::min<std::size_t>(header.progress.lanes, kMostLanes);
       ++lane) {
    if (header.lane_chunks[lane] == 0) continue;
    const std::optional<ChunkEntry> chunk = file.find_chunk(header.lane_chunks[lane] - 1);
    ChunkDecoder decoder(file, labels, collector);
    if (const auto previous = chunk ? find_previous(file, *chunk) : std::nullopt) {
      const std::size_t open = collector.open().size();
      // What is left open in a chunk that is being overwritten may have ended since.
      if (!decoder.decode(previous->header, file.read(*previous, *buffer))) {
        decoder.finish();
        collector.open().resize(open);
      }
    }
    is_whole &= chunk && chunk->header.lane == lane &&
                decoder.decode(chunk->header, file.read(*chunk, *buffer));
    decoder.finish();
    latest = std::max(latest, decoder.latest());
  }
  return latest;
}

/// Returns whether all that it needed was there.
bool try_status(const InputPath& path, ProcessStatus& result) {
  // In this order, a process that ends meanwhile is not taken to have died.
  const bool is_locked = OpenFile(path).is_locked();
  const auto header = read_header(path);
  const ProcessFile file(path, *header);
  Profile profile;
  LabelInterner labels(profile);
  const Progress& progress = file.progress();
  MoveCollector collector(
      profile, progress.step_thread != 0 ? progress.step_thread : file.identity().process);
  bool is_whole = true;
  const Nanos last_event = decode_last_chunks(file, *header, labels, collector, is_whole);

  const Clock& clock = file.clock();
  const Nanos last_sign = std::max({clock.lifetime().end, last_event, clock.at(progress.step_began),
                                    clock.at(header->pulse.seen_at)});
  const Nanos now = std::max(wall_time(), last_sign);
  result = {.source = to_valid_utf8(path.name.string()),
            .host = file.host(),
            .program = file.program(),
            .process = file.identity().process,
            .rank = file.rank(),
            .world_size = file.world_size(),
            .state = find_state(file, is_locked, now - last_sign),
            .code = progress.code,
            .started = clock.lifetime().start,
            .silent_for = now - last_sign};
  if (progress.level < control::kLevelNames.size())
    result.level = control::kLevelNames[progress.level];
  result.recoveries = file.recoveries();
  result.control_offset = progress.control_offset;
  result.is_remote = file.identity().is_mirror != 0;
  const Nanos as_of = is_locked ? now : last_sign;
  if (progress.step >= 0) {
    result.step = progress.step;
    if (progress.is_between_steps == 0) result.in_step_for = as_of - clock.at(progress.step_began);
  }
  result.step_thread =
      progress.step_thread != 0 ? std::optional(progress.step_thread) : std::nullopt;

  // Read after the chunks, the table knows of every range that they begin.
  OpenFile(path).read(offsetof(Header, open_ids), &header->open_ids, sizeof header->open_ids);
  std::erase_if(collector.open(), [&](const auto& open) {
    const BegunRange& range = open.first;
    return (range.way == BegunRange::Way::kStart && !is_open(*header, range.id)) ||
           (progress.paused_at != 0 && range.start < clock.at(progress.paused_at));
  });
  for (const auto& [range, index] : collector.open()) {
    const Thread& thread = profile.threads[index];
    result.open_ranges.push_back(
        {thread.id.value_or(0), std::string(thread.name ? profile.names[*thread.name] : ""),
         std::string(profile.names[range.decoded.domain]),
         std::string(profile.names[range.decoded.name]), as_of - range.start});
  }

  result.moves = collector.finish(progress, clock);
  result.moves.seen_at = as_of;
  if (const Ticks longest = header->pulse.longest_step; longest > 0) {
    const Ticks first = header->first_anchor.ticks;
    result.moves.longest_step = clock.at(first + longest) - clock.at(first);
  }
  return is_whole;
}

}  // namespace

StatusReading read_status(const InputPath& file) {
  // A busy process with a small file can overwrite a chunk while it is being read.
  StatusReading reading;
  for (int attempt = 0; attempt < 5 && !reading.is_whole; ++attempt)
    reading.is_whole = try_status(file, reading.status);
  return reading;
}

ProcessStatus read_principal(const Source& source) {
  std::vector<ProcessStatus> processes;
  for (const InputPath& file : source.all_files()) {
    // A helper's file can give way to another's.
    if (processes.empty() || !has_vanished(file)) processes.push_back(read_status(file).status);
  }
  return principal_of(processes);
}

}  // namespace stepwatch::recording
