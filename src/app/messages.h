#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "app/job_loader.h"

/// What goes between the machines of one `summary`, as bytes. None of it is ever stored.
namespace stepwatch::app {

/// What one machine found under some of the paths.
struct Listing {
  std::vector<Source> sources;
  Warnings warnings;
};

std::string encode(const Listing& listing);
std::string encode(const Order& order);
std::string encode(const Share& share);

// These throw Error if the bytes are damaged, or of another version of stepwatch.
Listing decode_listing(std::string_view bytes);
Order decode_order(std::string_view bytes);
Share decode_share(std::string_view bytes);

}  // namespace stepwatch::app
