#include "import/stream/archive.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "import/stream/unpacker.h"

namespace stepwatch {
namespace {

constexpr std::uint64_t kMostEntries = 250'000;
constexpr std::size_t kLongestMemberName = 4096;
constexpr std::uint64_t kSmallMember = std::uint64_t{64} << 10;
/// For the small members of one archive, and for all the indices that are kept.
constexpr std::uint64_t kMostHeldBytes = std::uint64_t{64} << 20;
constexpr std::size_t kMostIdleReaders = 32;

/// A name is only ever a key, but one that climbs out of the archive could not be looked up.
std::string plain_name(const std::string& given, std::uint64_t position) {
  Path name;
  for (const Path& part :
       Path(given.substr(0, kLongestMemberName)).lexically_normal().relative_path()) {
    if (!is_any_of(part.native(), {"", ".", ".."})) name /= part;
  }
  return name.empty() ? fmt::format("entry {}", position) : name.string();
}

std::unique_ptr<ByteStream> open_container(const InputPath& file, std::uint64_t size) {
  auto bytes = std::make_unique<SeekableFile>(file, size);
  if (!is_compressed(read_start(file, 8))) return bytes;
  return decompress(std::move(bytes), file.name);
}

/// Counts what is read of a stream that it does not own.
class CountedStream final : public ByteStream {
 public:
  CountedStream(ByteStream& inner, std::uint64_t& count) : inner_(&inner), count_(&count) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = inner_->read(buffer);
    *count_ += length;
    return length;
  }
  bool was_cut() const override { return inner_->was_cut(); }

 private:
  ByteStream* inner_;
  std::uint64_t* count_;
};

}  // namespace

bool is_archive(std::string_view start) {
  constexpr std::size_t kTarSignatureAt = 257;
  return starts_with_any(start, {"PK\x03\x04", "PK\x05\x06"}) ||
         start.substr(std::min(kTarSignatureAt, start.size())).starts_with("ustar");
}

class Archive::Reader {
 public:
  explicit Reader(const Archive& archive)
      : unpacker(open_container(archive.file_, archive.size_), Unpacker::Format::kArchive,
                 archive.file_.name) {}

  std::optional<Unpacker::Entry> next() {
    ++entries;
    return unpacker.next();
  }

  Unpacker unpacker;
  std::uint64_t entries = 0;
};

/// Takes the idle reader that is nearest before its member, and leaves it for a later one.
class Archive::MemberStream final : public ByteStream {
 public:
  MemberStream(std::shared_ptr<const Archive> archive, const Member& member, Path name)
      : archive_(std::move(archive)), left_(member.size), name_(std::move(name)) {
    reader_ = take_idle(member.position);
    if (reader_ == nullptr) reader_ = std::make_unique<Reader>(*archive_);
    reader_->unpacker.rename(name_);
    while (reader_->entries <= member.position) {
      if (!reader_->next()) throw Error(name_, "its archive has changed");
    }
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;
  ~MemberStream() override {
    if (!is_sound_ || reader_->unpacker.was_cut()) return;
    const std::scoped_lock lock(idle().mutex);
    idle().readers.emplace_back(archive_, std::move(reader_));
    if (idle().readers.size() > kMostIdleReaders) idle().readers.pop_front();
  }

  std::size_t read(std::span<char> buffer) override {
    is_sound_ = false;
    const std::size_t length = reader_->unpacker.read(buffer);
    if (length > left_) throw Error(name_, "it is larger than its archive says");
    left_ -= length;
    is_sound_ = true;
    return length;
  }
  bool was_cut() const override { return reader_->unpacker.was_cut(); }

 private:
  struct IdleReaders {
    std::mutex mutex;
    std::deque<std::pair<std::shared_ptr<const Archive>, std::unique_ptr<Reader>>> readers;
  };

  static IdleReaders& idle() {
    static IdleReaders instance;
    return instance;
  }

  std::unique_ptr<Reader> take_idle(std::uint64_t position) {
    const std::scoped_lock lock(idle().mutex);
    const auto progress = [&](const auto& one) -> std::uint64_t {
      return one.first == archive_ && one.second->entries <= position ? one.second->entries : 0;
    };
    const auto nearest = std::ranges::max_element(idle().readers, {}, progress);
    if (nearest == idle().readers.end() || progress(*nearest) == 0) return nullptr;
    std::unique_ptr<Reader> reader = std::move(nearest->second);
    idle().readers.erase(nearest);
    return reader;
  }

  std::shared_ptr<const Archive> archive_;
  std::unique_ptr<Reader> reader_;
  std::uint64_t left_;
  Path name_;
  bool is_sound_ = true;
};

std::shared_ptr<const Archive> Archive::open(const InputPath& file, std::uint64_t size,
                                             const std::string& identity) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<const Archive>> known;
  static std::uint64_t held_bytes = 0;
  InputPath fixed(file.name, std::filesystem::absolute(file.base / "."));
  const std::string key = fixed.location().lexically_normal().string() + '\0' + identity;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  auto archive = std::make_shared<const Archive>(std::move(fixed), size);
  if (held_bytes > kMostHeldBytes) {
    known.clear();
    held_bytes = 0;
  }
  held_bytes += archive->held_bytes_;
  return known[key] = archive;
}

