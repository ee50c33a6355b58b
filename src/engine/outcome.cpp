#include "engine/outcome.h"

#include <new>

#include "base/error.h"
#include "base/interruption.h"
#include "output/console.h"

namespace stepwatch::engine {
namespace {

constexpr const char* kOutOfMemory =
    "out of memory. Ask for fewer steps with --last or --steps, for fewer ranks with --ranks, or "
    "read one file at a time with --jobs 1";

}  // namespace

Outcome run_command(const std::function<void(Warnings&)>& command) {
  Warnings warnings;
  Outcome outcome;
  try {
    command(warnings);
    if (warnings.lost_input()) outcome.status = ExitStatus::kInputLost;
  } catch (const UsageError& error) {
    outcome = {.status = ExitStatus::kWrongUsage, .error = error.what()};
  } catch (const Interrupted&) {
    return {.status = ExitStatus::kNothingUsable};
  } catch (const std::bad_alloc&) {
    outcome = {.status = ExitStatus::kNothingUsable, .error = kOutOfMemory};
  } catch (const std::exception& error) {
    outcome = {.status = ExitStatus::kNothingUsable, .error = error.what()};
  }
  outcome.warnings = warnings.list();
  print_warnings(outcome.warnings);
  if (!outcome.error.empty()) print_error(outcome.error);
  return outcome;
}

}  // namespace stepwatch::engine
