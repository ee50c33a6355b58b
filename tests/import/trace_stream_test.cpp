#include "import/trace_json/trace_stream.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "helpers/random.h"

namespace stepwatch::trace_json {
namespace {

using Ending = StreamResult::Ending;
using Names = std::vector<std::string>;

struct Outcome {
  Names names;  // Of the events with a usable time.
  Names metadata;
  Names warnings;
  Ending ending = Ending::kComplete;
  friend bool operator==(const Outcome&, const Outcome&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
    return out << fmt::format("{} {} {} ending {}", outcome.names, outcome.metadata,
                              outcome.warnings, static_cast<int>(outcome.ending));
  }
};

class Recorder final : public TraceVisitor {
 public:
  void on_event(const TraceEvent& event) override {
    if (event.interval()) outcome.names.emplace_back(event.name.text);
  }
  void on_metadata(std::string_view key, std::string_view /*json*/) override {
    outcome.metadata.emplace_back(key);
  }
  Outcome outcome;
};

Outcome read_with(std::string_view text, std::size_t chunk_bytes, bool has_spare_thread) {
  StringStream stream{std::string(text)};
  Recorder recorder;
  Warnings warnings;
  recorder.outcome.ending =
      stream_trace(stream, chunk_bytes, recorder, warnings, has_spare_thread).ending;
  for (const Warning& warning : warnings.list()) {
    recorder.outcome.warnings.push_back(fmt::format("{} x{}", warning.code, warning.count));
  }
  return recorder.outcome;
}

Outcome read(std::string_view text, std::size_t chunk_bytes = 4096) {
  Outcome outcome = read_with(text, chunk_bytes, false);
  EXPECT_EQ(read_with(text, chunk_bytes, true), outcome);
  return outcome;
}

/// `name` goes in as it is, without escaping.
std::string event(std::string_view name, std::string_view args = "{}") {
  return fmt::format(R"({{"ph": "X", "name": "{}", "ts": 1, "dur": 2, "args": {}}})", name, args);
}

std::string trace(const std::vector<std::string>& events) {
  return fmt::format(
      R"({{"schemaVersion": 1, "traceEvents": [{}], "deviceProperties": [{{"id": 0}}, {{"id": 1}}],)"
      R"( "distributedInfo": {{"rank": 1}}}})",
      fmt::join(events, ","));
}

constexpr std::string_view kNested = R"({"list": [{"name": "x"}, {"name": "y"}], "text": "},{"})";

TEST(TraceStream, ReadsEventsAndLateMetadata) {
  const Outcome outcome = read(trace({event("a", kNested), event(R"(\"b\u524d)"), event("c")}));
  EXPECT_EQ(outcome, (Outcome{{"a", "\"b前", "c"}, {"distributedInfo"}}));
}

TEST(TraceStream, WhatTheVisitorThrowsOnTheSpareThreadEndsTheReading) {
  struct Refuser final : TraceVisitor {
    void on_event(const TraceEvent& /*event*/) override {
      if (++events == 500) throw std::range_error("enough");
    }
    void on_metadata(std::string_view /*key*/, std::string_view /*json*/) override {
      ADD_FAILURE();
    }
    int events = 0;
  };
  Refuser visitor;
  StringStream stream(trace(std::vector(1000, event("a"))));
  Warnings warnings;
  EXPECT_THROW(stream_trace(stream, 256, visitor, warnings, true), std::range_error);
  EXPECT_EQ(visitor.events, 500);
}

TEST(TraceStream, ABareListNeedNotBeClosed) {
  for (const char* end : {"]", "", ",", ",\n", ",]"}) {
    EXPECT_EQ(read("[" + event("a") + "," + event("b") + end), (Outcome{{"a", "b"}})) << end;
  }
}

TEST(TraceStream, BareWordsCostNothing) {
  EXPECT_EQ(read("[" + event("a", R"({"bw": N/A, "x": [NaN]})") + "]"), (Outcome{{"a"}}));
}

TEST(TraceStream, UnescapedNamesAreMendedAnywhere) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"(say "hi" now)", R"(say "hi" now)"},
      {R"(one " quote)", R"(one " quote)"},
      {R"(d["a"], e["b"])", R"(d["a"], e["b"])"},
      {R"({"a": [{"b": "c"}]} x)", R"({"a": [{"b": "c"}]} x)"},
      {R"(C:\Users\x.py)", R"(C:\Users\x.py)"},
      {R"(ends in \)", R"(ends in \)"},
      {R"(\ud800 alone)", R"(\ud800 alone)"},
      {"two\nlines\x01", "two\nlines\x01"},
      {"caf\xe9", "caf\uFFFD"}};
  for (const auto& [written, meant] : cases) {
    for (std::size_t place = 0; place < 3; ++place) {
      std::vector events = {event("ok"), event("ok"), event("ok")};
      Names names(3, "ok");
      events[place] = event(written, R"({"list": [{"name": "x"}, {"name": "y"}], "k": "v"})");
      names[place] = meant;
      EXPECT_EQ(read(trace(events)), (Outcome{names, {"distributedInfo"}, {"repaired_event x1"}}))
          << written << " at " << place;
    }
  }
}

