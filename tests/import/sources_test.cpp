// Importers of made-up formats, through the search and the reading that all formats share.

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "base/parallel.h"
#include "import/discover.h"
#include "import/source_set.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

/// Its files are its name and then a digit for each rank that they hold.
class FakeImporter final : public Importer {
 public:
  using Importer::Importer;

  bool probe(const FileHead& head) const override {
    return head.start().starts_with(traits().name) || head.has_table(traits().name);
  }

  void read(const Source& source, const ReadRequest& /*request*/, const ProfileSink& sink,
            Warnings& /*warnings*/) const override {
    for (const char digit : read_start(source.file(), 100).substr(traits().name.size())) {
      Profile profile{
          .origin = {.rank = digit != '?' ? std::optional<Rank>(digit - '0') : std::nullopt},
          .steps = {{}}};
      sink(profile);
    }
  }
};

class Sources : public testing::Test {
 protected:
  using Names = std::vector<std::string>;

  void SetUp() override { make_folder(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  void write(const char* name, std::string_view content) const {
    std::ofstream(folder / name) << content;
  }

  std::vector<Source> find() {
    return discover(std::vector<Path>{"."}, warnings, folder, importers);
  }

  Inventory read(const ReadOptions& options = {}) {
    SourceSet sources(find(), "here", options, importers);
    const auto ignore = [](Profile&, const Capture&, Warnings&) { return nullptr; };
    for (Wave wave; !(wave = sources.next_wave()).files.empty();) {
      for (const auto& [index, source] : wave.files) {
        sources.take(index, read_file(
                                importer_of(source, importers), source, options, wave.superseding,
                                [](std::uintmax_t) {}, ignore));
      }
    }
    return sources.finish(warnings);
  }

  /// Such as `a:3` for rank 3 in the file a.
  static Names names_of(const std::vector<Capture>& captures) {
    Names names;
    for (const Capture& one : captures)
      names.push_back(one.source->path.filename().string() + ":" +
                      std::to_string(one.rank.value_or(-1)));
    return names;
  }

  Names warning_codes() const {
    Names codes;
    for (const Warning& warning : warnings.list()) codes.emplace_back(warning.code);
    return codes;
  }

  Path folder = Path(testing::TempDir()) / ("sources-" + std::to_string(::getpid()));
  FakeImporter plain{{.name = "plain", .description = "a plain file"}};
  FakeImporter rich{{.name = "rich", .description = "a rich file", .supersedes_as = "rich file"}};
  FakeImporter dump{
      {.name = "dump", .description = "a dump", .supplements = {Part::kProcessStatus}}};
  std::vector<const Importer*> importers = {&plain, &rich, &dump};
  Warnings warnings;
};

TEST_F(Sources, ContentTellsTheFormatWhateverTheName) {
  write("a.json", "rich0");
  write("b.db", "plain1");
  write("c", "something else");
  const std::vector<Source> found = find();
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].importer, "rich");
  EXPECT_EQ(found[1].importer, "plain");
}

TEST_F(Sources, DatabasesAreToldApartByTheirTables) {
  for (const std::string table : {"plain", "RICH", "unknown"}) {
    write(table.c_str(), "");
    sqlite::Database::open_output(folder / table, table).execute("CREATE TABLE " + table + " (x)");
  }
  const std::vector<Source> found = find();
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].importer, "rich");
  EXPECT_EQ(found[1].importer, "plain");
  EXPECT_EQ(warning_codes(), Names{});
}

TEST_F(Sources, SeveralThreadsListTheFilesInOrderAndEachOnce) {
  Names expected;
  for (int i = 0; i < 300; ++i) write(expected.emplace_back(std::to_string(i)).c_str(), "plain0");
  std::filesystem::create_hard_link(folder / "7", folder / "150 is 7 again");
  write("20.tmp", "plain0");
  std::filesystem::create_symlink("20.tmp", folder / "250.tmp");

  const ThreadBudget threads(4);
  Names found;
  for (const Source& source : find()) found.push_back(source.path.filename());
  EXPECT_EQ(found, expected);
  EXPECT_EQ(warnings.list().at(0).count, 1);
  EXPECT_TRUE(warnings.list().at(0).message.ends_with("./20.tmp: still being written"));
}

TEST_F(Sources, OneFileMayHoldManyRanks) {
  write("a", "plain312");
  EXPECT_EQ(names_of(read({.ranks = Selection::parse("1,3")}).captures), (Names{"a:3", "a:1"}));
}

TEST_F(Sources, AMainFileGivesWayToABetterOneOfItsRank) {
  write("a", "plain01");
  write("b", "rich1");
  EXPECT_EQ(names_of(read().captures), (Names{"a:0", "b:1"}));
  EXPECT_TRUE(warnings.list().at(0).message.ends_with(
      "./a is not used, because the rich file ./b has the same rank"));
}

TEST_F(Sources, ASupplementAddsToItsRankAndGivesWayToNothing) {
  write("a", "dump01");
  write("b", "rich1");
  const Inventory found = read({.parts = {Part::kProcessStatus}});
  EXPECT_EQ(names_of(found.captures), Names{"b:1"});
  EXPECT_EQ(names_of(found.supplements), (Names{"a:0", "a:1"}));
  EXPECT_EQ(warning_codes(), Names{});
}

TEST_F(Sources, ASupplementIsReadOnlyForWhatItHas) {
  write("a", "dump0");
  EXPECT_EQ(names_of(read({.parts = {Part::kProcessStatus}}).supplements), Names{"a:0"});
  EXPECT_THROW(read({.parts = {Part::kActivity}}), Error);
}

TEST_F(Sources, OnlyAMainFileIsGivenARankByItsOrder) {
  write("a", "dump?");
  write("b", "plain?");
  const Inventory found = read({.parts = {Part::kProcessStatus}});
  EXPECT_EQ(names_of(found.captures), Names{"b:0"});
  EXPECT_EQ(names_of(found.supplements), Names{});
  EXPECT_EQ(warning_codes(), (Names{"skipped_file", "rank_from_order"}));
}

}  // namespace
}  // namespace stepwatch
