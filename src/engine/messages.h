#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/runner.h"

/// What goes between the processes of one command, as bytes. None of it is ever stored.
namespace stepwatch::engine {

/// What one machine found under some of the paths.
struct Listing {
  std::vector<Source> sources;
  Warnings warnings;
};

/// Files for a worker to map.
struct Task {
  Request request;
  Wave wave;
};

/// What came of some tasks. These merge to the same result in any order and grouping.
struct PartialResult {
  Request request;
  std::vector<FileReport> files;
  /// From Analysis::encode.
  std::string digests;
  /// By their numbers.
  std::map<std::uint64_t, ReducedStretch> stretches;
};

std::string encode(const Request& request);
std::string encode(const Listing& listing);
std::string encode(const Task& task);
std::string encode(const PartialResult& result);

// These throw Error if the bytes are damaged, or of another version of stepwatch.
Request decode_request(std::string_view bytes);
Listing decode_listing(std::string_view bytes);
Task decode_task(std::string_view bytes);
PartialResult decode_partial_result(std::string_view bytes);

/// Puts the version and a checksum before the body of a message.
std::string seal(std::string_view body);

}  // namespace stepwatch::engine
