#include "engine/command.h"

#include "output/console.h"

namespace stepwatch::engine {

ExitStatus present(const Command& command, const Request& request,
                   const std::function<std::unique_ptr<Result>(Warnings&)>& get_result) {
  std::unique_ptr<Result> delivered;
  const Outcome outcome = run_command([&](Warnings& warnings) {
    std::unique_ptr<Result> result = get_result(warnings);
    result->deliver(request, warnings);
    for (const std::string& note : result->notes()) print_note(note);
    delivered = std::move(result);
  });
  if (command.conclude != nullptr) command.conclude(request, outcome, delivered.get());
  return delivered != nullptr ? delivered->failed_check().value_or(outcome.status) : outcome.status;
}

}  // namespace stepwatch::engine
