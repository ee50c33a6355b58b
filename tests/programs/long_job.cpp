// Writes the recordings of a job that would take days, or a large cluster, to run. A step has 30
// layers of a millisecond, with 1% of noise, and then an all-reduce among the replicas.
//
// usage: long_job FOLDER RANKS STEPS [tensor=LAYERS] [RANK:LAYER:MICROSECONDS:FIRST:LAST:EVERY]...
// With `tensor`, a replica is a host of eight ranks, which have an all-reduce after each layer.
// Each further argument delays a layer in some steps. Rank -1 means all.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "format/recording.h"

namespace {

using namespace stepwatch::recording;

constexpr std::uint32_t kNames = 30;
constexpr std::int32_t kRanksPerHost = 8;
constexpr Ticks kMillisecond = 1'000'000;
constexpr std::int64_t kWallTime = 1'800'000'000'000'000'000;
enum Slot : std::uint8_t {
  kWait = kNames,
  kAllReduce,
  kReplicas,
  kHost
};  // NOLINT(*-use-enum-class)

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
  std::uint32_t layers = kNames;
  /// The ranks of a replica.
  std::int32_t tensor = 1;
  std::vector<Delay> delays;

  std::uint32_t names() const { return tensor > 1 ? 4 : kNames; }

  /// With the all-reduce after it, if there is one.
  Ticks length_on_replica(std::int32_t first, std::int64_t step, std::uint32_t layer) const {
    Ticks longest = 0;
    for (std::int32_t rank = first; rank < first + tensor; ++rank)
      longest = std::max(longest, length_of(rank, step, layer));
    return longest + (tensor > 1 ? kMillisecond / 10 : 0);
  }