TEST(TraceStream, AKeyMayLackItsOpeningQuote) {
  const Outcome outcome =
      read(R"([{"ph": "X", "name": "a", ts": 1, "dur": 2},)" + event("b") + "]");
  EXPECT_EQ(outcome, (Outcome{{"a", "b"}, {}, {"repaired_event x1"}}));
}

TEST(TraceStream, StrayQuotesInArgumentsSwallowNoNeighbours) {
  const std::string bad = event("bad", R"({"stack": "x"y"})");
  EXPECT_EQ(read(trace({bad, event("a"), bad, event("b")})).names, (Names{"bad", "a", "bad", "b"}));
}

TEST(TraceStream, DamagedMetadataLosesNoEvents) {
  for (const char* header : {R"("a": "x"y")", R"("a": "C:\")", "// note\n\"a\": 1"}) {
    const Outcome outcome = read(fmt::format(R"({{{}, "traceEvents": [{}]}})", header, event("a")));
    EXPECT_EQ(outcome, (Outcome{{"a"}, {}, {"damaged_metadata x1"}})) << header;
  }
}

TEST(TraceStream, ACutAtAnyByteYieldsTheEventsBeforeIt) {
  const std::vector events = {event("a"), event("b", kNested), event("c")};
  const std::string text = trace(events);
  for (std::size_t length = 0; length < text.size(); ++length) {
    Names before;
    for (std::size_t i = 0; i < events.size(); ++i) {
      if (text.find(events[i]) + events[i].size() <= length) before.emplace_back(1, 'a' + i);
    }
    const Outcome outcome = read(text.substr(0, length));
    ASSERT_EQ(outcome.names, before) << length;
    ASSERT_EQ(outcome.ending, Ending::kBroken) << length;
  }
}

TEST(TraceStream, NestingHasALimit) {
  const auto nested = [](std::size_t depth) {
    return trace(
        {event("a"), event("b", std::string(depth, '[') + std::string(depth, ']')), event("c")});
  };
  EXPECT_EQ(read(nested(511)).names, (Names{"a", "b", "c"}));
  EXPECT_EQ(read(nested(512)), (Outcome{.names = {"a"}, .ending = Ending::kMalformed}));
}

TEST(TraceStream, AnyNameCostsItsOwnEventAtMost) {
  const std::vector<std::string> pieces = {"\"", "\\", "}", "{",  "]", "[",
                                           ",",  ":",  " ", "\n", "x", "\xff"};
  Random random(8);
  for (int round = 0; round < 3000; ++round) {
    std::string name = "bad";
    for (auto n = 1 + random.below(6); n > 0; --n) name += pieces[random.below(pieces.size())];
    std::vector events = {event("a"), event("b")};
    events.insert(events.begin() + random.below(3), event(name));
    Outcome outcome = read(trace(events));
    std::erase_if(outcome.names, [](const std::string& n) { return n != "a" && n != "b"; });
    ASSERT_EQ(outcome.names, (Names{"a", "b"})) << trace(events);
    ASSERT_EQ(outcome.metadata, Names{"distributedInfo"}) << trace(events);
    ASSERT_EQ(outcome.ending, Ending::kComplete) << trace(events);
  }
}

TEST(TraceStream, DamageInALongRunIsMetAlikeOnTwoThreads) {
  Random random(10);
  for (int round = 0; round < 60; ++round) {
    std::vector<std::string> events;
    for (int n = 0; n < 150; ++n)
      events.push_back(event(std::to_string(n), random.below(20) == 0 ? kNested : "{}"));
    std::string text = trace(events);
    for (auto n = random.below(6); n > 0; --n) text[random.below(text.size())] = '"';
    text.resize(text.size() - (round % 3 == 0 ? random.below(2000) : 0));
    ASSERT_EQ(read(text, 200 + random.below(400)), read(text, 1 << 16)) << text;
  }
}

TEST(TraceStream, TheChunkSizeNeverChangesTheResult) {
  Random random(9);
  for (int round = 0; round < 400; ++round) {
    std::vector<std::string> events;
    for (auto n = random.below(12); n > 0; --n) {
      events.push_back(event(fmt::format("前{}", n), random.below(2) == 0 ? kNested : "{}"));
    }
    std::string text = trace(events);
    constexpr std::string_view kDamage = "\"\\{}[],: x\n\xff";
    for (auto n = random.below(4); n > 0; --n) {
      text[random.below(text.size())] = kDamage[random.below(kDamage.size())];
    }
    const Outcome whole = read(text, 1 << 16);
    for (const std::size_t chunk_bytes : {1, 7, 100, 333}) {
      ASSERT_EQ(read(text, chunk_bytes), whole) << chunk_bytes << ": " << text;
    }
  }
}

}  // namespace
}  // namespace stepwatch::trace_json
