#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/stream/compression.h"

namespace stepwatch {

/// Whether a file that begins so, after decompression, is a zip or a tar.
bool is_archive(std::string_view start);

/// The index of a zip or tar file, from one pass over it. A member is streamed by a reader that is
/// left where it stopped, so reading members in their order takes one more pass for each thread.
class Archive : public std::enable_shared_from_this<Archive> {
 public:
  struct Member {
    /// Among the entries.
    std::uint64_t position = 0;
    std::uint64_t size = 0;
    FileStart start;
    /// Of a small one, since metadata is read in any order.
    std::optional<std::string> content;
    /// A link to something outside the archive.
    bool is_dangling = false;
  };

  /// Indices are kept while `identity` stays the same. Throws Error.
  static std::shared_ptr<const Archive> open(const InputPath& file, std::uint64_t size,
                                             const std::string& identity);

  Archive(InputPath file, std::uint64_t size);

  /// By a name such as `run/rank0.json`. Null for a folder.
  const Member* find(const std::string& name) const;
  /// The names in a folder, where the top one is "". None if there is no such folder.
  std::vector<Path> list(const std::string& folder) const;
  /// Errors call the member `name`.
  std::unique_ptr<ByteStream> read(const Member& member, const Path& name) const;

  /// Members may be missing.
  bool was_cut() const { return was_cut_; }

 private:
  class Reader;
  class MemberStream;

  void add_member(Reader& reader, const std::string& name, std::optional<std::uint64_t> size);

  void add_link(const Path& name, const std::string& target);

  InputPath file_;
  std::uint64_t size_;
  std::map<std::string, Member> members_;
  std::uint64_t expanded_bytes_ = 0;
  std::uint64_t held_bytes_ = 0;
  bool was_cut_ = false;
};

}  // namespace stepwatch
