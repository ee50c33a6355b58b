#include "engine/request.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "engine/messages.h"

namespace stepwatch::engine {
namespace {

constexpr Option kCount{.flags = "-n,--row-count",
                        .kind = Option::Kind::kInteger,
                        .help = "Rows",
                        .fallback = "10",
                        .least = 1,
                        .most = 99};
constexpr Option kColour{.flags = "--colour", .choices = "red|green"};

TEST(Option, GivesItsNameAndItsHelp) {
  EXPECT_EQ(kCount.name(), "row_count");
  EXPECT_EQ(Option{.flags = "BASE"}.name(), "base");
  EXPECT_EQ(kCount.description(), "Rows [default: 10]");
}

TEST(Request, GivesTheLastValueOrElseTheFallback) {
  Request request;
  EXPECT_EQ(request.integer(kCount), 10);
  request.set(kCount, {});
  EXPECT_FALSE(request.has(kCount));
  request.set(kCount, {"1", "99"});
  EXPECT_EQ(request.integer(kCount), 99);
}

TEST(Request, RefusesWhatAnOptionDoesNotTake) {
  Request request;
  for (const char* value : {"0", "100", "", "1.5", "ten"}) {
    EXPECT_THROW(request.set(kCount, {value}), UsageError) << value;
  }
  for (const char* value : {"", "re", "red|green"}) {
    EXPECT_THROW(request.set(kColour, {value}), UsageError) << value;
  }
  EXPECT_TRUE(request.values.empty());
}

TEST(Request, ReachesAnotherProcessWholeOrNotAtAll) {
  const Request request{"summary", {{"path", {"a b", std::string("\xff\0", 2)}}}, true};
  const std::string message = encode(request);
  EXPECT_EQ(decode_request(message).values, request.values);
  for (std::size_t at = 0; at < message.size(); ++at) {
    std::string damaged = message;
    damaged[at] ^= 4;
    EXPECT_THROW(decode_request(damaged), Error) << at;
    EXPECT_THROW(decode_request(message.substr(0, at)), Error) << at;
  }
}

}  // namespace
}  // namespace stepwatch::engine
