#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "analysis/job/digest.h"
#include "analysis/memory/follow_memory.h"
#include "analysis/status/find_status.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wire.h"
#include "format/control.h"
#include "helpers/random.h"
#include "import/recording/clock.h"
#include "import/recording/importer.h"
#include "import/recording/tail.h"
#include "model/step_index.h"

namespace stepwatch {
namespace {

using recording::kBlockBytes;

/// A copy of the sample recording, to damage at will.
class Recording : public testing::Test {
 protected:
  struct Reading {
    std::int64_t events = 0;
    bool lost_input = false;
  };

  void TearDown() override { std::filesystem::remove(path); }

  void write(std::string_view bytes) const { std::ofstream(path, std::ios::binary) << bytes; }

  /// Does what `summary` does, and the other commands if asked. Empty after an Error, which is as
  /// good as a result.
  std::optional<Reading> read(bool with_other_commands) const {
    const Source source{.path = path};
    const Importer& importer = recording::importer();
    Warnings warnings;
    Reading reading;
    const auto count = [&](const Digest& digest) {
      for (const auto& [name, times] : digest.totals.ranges) reading.events += times.host.count();
      for (const auto& [name, marks] : digest.totals.marks)
        reading.events += name.name == "save_start" ? 0 : marks;
    };
    try {
      importer.read(
          source, {kDigestParts},
          [&](Profile& profile) { return make_digest(profile, {}, warnings, count); }, warnings);
      if (with_other_commands) {
        const auto follow = [](const Profile& profile) {
          return follow_memory(profile, [](const RankMemory&) {});
        };
        importer.read(source, {{Part::kMemory}}, follow, warnings);
        const auto locate = [](const Profile& profile) {
          find_status({gather_processes(profile.processes)}, {}, {});
          return nullptr;
        };
        importer.read(source, {{Part::kProcessStatus}}, locate, warnings);
        recording::Tail(path).push(2, kDigestParts, [&](Profile& profile) {
          return make_digest(profile, {}, warnings, [](const Digest&) {});
        });
      }
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
      return std::nullopt;
    }
    reading.lost_input = warnings.lost_input();
    return reading;
  }

  /// The offsets that hold anything but zeros and the long names, and a few of the others.
  std::vector<std::size_t> telling_offsets() const {
    std::vector<std::size_t> offsets;
    for (std::size_t at = 0; at < sample.size(); ++at) {
      const std::string_view near = std::string_view(sample).substr(at - at % 4, 4);
      const bool is_filler = near == std::string_view("\0\0\0\0", 4) ||
                             contains(std::string_view(sample).substr(at, 32), "....");
      if (!is_filler || at % 4099 == 0) offsets.push_back(at);
    }
    return offsets;
  }

