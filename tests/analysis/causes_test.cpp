#include "analysis/findings/causes.h"

#include <gtest/gtest.h>

namespace stepwatch {
namespace {

bool is_excused(Nanos work, std::optional<Nanos> peers_run_queue) {
  return may_be_unlucky(
      {.time = work, .usual = 120, .vitals = {{}, {.run_queue = peers_run_queue}}});
}

TEST(Causes, ASmallDelayOnACrowdedHostMayBeTheSchedulers) {
  EXPECT_TRUE(is_excused(130, 11));
  EXPECT_FALSE(is_excused(130, 1));
  EXPECT_FALSE(is_excused(130, std::nullopt));
  EXPECT_FALSE(is_excused(230, 110));
}

}  // namespace
}  // namespace stepwatch
