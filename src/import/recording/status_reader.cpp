#include "import/recording/status_reader.h"

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "format/control.h"
#include "import/recording/chunk_decoder.h"
#include "import/recording/process_state.h"

namespace stepwatch::recording {
namespace {

struct OpenCollector final : Listener {
  void on_left_open(const BegunRange& range, ThreadIndex thread, bool has_thread_ended) override {
    // A start/end range can outlive its thread; a push cannot.
    if (range.way == BegunRange::Way::kStart ||
        (range.way == BegunRange::Way::kPush && !has_thread_ended)) {
      open.emplace_back(range, thread);
    }
  }

  std::vector<std::pair<BegunRange, ThreadIndex>> open;
};

/// Returns the time of the latest event.
Nanos decode_last_chunks(const ProcessFile& file, const Header& header, LabelInterner& labels,
                         OpenCollector& collector, bool& is_whole) {
  const auto buffer = std::make_unique<Chunk>();
  Nanos latest = 0;
  for (std::uint32_t lane = 0; lane < std::min<std::size_t>(header.progress.lanes, kMostLanes);
       ++lane) {
    if (header.lane_chunks[lane] == 0) continue;
    const std::optional<ChunkEntry> chunk = file.find_chunk(header.lane_chunks[lane] - 1);
    ChunkDecoder decoder(file, labels, collector);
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
  const bool is_locked = ProcessFile(path).is_locked();
  const auto header = read_header(path);
  const ProcessFile file(path, *header);
  Profile profile;
  LabelInterner labels(profile);
  OpenCollector collector;
  bool is_whole = true;
  const Nanos last_event = decode_last_chunks(file, *header, labels, collector, is_whole);

  const Clock& clock = file.clock();
  const Progress& progress = file.progress();
  const Nanos last_sign =
      std::max({clock.lifetime().end, last_event, clock.at(progress.step_began)});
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
  const auto later = read_header(path);
  for (const auto& [range, index] : collector.open) {
    if (range.way == BegunRange::Way::kStart && !is_open(*later, range.id)) continue;
    if (progress.paused_at != 0 && range.start < clock.at(progress.paused_at)) continue;
    const Thread& thread = profile.threads[index];
    result.open_ranges.push_back(
        {thread.id.value_or(0), std::string(thread.name ? profile.names[*thread.name] : ""),
         std::string(profile.names[range.decoded.domain]),
         std::string(profile.names[range.decoded.name]), as_of - range.start});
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

}  // namespace stepwatch::recording
