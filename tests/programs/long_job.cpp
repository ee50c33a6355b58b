// Writes the recordings of a data-parallel job that would take days to run. A step has 30 ranges of
// a millisecond, with 1% of noise, and then an all-reduce.
//
// usage: long_job FOLDER RANKS STEPS [RANK:LAYER:MICROSECONDS:FIRST:LAST:EVERY]...
// Each further argument delays a layer in some steps. Rank -1 means all.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "format/recording.h"

namespace {

using namespace stepwatch::recording;

constexpr std::uint32_t kLayers = 30;
constexpr Ticks kMillisecond = 1'000'000;
constexpr std::int64_t kWallTime = 1'800'000'000'000'000'000;
enum Slot : std::uint8_t { kWait = kLayers, kAllReduce, kGroup };  // NOLINT(*-use-enum-class)

struct Delay {
  std::int64_t rank = 0;
  std::int64_t layer = 0;
  std::int64_t microseconds = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t every = 1;
};

struct Job {
  std::int32_t ranks = 0;
  std::int64_t steps = 0;
  std::vector<Delay> delays;

  Ticks length_of(std::int64_t rank, std::int64_t step, std::uint32_t layer) const {
    auto noise = static_cast<std::uint64_t>((step * ranks + rank) * kLayers + layer);
    for (int round = 0; round < 2; ++round) noise = (noise ^ noise >> 31) * 0x9E3779B97F4A7C15;
    Ticks length = kMillisecond + (noise >> 32) % (kMillisecond / 100);
    for (const Delay& one : delays) {
      if ((one.rank < 0 || one.rank == rank) && one.layer == layer && one.first <= step &&
          step <= one.last && (step - one.first) % one.every == 0)
        length += one.microseconds * 1000;
    }
    return length;
  }
};

Anchor anchor_at(Ticks ticks) {
  Anchor anchor{ticks, static_cast<std::int64_t>(ticks),
                kWallTime + static_cast<std::int64_t>(ticks)};
  anchor.check = anchor.checksum();
  return anchor;
}

class RankWriter {
 public:
  RankWriter(const std::filesystem::path& folder, std::int32_t rank, std::int32_t ranks)
      : file_(folder / ("long.rank" + std::to_string(rank) + ".stepwatch"), std::ios::binary),
        rank_(rank),
        ranks_(ranks) {
    file_.exceptions(std::ios::failbit | std::ios::badbit);
    file_.seekp(kBlockBytes);
  }

  /// Returns when the rank reaches the all-reduce.
  Ticks compute(const Job& job, std::int64_t step, Ticks start) {
    constexpr std::size_t kMostWordsOfStep = 256;
    if (chunks_ == 0 || chunk_->header.used + kMostWordsOfStep > kChunkWords) begin_chunk(start);
    put(StepRecord{start, step, StepEnd::kFinished});
    for (std::uint32_t layer = 0; layer < kLayers; ++layer) {
      put(Kind::kPush, layer, start);
      put(Kind::kPop, 0, start += job.length_of(rank_, step, layer));
    }
    const auto operation = static_cast<OperationId>(step + 1);
    put(IssueRecord{start, operation, 0, step, 64 << 20, -1, kAllReduce, kGroup, 0});
    put(Kind::kStart, kWait, start);
    put(AwaitRecord{next_id_++, operation, 0});
    return start;
  }

  void end_all_reduce(Ticks time) { put(Kind::kEnd, 1, time); }

  void finish(std::int64_t steps, Ticks time) {
    put(StepRecord{time, kNone, StepEnd::kFinished});
    write(*chunk_);
    const auto header = std::make_unique<Header>();
    kMagic.copy(header->identity.magic.data(), kMagic.size());
    header->identity.version = kVersion;
    header->identity.process = 100 + rank_;
    std::string_view("long").copy(header->identity.run.data(), 4);
    ("node" + std::to_string(rank_ / 8)).copy(header->identity.host.data(), 16);
    header->progress = {.rank = rank_,
                        .world_size = ranks_,
                        .state = State::kExited,
                        .ended_at = time,
                        .chunks = chunks_,
                        .lanes = 1,
                        .step = steps - 1,
                        .step_began = time};
    header->first_anchor = anchor_at(1);
    header->recent_anchors.front() = anchor_at(time);
    header->lane_chunks.front() = chunks_;
    file_.seekp(0);
    write(*header);
  }

