#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <vector>

#include "runtime/guard/mirror_slot.h"
#include "runtime/guard/scans.h"

namespace stepwatch::guard {
namespace {

class Slot : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  /// Leaves a version of `size` sevens, as a process that ends afterwards would.
  void write(std::size_t size, bool commits) const {
    MirrorSlot slot(path_);
    const std::vector sevens(size, std::byte{7});
    slot.clear(size);
    slot.fill({{{sevens, 0}}});
    if (!commits) return;
    slot.commit({20, 1});
    slot.seal();
  }

  std::string path_ = testing::TempDir() + "stepwatch-slot-" + std::to_string(getpid());
};

TEST_F(Slot, OutlastsItsWriter) {
  write(1'000'003, true);
  const MirrorSlot slot(path_);
  EXPECT_EQ(slot.stamp(), MirrorSlot::Stamp(20, 1));
  EXPECT_TRUE(slot.is_intact());
  EXPECT_EQ(std::ranges::count(slot.bytes(), std::byte{7}), 1'000'003);
}

TEST_F(Slot, HasNoVersionIfItsWriterEndedBeforeTheCommit) {
  write(100, true);
  write(100, false);
  EXPECT_EQ(MirrorSlot(path_).stamp(), std::nullopt);
}

TEST_F(Slot, IsNotIntactOnceChangedOrCutShort) {
  write(1'000'000, true);
  MirrorSlot(path_).bytes().back() = std::byte{6};
  EXPECT_FALSE(MirrorSlot(path_).is_intact());
  write(1'000'000, true);
  std::filesystem::resize_file(path_, 500'000);
  EXPECT_FALSE(MirrorSlot(path_).is_intact());
}

TEST_F(Slot, RefusesAPartThatDoesNotFit) {
  MirrorSlot slot(path_);
  slot.clear(10);
  const std::vector<std::byte> part(8);
  EXPECT_THROW(slot.fill({{{part, 3}}}), std::out_of_range);
}

TEST(Scans, CopyEveryLengthToEveryAlignment) {
  std::vector<std::byte> from(70'000);
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(1 + i % 251);
  for (const std::size_t size : {0, 1, 63, 64, 65, 4097, 69'999}) {
    for (const std::size_t offset : {0, 1, 16, 63}) {
      std::vector<std::byte> expected(offset + size + 64);
      std::vector<std::byte> to = expected;
      std::copy_n(from.data() + 1, size, expected.data() + offset);
      stream_copy({from.data() + 1, size}, to.data() + offset);
      finish_streaming();
      ASSERT_EQ(to, expected) << size << " bytes at " << offset;
    }
  }
}

TEST(Scans, FindANonFiniteValueInAnyPlace) {
  using Limits = std::numeric_limits<float>;
  std::vector values(131, -Limits::max());
  EXPECT_TRUE(are_finite(values));
  for (float& value : values) {
    for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      value = bad;
      ASSERT_FALSE(are_finite(values));
    }
    value = Limits::denorm_min();
  }
}

}  // namespace
}  // namespace stepwatch::guard
