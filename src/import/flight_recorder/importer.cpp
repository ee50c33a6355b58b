#include "import/flight_recorder/importer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"
#include "import/flight_recorder/dump.h"
#include "import/flight_recorder/pickle.h"

namespace stepwatch::flight_recorder {
namespace {

constexpr std::size_t kLargestDump = std::size_t{128} << 20;
/// The stack of each call is most of a dump, and says nothing of a rank that is in none.
constexpr std::string_view kLeftOut = "frames";

std::string read_dump_bytes(const Source& source, const ReadRequest& request) {
  constexpr std::size_t kPiece = std::size_t{64} << 10;
  const auto stream = decompress(open_bytes(source.file(), request.on_progress), source.path);
  std::string bytes;
  for (std::size_t length = kPiece; length == kPiece;) {
    if (source.size > kLargestDump || bytes.size() > kLargestDump)
      throw Error(source.path, "a dump may have at most 128 MiB");
    bytes.resize(bytes.size() + kPiece);
    length = stream->read(std::span(bytes).last(kPiece));
    bytes.resize(bytes.size() - kPiece + length);
  }
  return bytes;
}

nlohmann::json parse_dump(const std::string& bytes, const Path& name) {
  if (bytes.starts_with('\x80')) return read_pickle(bytes, kLeftOut, name);
  const auto begins_value = [](char c) { return c == '[' || c == '{' || c == ':' || c == ','; };
  if (std::cmp_greater(std::ranges::count_if(bytes, begins_value), kMostDumpValues))
    throw Error(name, "it has too many values");
  nlohmann::json dump = nlohmann::json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (dump.is_discarded()) throw Error(name, "the JSON is damaged or cut short");
  return dump;
}

/// PyTorch puts the rank at the end of a prefix of the user's.
std::optional<Rank> rank_at_end(const Path& path) {
  Path name = without_compression_suffix(path.filename().native());
  if (is_any_of(ascii_lowercase(name.extension().native()), {".json", ".pkl", ".pickle"}))
    name = name.stem();
  const std::string_view text = name.native();
  const auto rank = parse_digits(text.substr(text.find_last_not_of("0123456789") + 1));
  return rank < 1 << 20 ? rank : std::nullopt;
}

class DumpImporter final : public Importer {
 public:
  DumpImporter() : Importer({"flight-recorder"}) {}

  /// A Kineto trace has a `pg_config` too, further in.
  bool probe(const FileHead& head) const override {
    const std::string_view start = head.start();
    const std::string_view first_key = start.substr(0, start.find(':'));
    const bool is_json =
        start.starts_with('{') &&
        contains_any(first_key, {"version\"", "\"entries\"", "\"pg_", "\"nccl_comm_state\""});
    return (is_json || start.starts_with('\x80')) &&
           (contains_any(start, {"pg_config", "pg_status", "nccl_comm_state", "seq_id"}) ||
            (contains(start, "entries") && contains_any(start, {"record_id", kLeftOut})));
  }

  void describe(Source& source) const override {
    if (is_dump(source))
      source.stated_rank = source.surroundings.named_rank = rank_at_end(source.path);
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& /*warnings*/) const override {
    if (!request.parts.has(Part::kProcessStatus) || request.parts.has(Part::kAnnotations)) {
      const Error note(source.path,
                       "a dump of the Flight Recorder, which `stepwatch status` reads");
      request.on_bad_file(Problem::kSkippedFile, note);
      return;
    }
    if (!source.stated_rank)
      throw Error(source.path, "a dump's name must end in its rank, which nothing in it gives");
    Profile profile{.origin = {.format = "flight-recorder", .rank = source.stated_rank}};
    ProcessStatus& process = profile.processes.emplace_back(ProcessStatus{
        .source = to_valid_utf8(source.path.string()),
        .rank = source.stated_rank,
        .state = ProcessState::kDumped,
        .moves = read_moves(parse_dump(read_dump_bytes(source, request), source.path))});
    for (const CallGroup& group : process.moves.groups) {
      if (!group.members.empty())
        process.world_size = std::max<std::int64_t>(
            process.world_size.value_or(0), saturating_add(std::ranges::max(group.members), 1));
    }
    if (const auto events = sink(profile)) {
      Batch none;
      events->add(none);
      events->finish();
    }
  }
};

}  // namespace

const Importer& importer() {
  static const DumpImporter instance;
  return instance;
}

}  // namespace stepwatch::flight_recorder
