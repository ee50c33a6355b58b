#include "import/unread/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>

#include "base/text.h"

namespace stepwatch::unread {
namespace {

constexpr std::string_view kName = "unread";

/// What it means to pass over such a file in a folder.
enum class Loss : std::uint8_t { kRank, kNoRank, kMayBeAnything };

struct Format {
  std::string what;
  Loss loss = Loss::kRank;
};

Format not_read(std::string_view name, std::string_view advice = {}, Loss loss = Loss::kRank) {
  return {fmt::format("{}, which stepwatch does not read{}{}", name, advice.empty() ? "" : "; ",
                      advice),
          loss};
}

bool is_nsight_report(const Path& path) {
  return is_any_of(path.extension().native(), {".nsys-rep", ".qdrep"});
}

/// So that a shell takes it as one word, whatever is in it.
std::string shell_word(const Path& path) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("_-./", {&c, 1});
  };
  std::string text = (path.native().starts_with('-') ? "./" : "") + path.string();
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + '\'';
}

bool is_rocprof(const FileHead& head) {
  const std::string_view start = head.start();
  return head.has_table_like("rocpd_") || contains(start, R"("rocprofiler-sdk-tool")") ||
         starts_with_any(start, {"{ \"traceEvents\":[{}", R"("Index","KernelName")",
                                 "Index,KernelName", R"("Kind","Agent_Id")", R"("Guid","Kind")"});
}

std::optional<Format> recognise(const FileHead& head) {
  const std::string_view start = head.start();
  const Path name = ascii_lowercase(without_compression_suffix(head.path().filename().native()));
  const std::string extension = name.extension();
  // Both xplane and Perfetto begin with a message in field 1.
  const bool may_be_protobuf = start.starts_with('\n') && std::ranges::any_of(start, [](char c) {
                                 return static_cast<unsigned char>(c) < '\t';
                               });
  if (start.starts_with("NVIDIA Tegra Profiler Report") ||
      (is_nsight_report(name) && !head.is_database())) {
    return Format{
        fmt::format("a report of Nsight Systems, which must first be exported: "
                    "nsys export --type sqlite {}",
                    shell_word(head.path()))};
  }
  if (extension == ".qdstrm")
    return not_read("an unfinished capture of Nsight Systems",
                    "QdstrmImporter makes a report of it");
  if (extension == ".ncu-rep") return not_read("a report of Nsight Compute", "", Loss::kNoRank);
  if (name.native().ends_with("xplane.pb") ||
      (may_be_protobuf && contains_any(start, {"/host:", "/device:"})))
    return not_read("an xplane profile of JAX or TensorFlow");
  if (is_rocprof(head) || extension == ".rpd")
    return not_read("a profile of rocprof", "PyTorch's profiler works on ROCm");
  if (start.starts_with('\x80') &&
      (contains_any(start, {"segments", "device_traces"}) || contains(name.native(), "snapshot")))
    return not_read("a memory snapshot of PyTorch", "", Loss::kNoRank);
  if (is_any_of(extension, {".7z", ".rar"}))
    return not_read("a 7z or RAR archive", "zip and tar are read");
  constexpr std::string_view kPerfetto = "a trace in Perfetto's protobuf format";
  const bool is_named_perfetto =
      is_any_of(extension, {".pftrace", ".perfetto-trace", ".perfetto_trace", ".perfetto"});
  if (is_named_perfetto && !start.starts_with('{') && !start.starts_with('['))
    return not_read(kPerfetto);
  if (may_be_protobuf)
    return not_read(fmt::format("protobuf data, such as {}", kPerfetto), "", Loss::kMayBeAnything);
  return std::nullopt;
}

class UnreadImporter final : public Importer {
 public:
  UnreadImporter() : Importer({kName}) {}

  bool probe(const FileHead& head) const override { return recognise(head).has_value(); }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& /*sink*/,
            Warnings& /*warnings*/) const override {
    const auto [what, loss] = recognise(FileHead(source.file())).value_or(Format{"it has changed"});
    if (source.is_explicit || loss == Loss::kRank) throw Error(source.path, what);
    if (loss == Loss::kNoRank) request.on_bad_file(Problem::kSkippedFile, Error(source.path, what));
    throw NotAProfile(source.path, what);
  }

  /// A report is not missed beside its export.
  void choose(std::vector<Source>& sources, const RunChoice& /*choice*/,
              Warnings& /*warnings*/) const override {
    const auto stem_of = [](const Source& source) {
      return Path(without_compression_suffix(source.path.native())).replace_extension();
    };
    std::set<Path> exported;
    for (const Source& source : sources) {
      if (source.importer != kName) exported.insert(stem_of(source));
    }
    std::erase_if(sources, [&](const Source& source) {
      return source.importer == kName && is_nsight_report(source.path) &&
             exported.contains(stem_of(source));
    });
  }
};

}  // namespace

const Importer& importer() {
  static const UnreadImporter instance;
  return instance;
}

}  // namespace stepwatch::unread
