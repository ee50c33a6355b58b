#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "base/wire.h"
#include "output/csv.h"
#include "output/json.h"
#include "table/make_table.h"
#include "table/merge.h"

namespace stepwatch {
namespace {

struct Traffic {
  Nanos time = 0;
  std::optional<std::int64_t> bytes;
  std::optional<Nanos> wait;

  static constexpr auto columns() {
    return std::tuple(
        column("time_ns", &Traffic::time, Unit::kDuration, merge::Max(), "The longest."),
        column("bytes", &Traffic::bytes, Unit::kBytes, merge::Sum(), "What is known."),
        column("wait_ns", &Traffic::wait, Unit::kDuration, merge::StrictSum(), "All or nothing."));
  }
  friend bool operator==(const Traffic&, const Traffic&) = default;
};

struct Route {
  std::string name;
  std::vector<Rank> ranks;
  std::optional<Traffic> sent;
};

Table routes_table(const std::vector<Route>& routes) {
  return make_table(
      "routes", "A route.", routes, column("name", unless_empty(&Route::name), "Its name."),
      column("ranks", &Route::ranks, "Its members."), column("sent", &Route::sent, "Its traffic."));
}

TEST(Columns, MergeEachByItsRule) {
  Traffic total{5, std::nullopt, 1};
  merge_row(total, {3, 7, 2});
  EXPECT_EQ(total, (Traffic{5, 7, 3}));
  merge_row(total, {9, std::nullopt, std::nullopt});
  EXPECT_EQ(total, (Traffic{9, 7, std::nullopt}));
}

TEST(Columns, AreCheckedByTheirUnits) {
  EXPECT_TRUE(has_sound_columns(Traffic{0, -1, std::nullopt}));
  EXPECT_FALSE(has_sound_columns(Traffic{0, 1, -1}));
}

TEST(Columns, ReachEveryWriterWithTheirGroupsAndNulls) {
  const std::vector<Route> routes = {{"ring", {0, 1, 2, 7}, Traffic{5, std::nullopt, 1}}, {}};
  const std::vector<Table> tables = {routes_table(routes)};
  EXPECT_EQ(collect_text([&](TextSink& sink) { write_csv(tables.front(), sink); }),
            "name,ranks,sent_time_ns,sent_bytes,sent_wait_ns\n"
            "ring,\"0-2,7\",5,,1\n"
            ",,,,\n");
  EXPECT_EQ(collect_text([&](TextSink& sink) { write_json(tables, sink); }), R"({"schema": 1,
 "routes": [
  {"name":"ring","ranks":[0,1,2,7],"sent":{"time_ns":5,"bytes":null,"wait_ns":1}},
  {"name":null,"ranks":[],"sent":null}]}
)");
}

TEST(Columns, NeedNoListOfMembersToBeEncoded) {
  const Route route{"ring", {3, 1}, Traffic{5, std::nullopt, 1}};
  const Route read = wire::decode<Route>(wire::encode(route)).value_or(Route());
  EXPECT_EQ(std::tie(read.name, read.ranks, read.sent),
            std::tie(route.name, route.ranks, route.sent));
}

}  // namespace
}  // namespace stepwatch