Archive::Archive(InputPath file, std::uint64_t size) : file_(std::move(file)), size_(size) {
  Reader reader(*this);
  std::map<Path, std::string> links;
  while (const auto entry = reader.next()) {
    if (reader.entries > kMostEntries)
      throw Error(file_.name,
                  fmt::format("it has more than the limit of {} entries", kMostEntries));
    // Each is checked by itself too, so that the sum cannot overflow.
    check_expansion(entry->size.value_or(0), size_, file_.name);
    check_expansion(expanded_bytes_ += entry->size.value_or(0), size_, file_.name);
    std::string name = plain_name(entry->name, reader.entries);
    // Files that were appended under one name may each be a rank.
    if (members_.contains(name)) name = fmt::format("entry {}/{}", reader.entries, name);
    if (entry->is_file) add_member(reader, name, entry->size);
    if (entry->target.empty()) continue;
    links[name] = plain_name(
        entry->is_hard_link ? Path(entry->target) : Path(name).parent_path() / entry->target, 0);
  }
  for (const auto& [name, target] : links) add_link(name, target);
  reader.unpacker.finish();
  was_cut_ = reader.unpacker.was_cut();
}

void Archive::add_member(Reader& reader, const std::string& name,
                         std::optional<std::uint64_t> size) {
  Member& member = members_[name] = {.position = reader.entries - 1};
  std::uint64_t length = 0;
  try {
    const bool is_small = size && *size <= kSmallMember && held_bytes_ < kMostHeldBytes;
    auto data = std::make_unique<PeekedStream>(
        std::make_unique<CountedStream>(reader.unpacker, length), is_small ? *size + 1 : 0);
    if (is_small && length == size) member.content = data->start();
    member.start = read_file_start(std::move(data), file_.name);
  } catch (const Error&) {
    // Whether a damaged or encrypted member matters is known only once it is to be read.
    if (!size) throw;
  }
  // A zip that has lost its directory may not say how long a member is.
  for (std::string block(size ? 0 : kSmallMember, '\0'); !block.empty();) {
    block.resize(reader.unpacker.read(block));
    length += block.size();
    check_expansion(expanded_bytes_ += block.size(), size_, file_.name);
  }
  member.size = size.value_or(length);
  held_bytes_ += name.size() + member.start.bytes.size() + (member.content ? member.size : 0);
}

void Archive::add_link(const Path& name, const std::string& target) {
  const Member* found = find(target);
  if (found == nullptr && !list(target).empty()) return;
  members_[name] = found != nullptr ? Member{found->position, found->size, found->start}
                                    : Member{.is_dangling = true};
}

const Archive::Member* Archive::find(const std::string& name) const {
  const auto found = members_.find(name);
  return found != members_.end() ? &found->second : nullptr;
}

std::vector<Path> Archive::list(const std::string& folder) const {
  const std::string prefix = folder.empty() ? "" : folder + '/';
  std::vector<Path> names;
  for (auto next = members_.lower_bound(prefix);
       next != members_.end() && next->first.starts_with(prefix);) {
    const std::size_t slash = next->first.find('/', prefix.size());
    const std::string entry = next->first.substr(0, slash);
    names.emplace_back(entry.substr(prefix.size()));
    // The character after the slash sorts behind all that is in a folder.
    next = slash == std::string::npos ? std::next(next) : members_.lower_bound(entry + '0');
  }
  return names;
}

std::unique_ptr<ByteStream> Archive::read(const Member& member, const Path& name) const {
  if (member.content) return std::make_unique<StringStream>(*member.content);
  return std::make_unique<MemberStream>(shared_from_this(), member, name);
}

}  // namespace stepwatch
