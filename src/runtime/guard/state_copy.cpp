#include "runtime/guard/state_copy.h"

#include <algorithm>
#include <cassert>
#include <numeric>

namespace stepwatch::guard {

std::vector<DonorSlice> split_among_donors(std::span<const std::size_t> sizes, std::size_t donors) {
  assert(donors > 0);
  const std::size_t quota = (std::reduce(sizes.begin(), sizes.end()) + donors - 1) / donors;
  std::vector<DonorSlice> slices;
  std::size_t given = 0;
  for (std::size_t region = 0; region < sizes.size(); ++region) {
    for (std::size_t offset = 0; offset < sizes[region];) {
      const std::size_t size = std::min(sizes[region] - offset, quota - given % quota);
      slices.push_back({region, given / quota, offset, size});
      offset += size;
      given += size;
    }
  }
  return slices;
}

void copy_from_donors(transport::Worker& worker, std::span<const transport::Region* const> regions,
                      std::span<const Offer> offers, transport::Duration timeout) {
  using namespace transport;
  const auto is_whole = [&](const Offer& offer) { return offer.size() == regions.size(); };
  if (offers.empty() || !std::ranges::all_of(offers, is_whole)) {
    throw Error(Failure::kInvalid, "the donors do not offer the regions that are needed");
  }
  std::vector<std::size_t> sizes;
  for (const Region* region : regions) sizes.push_back(region->size());
  std::vector<Piece> pieces;
  for (const auto [region, donor, offset, size] : split_among_donors(sizes, offers.size())) {
    pieces.push_back({regions[region], offers[donor][region], offset, offset, size});
  }
  const Transfer transfer = worker.read(pieces, Verify::kYes);
  Worker::wait({&transfer, 1}, timeout);
}

}  // namespace stepwatch::guard
