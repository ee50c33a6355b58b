// What workers and their client send each other, and all that the client then makes of it.

#include <string>
#include <vector>

#include "app/messages.h"
#include "app/summary.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

/// So that the inputs that are kept outlive a release, they lack the version that a message begins
/// with.
std::string with_version(std::string_view body) {
  const std::string empty = app::encode(app::Listing());
  return empty.substr(0, empty.size() - 2).append(body);
}

void summarise_share(const std::string& share) {
  const std::string listing =
      app::encode(app::Listing{{{.path = "a"}, {.path = "b"}, {.path = "c"}, {.path = "d"}}});
  const std::vector<std::string_view> listings = {listing};
  app::Gathering gathering({"job"}, {}, /*with_memory=*/true, listings);
  require(!gathering.next_errands(1).empty());
  gathering.take(app::merge_shares(std::vector<std::string_view>{share}));
  Warnings warnings;
  const auto result = app::make_summary({.paths = {"job"}, .gathering = &gathering}, warnings);
  for (const char* format : {"html", "json"})
    require(!result->to_string({.format = format}).empty());
}

void plan_for_listing(const std::string& listing) {
  app::Gathering gathering({"job"}, {}, /*with_memory=*/false,
                           std::vector<std::string_view>{listing, listing});
  for (const auto& errand : gathering.next_errands(3)) app::decode_order(errand.order);
  app::decode_order(listing);
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto use : {summarise_share, plan_for_listing}) {
    try {
      use(with_version(input));
    } catch (const Error& refusal) {
      require(*refusal.what() != '\0');
    }
  }
}

}  // namespace stepwatch
