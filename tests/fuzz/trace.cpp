// Trace JSON in all dialects, damaged or not. The first byte says what is done with the rest.

#include <cstdint>
#include <string>
#include <tuple>

#include "base/error.h"
#include "commands.h"
#include "fuzz.h"
#include "import/stream/text_stream.h"
#include "import/trace_json/trace_stream.h"

namespace stepwatch {
namespace {

using namespace trace_json;

class Transcript final : public TraceVisitor {
 public:
  void on_event(const TraceEvent& event) override {
    for (const Scalar& field : {event.phase, event.name, event.start, event.args.correlation}) {
      text.append(field.text) += '\n';
    }
  }
  void on_metadata(std::string_view key, std::string_view json) override {
    text.append(key).append(json);
  }

  std::string text;
};

auto read_in_chunks(const Path& path, std::size_t chunk_bytes) {
  Transcript transcript;
  Warnings warnings;
  try {
    const StreamResult result = stream_trace(*open_text(path), chunk_bytes, transcript, warnings);
    return std::tuple(transcript.text, result.ending, warnings.lost_input());
  } catch (const Error& refusal) {
    return std::tuple(std::string(refusal.what()), StreamResult::Ending::kBroken, true);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const auto choice = static_cast<std::uint8_t>(input.front());
  const Path path = write_scratch("trace.json", input.substr(1));
  if ((choice & 7) < 6) return run_some_command(path, choice);
  require(read_in_chunks(path, 16 + choice) == read_in_chunks(path, 1 << 16));
}

}  // namespace stepwatch
