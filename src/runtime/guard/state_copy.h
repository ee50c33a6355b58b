#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "stepwatch/transport.hpp"

namespace stepwatch::guard {

/// The part of a region that one donor gives.
struct DonorSlice {
  std::size_t region = 0;
  std::size_t donor = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
};

/// Gives each donor the same number of bytes, however unequal the regions are.
std::vector<DonorSlice> split_among_donors(std::span<const std::size_t> sizes, std::size_t donors);

/// A donor's descriptor for each of the victim's regions.
using Offer = std::vector<std::string>;

/// Overwrites the regions from all donors at once, with checksums. Throws transport::Error.
void copy_from_donors(transport::Worker& worker, std::span<const transport::Region* const> regions,
                      std::span<const Offer> offers, transport::Duration timeout);

}  // namespace stepwatch::guard