 private:
  void write(const auto& block) {
    file_.write(reinterpret_cast<const char*>(&block), sizeof block);
  }
  void put_word(Word word) { chunk_->words.at(chunk_->header.used++) = word; }

  void put(Kind kind, std::uint32_t operand, Ticks time) {
    const Ticks delta = time - now_;
    if (delta >= kDeltas) put_word(make_gap(static_cast<std::uint32_t>(delta / kDeltas)));
    put_word(make_word(kind, operand, delta % kDeltas));
    now_ = time;
  }

  template <class Record>
  void put(const Record& record, std::string_view text = {}) {
    std::string body(reinterpret_cast<const char*>(&record), sizeof record);
    body += text;
    const auto words = static_cast<std::uint32_t>((body.size() + sizeof(Word) - 1) / sizeof(Word));
    put_word(make_word(Kind::kLong, static_cast<std::uint32_t>(Record::kType), words));
    std::memcpy(&chunk_->words.at(chunk_->header.used), body.data(), body.size());
    chunk_->header.used += words;
  }

  void put_label(std::uint32_t slot, std::uint16_t domain, std::string_view name) {
    put(LabelRecord{static_cast<std::uint16_t>(slot), domain, 0,
                    static_cast<std::uint16_t>(name.size())},
        name);
  }

  void begin_chunk(Ticks time) {
    if (chunks_ > 0) write(*chunk_);
    chunk_->header = {kChunkMagic, 0, 0, chunks_++, now_ = time};
    chunk_->words = {};
    put(ThreadRecord{100 + rank_, 1, {}});
    put(NextIdRecord{next_id_});
    for (std::uint32_t layer = 0; layer < kLayers; ++layer)
      put_label(layer, 0, "layer" + std::to_string(layer));
    put_label(kWait, kCollectiveDomain, kWaitLabel);
    put_label(kAllReduce, kCollectiveDomain, "all_reduce");
    const auto bytes_of = [](const auto& value) {
      return std::string(reinterpret_cast<const char*>(&value), sizeof value);
    };
    put_label(kGroup, kGroupDomain,
              bytes_of(ranks_) + std::string("world\0\0", 7) + bytes_of(RankRun{0, ranks_, 1}));
  }

  std::ofstream file_;
  std::int32_t rank_;
  std::int32_t ranks_;
  std::unique_ptr<Chunk> chunk_ = std::make_unique<Chunk>();
  std::uint32_t chunks_ = 0;
  Ticks now_ = 0;
  RangeId next_id_ = 1;
};

Delay parse_delay(std::string text) {
  std::ranges::replace(text, ':', ' ');
  std::istringstream numbers(text);
  numbers.exceptions(std::ios::failbit);
  Delay delay;
  numbers >> delay.rank >> delay.layer >> delay.microseconds >> delay.first >> delay.last >>
      delay.every;
  return delay;
}

void write_job(const std::filesystem::path& folder, const Job& job) {
  std::filesystem::create_directories(folder);
  std::vector<RankWriter> ranks;
  for (std::int32_t rank = 0; rank < job.ranks; ++rank) ranks.emplace_back(folder, rank, job.ranks);
  Ticks now = kMillisecond;
  for (std::int64_t step = 0; step < job.steps; ++step) {
    Ticks last = 0;
    for (RankWriter& rank : ranks) last = std::max(last, rank.compute(job, step, now));
    now = last + kMillisecond;
    for (RankWriter& rank : ranks) rank.end_all_reduce(now);
    now += 1000;
  }
  for (RankWriter& rank : ranks) rank.finish(job.steps, now);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  Job job{std::stoi(arguments.at(1)), std::stoll(arguments.at(2)), {}};
  for (std::size_t i = 3; i < arguments.size(); ++i)
    job.delays.push_back(parse_delay(arguments[i]));
  write_job(arguments.front(), job);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "long_job: %s\n", error.what()));
  return 1;
}