  Ticks length_of(std::int64_t rank, std::int64_t step, std::uint32_t layer) const {
    auto noise = static_cast<std::uint64_t>((step * ranks + rank) * layers + layer);
    for (int round = 0; round < 2; ++round) noise = (noise ^ noise >> 31) * 0x9E3779B97F4A7C15;
    Ticks length = kMillisecond + (noise >> 32) % (kMillisecond / 100);
    for (const Delay& one : delays) {
      if ((one.rank < 0 || one.rank == rank) && std::cmp_equal(one.layer, layer) &&
          one.first <= step && step <= one.last && (step - one.first) % one.every == 0)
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
  RankWriter(const std::filesystem::path& folder, const Job& job, std::int32_t rank)
      : path_(folder / ("long.rank" + std::to_string(rank) + ".stepwatch")),
        file_(path_, std::ios::binary),
        job_(&job),
        rank_(rank) {
    file_.exceptions(std::ios::failbit | std::ios::badbit);
  }

  void begin_step(std::int64_t step, Ticks time) {
    make_room(time);
    put(StepRecord{time, step, StepEnd::kFinished});
  }

  /// Returns when it ends.
  Ticks run_layer(std::int64_t step, std::uint32_t layer, Ticks start) {
    make_room(start);
    put(Kind::kPush, layer % job_->names(), start);
    put(Kind::kPop, 0, start + job_->length_of(rank_, step, layer));
    return now_;
  }

  void all_reduce(Slot group, std::int64_t sequence, Ticks start, Ticks end) {
    put(IssueRecord{start, next_id_, 0, sequence, 64 << 20, -1, kAllReduce, group, 0});
    put(Kind::kStart, kWait, start);
    put(AwaitRecord{next_id_, next_id_, 0});
    ++next_id_;
    put(Kind::kEnd, 1, end);
  }

  void finish(std::int64_t steps, Ticks time) {
    put(StepRecord{time, kNone, StepEnd::kFinished});
    write(*chunk_, offset_of_chunk(chunks_ - 1));
    const auto header = std::make_unique<Header>();
    kMagic.copy(header->identity.magic.data(), kMagic.size());
    header->identity.version = kVersion;
    header->identity.process = 100 + rank_;
    std::string_view("long").copy(header->identity.run.data(), 4);
    ("node" + std::to_string(rank_ / kRanksPerHost)).copy(header->identity.host.data(), 16);
    header->progress = {.rank = rank_,
                        .world_size = job_->ranks,
                        .state = State::kExited,
                        .ended_at = time,
                        .chunks = chunks_,
                        .lanes = 1,
                        .step = steps - 1,
                        .step_began = time};
    header->first_anchor = anchor_at(1);
    header->recent_anchors.front() = anchor_at(time);
    header->lane_chunks.front() = chunks_;
    write(*header, 0);
    file_.close();
    std::filesystem::resize_file(path_, offset_of_chunk(chunks_));
  }

 private:
  /// Leaves holes for the pages that are empty, as the recorder does.
  void write(const auto& block, std::uint64_t offset) {
    constexpr std::size_t kPage = 4096;
    const std::string_view bytes(reinterpret_cast<const char*>(&block), sizeof block);
    for (std::size_t at = 0; at < bytes.size(); at += kPage) {
      const std::string_view page = bytes.substr(at, kPage);
      if (page.find_first_not_of('\0') != std::string_view::npos)
        file_.seekp(static_cast<std::streamoff>(offset + at)) << page;
    }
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

  void put_group(Slot slot, const std::string& name, RankRun members) {
    const auto bytes_of = [](const auto& value) {
      return std::string(reinterpret_cast<const char*>(&value), sizeof value);
    };
    put_label(slot, kGroupDomain, bytes_of(members.count) + name + '\0' + '\0' + bytes_of(members));
  }

  void make_room(Ticks time) {
    constexpr std::size_t kMostWordsOfLayer = 128;
    if (chunks_ > 0 && chunk_->header.used + kMostWordsOfLayer < kChunkWords) return;
    if (chunks_ > 0) write(*chunk_, offset_of_chunk(chunks_ - 1));
    chunk_->header = {kChunkMagic, 0, 0, chunks_++, now_ = time};
    chunk_->words = {};
    put(ThreadRecord{100 + rank_, 1, {}});
    put(NextIdRecord{next_id_});
    for (std::uint32_t name = 0; name < job_->names(); ++name)
      put_label(name, 0, "layer" + std::to_string(name));
    put_label(kWait, kCollectiveDomain, kWaitLabel);
    put_label(kAllReduce, kCollectiveDomain, "all_reduce");
    const std::int32_t tensor = job_->tensor;
    put_group(kReplicas, "data" + std::to_string(rank_ % tensor),
              {rank_ % tensor, job_->ranks / tensor, tensor});
    if (tensor > 1)
      put_group(kHost, "tensor" + std::to_string(rank_ / tensor),
                {rank_ - rank_ % tensor, tensor, 1});
  }

  std::filesystem::path path_;
  std::ofstream file_;
  const Job* job_;
  std::int32_t rank_;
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

/// When each step begins, and the last ends.
std::vector<Ticks> time_steps(const Job& job) {
  std::vector<Ticks> starts = {kMillisecond};
  for (std::int64_t step = 0; step < job.steps; ++step) {
    Ticks longest = 0;
    for (std::int32_t first = 0; first < job.ranks; first += job.tensor) {
      Ticks length = 0;
      for (std::uint32_t layer = 0; layer < job.layers; ++layer)
        length += job.length_on_replica(first, step, layer);
      longest = std::max(longest, length);
    }
    starts.push_back(starts.back() + longest + kMillisecond);
  }
  return starts;
}

void write_rank(RankWriter writer, const Job& job, std::int32_t rank,
                const std::vector<Ticks>& starts) {
  for (std::int64_t step = 0; step < job.steps; ++step) {
    Ticks now = starts[step];
    writer.begin_step(step, now);
    for (std::uint32_t layer = 0; layer < job.layers; ++layer) {
      const Ticks computed = writer.run_layer(step, layer, now);
      now += job.length_on_replica(rank - rank % job.tensor, step, layer);
      if (job.tensor > 1) writer.all_reduce(kHost, step * job.layers + layer, computed, now);
    }
    writer.all_reduce(kReplicas, step, now, starts[step + 1] - 1000);
  }
  writer.finish(job.steps, starts.back());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  Job job{.ranks = std::stoi(arguments.at(1)), .steps = std::stoll(arguments.at(2))};
  for (const std::string& argument : std::span(arguments).subspan(3)) {
    if (argument.starts_with("tensor=")) {
      job.tensor = kRanksPerHost;
      job.layers = std::stoi(argument.substr(argument.find('=') + 1));
    } else {
      job.delays.push_back(parse_delay(argument));
    }
  }
  std::filesystem::create_directories(arguments.front());
  const std::vector<Ticks> starts = time_steps(job);
  for (std::int32_t rank = 0; rank < job.ranks; ++rank)
    write_rank({arguments.front(), job, rank}, job, rank, starts);
  return 0;
} catch (const std::exception& error) {
  static_cast<void>(std::fprintf(stderr, "long_job: %s\n", error.what()));
  return 1;
}
