#include "stepwatch/transport.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>

#include "base/wire.h"
#include "helpers/random.h"
#include "runtime/transport/fabric/device_selection.h"
#include "runtime/transport/memory/heap.h"
#include "runtime/transport/protocol/protocol.h"

namespace stepwatch::transport {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

/// Of a host with two Ethernet cards, an RDMA card and a plug-in's fabric.
Names chosen(const std::string& transport, const Names& interfaces = {},
             std::map<std::string, std::string> variables = {}) {
  const std::vector<Device> found = {
      {"self", "memory"}, {"sysv", "memory"}, {"cma", "memory"},        {"tcp", "lo"},
      {"tcp", "eth0"},    {"tcp", "eth10"},   {"rc_verbs", "mlx5_0:1"}, {"urma", "udma0"}};
  const DeviceSelection selection(found, interfaces,
                                  [&](const char* name) { return variables[name]; });
  return full_names(selection.choose(transport));
}

TEST(DeviceSelection, OpensOnlyThisHostUnlessAnInterfaceIsNamed) {
  EXPECT_EQ(chosen("auto"), Names{"sysv/memory"});
  EXPECT_EQ(chosen("tcp"), Names{"tcp/lo"});
  EXPECT_EQ(chosen("auto", {"eth0"}), (Names{"sysv/memory", "tcp/eth0"}));
  EXPECT_EQ(chosen("rdma", {"mlx5_0"}), Names{"rc_verbs/mlx5_0:1"});
  EXPECT_THROW(chosen("rdma"), Error);
  EXPECT_THROW(chosen("tcp", {"eth1"}), Error);
}

TEST(DeviceSelection, OpensNothingMoreForTheVariablesOfOtherLibraries) {
  for (const auto& [name, value] : {std::pair{"NCCL_SOCKET_IFNAME", "eth0"},
                                    {"GLOO_SOCKET_IFNAME", "eth0"},
                                    {"HCCL_SOCKET_IFNAME", "^lo"},
                                    {"UCX_NET_DEVICES", "all"},
                                    {"UCX_TLS", "all"}}) {
    EXPECT_EQ(chosen("auto", {}, {{name, value}}), Names{"sysv/memory"}) << name;
    EXPECT_EQ(chosen("auto", {"lo"}, {{name, value}}), (Names{"sysv/memory", "tcp/lo"})) << name;
  }
}

TEST(DeviceSelection, TakesAPlugInsFabricByName) {
  EXPECT_EQ(chosen("urma", {"udma0"}), Names{"urma/udma0"});
}

TEST(DeviceSelection, ReadsTheJobsInterfacesAsItsLibrariesDo) {
  const auto sockets = [](const char* name, const char* list) {
    return chosen("tcp", {}, {{name, list}});
  };
  EXPECT_EQ(sockets("GLOO_SOCKET_IFNAME", "eth1"), Names{"tcp/lo"});
  EXPECT_EQ(sockets("NCCL_SOCKET_IFNAME", "eth1"), Names{"tcp/eth10"});
  EXPECT_EQ(sockets("NCCL_SOCKET_IFNAME", "=eth0,eth1"), Names{"tcp/eth0"});
  EXPECT_EQ(sockets("HCCL_SOCKET_IFNAME", "^lo,docker"), (Names{"tcp/eth0", "tcp/eth10"}));
  EXPECT_EQ(chosen("rdma", {}, {{"NCCL_SOCKET_IFNAME", "eth0"}}), Names{"rc_verbs/mlx5_0:1"});
}

TEST(Heap, HandsOutAlignedBlocksThatNeverOverlapAndJoinsThemAgain) {
  constexpr std::size_t kSize = 1 << 16;
  const auto heap = std::make_shared<Heap>(map_pages(kSize), kSize);
  Random random(1);
  std::map<std::shared_ptr<std::byte>, std::size_t> blocks;
  for (int round = 0; round < 3000; ++round) {
    const auto size = static_cast<std::size_t>(1 + random.below(4000));
    const std::size_t alignment = std::size_t{1} << random.below(10);
    if (const auto block = heap->allocate(size, alignment)) {
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(block.get()) % alignment, 0U);
      ASSERT_TRUE(blocks.emplace(block, size).second);
    } else {
      blocks.erase(std::next(blocks.begin(), random.below(blocks.size())));
    }
    const std::byte* end = heap->bytes().data();
    for (const auto& [block, length] : blocks) {
      ASSERT_GE(block.get(), end);
      end = block.get() + length;
    }
    ASSERT_LE(end, heap->bytes().data() + kSize);
  }
  blocks.clear();
  EXPECT_NE(heap->allocate(kSize, 1), nullptr);
}

