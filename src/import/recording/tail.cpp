#include "import/recording/tail.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "format/control.h"
#include "import/recording/life.h"
#include "import/recording/replay.h"

namespace stepwatch::recording {
namespace {

struct OpenCollector final : Listener {
  void on_left_open(const Begun& range, ThreadIndex thread, bool has_thread_ended) override {
    // A start/end range can outlive its thread; a push cannot.
    if (range.way == Begun::Way::kStart || (range.way == Begun::Way::kPush && !has_thread_ended)) {
      open.emplace_back(range, thread);
    }
  }

  std::vector<std::pair<Begun, ThreadIndex>> open;
};

/// Returns the time of the latest event.
Nanos play_last_chunks(const ProcessFile& file, const Header& header, Vocabulary& vocabulary,
                       OpenCollector& collector, bool& is_whole) {
  const auto buffer = std::make_unique<Chunk>();
  Nanos latest = 0;
  for (std::uint32_t lane = 0; lane < std::min<std::size_t>(header.progress.lanes, kMostLanes);
       ++lane) {
    if (header.lane_chunks[lane] == 0) continue;
    const std::optional<ChunkEntry> chunk = file.find_chunk(header.lane_chunks[lane] - 1);
    Replay replay(file, vocabulary, collector);
    is_whole &= chunk && chunk->header.lane == lane &&
                replay.play(chunk->header, file.read(*chunk, *buffer));
    replay.finish();
    latest = std::max(latest, replay.latest());
  }
  return latest;
}

/// Returns whether all that it needed was there.
bool try_tail(const Path& path, Whereabouts& result) {
  // In this order, a process that ends meanwhile is not taken to have died.
  const bool is_locked = ProcessFile(path).is_locked();
  const auto header = read_header(path);
  const ProcessFile file(path, *header);
  Profile profile;
  Vocabulary vocabulary;
  vocabulary.write_to(profile);
  OpenCollector collector;
  bool is_whole = true;
  const Nanos last_event = play_last_chunks(file, *header, vocabulary, collector, is_whole);

  const Clock& clock = file.clock();
  const Progress& progress = file.progress();
  const Nanos last_sign =
      std::max({clock.lifetime().end, last_event, clock.at(progress.step_began)});
  const Nanos now = std::max(wall_time(), last_sign);
  result = {.source = to_valid_utf8(path.string()),
            .host = file.host(),
            .program = file.program(),
            .process = file.identity().process,
            .rank = file.rank(),
            .world_size = file.world_size(),
            .life = find_life(file, is_locked, now - last_sign),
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
    if (range.way == Begun::Way::kStart && !is_open(*later, range.id)) continue;
    if (progress.paused_at != 0 && range.start < clock.at(progress.paused_at)) continue;
    const Thread& thread = profile.threads[index];
    result.open_ranges.push_back(
        {thread.id.value_or(0), std::string(thread.name ? profile.names[*thread.name] : ""),
         std::string(profile.names[range.meaning.domain]),
         std::string(profile.names[range.meaning.name]), as_of - range.start});
  }
  return is_whole;
}

}  // namespace

Whereabouts read_tail(const Path& path, Warnings& warnings) {
  // A busy process with a small file can overwrite a chunk while it is being read.
  Whereabouts result;
  for (int attempt = 0; attempt < 5; ++attempt) {
    if (try_tail(path, result)) return result;
  }
  warnings.add(Problem::kCutShort, Error(path, "its latest events are missing or damaged").what());
  return result;
}

}  // namespace stepwatch::recording