  Path path = Path(testing::TempDir()) / ("sample-" + std::to_string(::getpid()) + ".stepwatch");
  std::string sample = read_start(Path(STEPWATCH_TEST_DATA "/format1.stepwatch"), 1 << 20);
};

TEST_F(Recording, CutAtAnyByteGivesAPartOrAnError) {
  write(sample);
  std::int64_t events = read(true).value_or(Reading{}).events;
  ASSERT_EQ(events, 87);
  std::vector<std::size_t> sizes = telling_offsets();
  std::ranges::reverse(sizes);
  for (const std::size_t size : sizes) {
    std::filesystem::resize_file(path, size);
    const std::optional<Reading> reading = read(size % 16 == 0);
    ASSERT_EQ(reading.has_value(), size >= kBlockBytes) << size;
    if (!reading) continue;
    ASSERT_TRUE(reading->lost_input) << size;
    ASSERT_LE(reading->events, std::exchange(events, reading->events)) << size;
  }
  EXPECT_EQ(events, 0);
}

TEST_F(Recording, DamageAnywhereGivesAResultOrAnError) {
  Random random(12);
  const std::vector<std::size_t> offsets = telling_offsets();
  int noticed = 0;
  for (int round = 0; round < 150; ++round) {
    std::string bytes = sample;
    for (int hit = 0; hit < 6; ++hit) {
      bytes[offsets[random.below(offsets.size())]] = static_cast<char>(random.below(256));
    }
    write(bytes);
    noticed += read(true).value_or(Reading{0, true}).lost_input ? 1 : 0;
  }
  EXPECT_GT(noticed, 30);
}

TEST_F(Recording, ItsTailHasTheSameFiguresAsTheWholeAtAnyLength) {
  write(read_start(Path(STEPWATCH_TEST_DATA "/format2.stepwatch"), 1 << 20));
  Warnings warnings;
  std::vector<StepFigures> steps;
  const auto digest = [&](Profile& profile) {
    return make_digest(profile, {}, warnings,
                       [&](const Digest& made) { steps = made.by_step.steps; });
  };
  recording::importer().read({.path = path}, {kDigestParts}, digest, warnings);
  const std::vector<StepFigures> all = steps;
  ASSERT_EQ(all.size(), 2);
  for (std::size_t count = 2; count <= all.size() + 2; ++count) {
    recording::Tail tail(path);
    for (int round = 0; round < 2; ++round) {
      steps.clear();
      tail.push(count, kDigestParts, digest);
      EXPECT_LE(steps.size(), count);
      ASSERT_GE(steps.size(), std::min(count - 1, all.size()));
      EXPECT_EQ(wire::encode(steps.back()), wire::encode(all.back()));
    }
  }
}

TEST(RecordingClock, FollowsItsAnchorsAndIgnoresASetWallClock) {
  const auto anchor = [](recording::Ticks ticks, Nanos monotonic, Nanos wall) {
    recording::Anchor made{ticks, monotonic, wall};
    made.check = made.checksum();
    return made;
  };
  const auto header = std::make_unique<recording::Header>();
  header->first_anchor = anchor(1000, 100, 77);
  header->recent_anchors[5] = anchor(3000, 1100, 6000);
  header->recent_anchors[6] = {4000, 1, 1, 1};
  header->sparse_anchors[0] = anchor(5000, 5100, 10'000);
  const recording::Clock clock(*header);
  EXPECT_EQ(clock.at(0), 5000);
  EXPECT_EQ(clock.at(2000), 5500);
  EXPECT_EQ(clock.at(4000), 8000);
  EXPECT_EQ(clock.at(9000), 15'000);
  EXPECT_EQ(clock.at(UINT64_MAX), kMaxTime);
}

TEST(DistributionBuilder, GivesWhatAddingOneByOneDoes) {
  Random random(13);
  for (int round = 0; round < 20; ++round) {
    Distribution expected;
    DistributionBuilder builder;
    for (int i = 0; i < 200 * round; ++i) {
      const Nanos duration =
          1000 + random.below(std::uint64_t{1} << (i / 100)) - random.below(1 + i / 4);
      expected.add(duration);
      builder.add(duration);
    }
    EXPECT_EQ(std::move(builder).finish(), expected);
  }
}

TEST(StepIndex, AStretchHasOneAnswer) {
  Random random(14);
  for (int round = 0; round < 200; ++round) {
    std::vector<Step> steps(random.below(6));
    for (Step& step : steps) step.host = random.interval();
    const StepIndex index(steps);
    const Nanos time = random.below(100);
    const Interval stretch = index.stretch_around(time);
    ASSERT_TRUE(stretch.contains(time));
    for (Nanos other = -1; other <= 101; ++other) {
      if (stretch.contains(other)) {
        ASSERT_EQ(index.containing(other), index.containing(time));
      }
    }
  }
}

TEST(ControlRequest, SurvivesItsLineAndUnknownKeys) {
  const control::Request request{control::Level::kL1, 5, {{0, 3}, {7, INT64_MAX}}};
  const std::string line = request.to_line();
  const auto read = control::Request::from_line("later=1 " + line.substr(0, line.size() - 1));
  EXPECT_EQ(read.value_or(control::Request{}).to_line(), line);
  EXPECT_TRUE(request.is_for(3) && request.is_for(100) && !request.is_for(4));
}

TEST(Sizes, AreReadAndWrittenAsPeopleDo) {
  EXPECT_EQ(parse_bytes("64M"), 64 << 20);
  EXPECT_EQ(parse_bytes("1.5 GiB"), 3U << 29);
  EXPECT_EQ(parse_bytes("2mb"), 2'000'000);
  EXPECT_EQ(parse_bytes("4096"), 4096);
  for (const char* text : {"", "M", "-1M", "1X", "1Mbit", "nan", "99999999T"}) {
    EXPECT_EQ(parse_bytes(text), std::nullopt) << text;
  }
  EXPECT_EQ(format_bytes(1000), "1000 B");
  EXPECT_EQ(format_bytes(-1536), "-1.50 KiB");
  EXPECT_EQ(format_age(96'000'000'000), "96 s");
  EXPECT_EQ(format_age(7'800'000'000'000), "2 h 10 min");
}

}  // namespace
}  // namespace stepwatch