TEST(Heap, FindsTheNodeOfTheCardThatCarriesTheData) {
  const std::filesystem::path sysfs = testing::TempDir() + "sysfs" + std::to_string(getpid());
  for (const auto& [card, node] :
       {std::pair{"net/eth0", 0}, {"net/eth1", -1}, {"infiniband/mlx5_0", 1}}) {
    std::filesystem::create_directories(sysfs / "class" / card / "device");
    std::ofstream(sysfs / "class" / card / "device/numa_node") << node << '\n';
  }
  EXPECT_EQ(numa_node_of({{"tcp", "eth0"}, {"rc_verbs", "mlx5_0:1"}}, sysfs), 1);
  EXPECT_EQ(numa_node_of({{"tcp", "lo"}, {"tcp", "eth0"}}, sysfs), 0);
  EXPECT_EQ(numa_node_of({{"tcp", "eth1"}}, sysfs), std::nullopt);
  std::filesystem::remove_all(sysfs);
}

TEST(Wire, TakesAWholeMessageAndNothingShorterOrLonger) {
  const std::string bytes =
      wire::encode(Message{7, 8, Claim{.is_write = true, .extents = {{1, 2, 3}}}});
  const auto claim = std::get<Claim>(wire::decode<Message>(bytes).value_or(Message{}).body);
  EXPECT_TRUE(claim.is_write);
  EXPECT_EQ(claim.extents.at(0).size, 3U);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(wire::decode<Message>(bytes.substr(0, size)));
  }
  EXPECT_FALSE(wire::decode<Message>(bytes + "x"));
}

TEST(Worker, CancelsTheTransfersOfARegionThatIsDestroyed) {
  const std::vector<std::byte> source(9 << 20, std::byte{7});
  Worker owner;
  Worker reader;
  const Region offered = owner.register_memory(std::span(source));
  const std::string descriptor = offered.descriptor();
  std::vector<std::byte> copy(source.size());

  const Transfer endless = [&] {
    std::vector<std::byte> doomed(source.size());
    const Region region = reader.register_memory(std::span(doomed));
    return reader.read(std::vector<Piece>(10'000, {&region, descriptor}));
  }();
  const Region region = reader.register_memory(std::span(copy));
  const Transfer next = reader.read(descriptor, region, Verify::kYes);
  Worker::wait({&next, 1}, 30s);

  EXPECT_EQ(endless.error().value_or(Error(Failure::kInvalid, "")).failure(), Failure::kCancelled);
  EXPECT_TRUE(copy == source);
}

/// How a transfer ends. Empty if it succeeds.
std::optional<Failure> failure_of(const Transfer& transfer) {
  std::optional<Failure> failure;
  Worker::wait({&transfer, 1}, 30s, [&](std::size_t, const Error& error) {
    failure = error.failure();
    return true;
  });
  return failure;
}

class WrongSecret : public testing::TestWithParam<const char*> {
 protected:
  using Bytes = std::vector<std::byte>;

  std::string offer_with(const Secret& secret) const {
    Descriptor descriptor = Descriptor::decode(offered.descriptor());
    descriptor.secret = secret;
    return descriptor.encode();
  }

  Bytes theirs = Bytes(100, std::byte{7});
  Bytes ours = Bytes(100, std::byte{1});
  Worker owner{{.transport = GetParam()}};
  Worker client{{.transport = GetParam()}};
  Region offered = owner.register_memory(std::span(theirs));
  Region local = client.register_memory(std::span(ours));
  Secret right = Descriptor::decode(offered.descriptor()).secret;
};

TEST_P(WrongSecret, NeitherReadsNorWrites) {
  const Secret of_another_worker = Descriptor::decode(local.descriptor()).secret;
  for (const Secret& wrong : {Secret{}, of_another_worker, Secret{right.high ^ 1, right.low},
                              Secret{right.high, right.low ^ 1}}) {
    EXPECT_EQ(failure_of(client.read(offer_with(wrong), local)), Failure::kBadDescriptor);
    EXPECT_EQ(failure_of(client.write(local, offer_with(wrong))), Failure::kBadDescriptor);
  }
  EXPECT_EQ(theirs, Bytes(100, std::byte{7}));
  EXPECT_EQ(ours, Bytes(100, std::byte{1}));
}

TEST_P(WrongSecret, NeitherUsesNorBreaksAConnectionThatStands) {
  EXPECT_EQ(failure_of(client.read(offer_with(right), local)), std::nullopt);
  EXPECT_EQ(failure_of(client.read(offer_with({}), local)), Failure::kBadDescriptor);
  EXPECT_EQ(failure_of(client.read(offer_with(right), local)), std::nullopt);
  EXPECT_EQ(ours, theirs);
}

INSTANTIATE_TEST_SUITE_P(Worker, WrongSecret, testing::Values("auto", "tcp"));

}  // namespace
}  // namespace stepwatch::transport
