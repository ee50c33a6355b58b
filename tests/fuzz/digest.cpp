// What workers and their client send each other, and all that the client then makes of it. An input
// is the body of a message, so that those that are kept outlive a release.

#include <string>
#include <vector>

#include "commands/registry.h"
#include "engine/coordinator.h"
#include "engine/messages.h"
#include "engine/worker.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

using Messages = std::vector<std::string_view>;

engine::Request summary_request() {
  return {"summary", {{"path", {"job"}}}, /*keeps_result=*/true};
}

void summarise_partial_result(const std::string& message) {
  engine::Listing listing;
  for (const char* name : {"a", "b", "c", "d"}) listing.sources.push_back({name, "trace-json"});
  const std::string listed = engine::encode(listing);
  engine::PartialResult part = engine::decode_partial_result(message);
  part.request = summary_request();
  const std::string sent = engine::encode(part);

  engine::Coordinator coordinator(commands::find("summary"), summary_request());
  require(coordinator.next_input().has_value());
  coordinator.take_listings(Messages{listed});
  require(!coordinator.next_tasks(1).empty());
  coordinator.take(engine::merge_partial_results(Messages{sent}, commands::find));
  require(!coordinator.next_input());
  Warnings warnings;
  const auto result = coordinator.finish(warnings);
  for (const char* format : {"html", "json"}) {
    require(!result->to_string(engine::Presentation({"summary", {{"format", {format}}}})).empty());
  }
}

void plan_for_listing(const std::string& listing) {
  engine::Coordinator coordinator(commands::find("summary"), summary_request());
  require(coordinator.next_input().has_value());
  coordinator.take_listings(Messages{listing, listing});
  for (const auto& task : coordinator.next_tasks(3)) engine::decode_task(task.message);
  engine::decode_task(listing);
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto use : {summarise_partial_result, plan_for_listing}) {
    try {
      use(engine::seal(input));
    } catch (const Error& refusal) {
      require(*refusal.what() != '\0');
    }
  }
}

}  // namespace stepwatch
