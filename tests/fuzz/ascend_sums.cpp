// Ascend's side files. The first byte says what is done with them, and whether the rest makes a
// database or is the three texts, parted by zeros.

#include <cstdint>
#include <filesystem>
#include <vector>

#include "commands.h"
#include "databases.h"
#include "fuzz.h"

namespace stepwatch {

void fuzz(std::string_view input) {
  static const std::vector<TableLayout> layouts = {
      {"StepTraceTime",
       {"step", "computing", "communication_not_overlapped", "overlapped", "communication",
        "free"}},
      {"CommAnalyzerTime",
       {"hccl_op_name", "group_name", "step", "start_timestamp", "elapse_time", "transit_time"}},
      {"CommAnalyzerMatrix", {"group_name", "src_rank", "dst_rank"}},
      {"other", {"value"}},
  };
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input.front());
  input.remove_prefix(1);
  std::filesystem::remove_all(scratch("sums"));
  make_folder(scratch("sums"));
  if (choice >= 0x80) {
    write_database("sums/analysis.db", layouts, "CREATE TABLE other (value);", input);
  } else {
    for (const char* name : {"sums/step_trace_time.csv", "sums/communication.json",
                             "sums/communication_matrix.json"}) {
      const std::string_view text = input.substr(0, input.find('\0'));
      write_scratch(name, text);
      input.remove_prefix(std::min(text.size() + 1, input.size()));
    }
  }
  run_some_command(scratch("sums"), choice);
}

}  // namespace stepwatch
