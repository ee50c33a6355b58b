#include "import/recording/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace stepwatch::recording {

OpenFile::OpenFile(const InputPath& path)
    : path_(&path.name),
      descriptor_(::open(path.location().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw failure_to("open", *path_);
}

OpenFile::~OpenFile() { ::close(descriptor_); }

std::size_t OpenFile::read(std::uint64_t offset, void* buffer, std::size_t size) const {
  const ssize_t length = ::pread(descriptor_, buffer, size, static_cast<off_t>(offset));
  if (length < 0) throw failure_to("read", *path_);
  return length;
}

std::optional<ChunkEntry> OpenFile::find_chunk(std::uint32_t index) const {
  const ChunkHeader header = read_chunk_header(index);
  return is_sound(header) ? std::optional(ChunkEntry{index, header}) : std::nullopt;
}

std::size_t OpenFile::read_words(const ChunkEntry& entry, std::size_t first,
                                 std::span<Word> words) const {
  const std::size_t length =
      read(offset_of_chunk(entry.index) + sizeof(ChunkHeader) + first * sizeof(Word), words.data(),
           words.size_bytes());
  // The writer clears a chunk's header before it touches the words.
  const ChunkHeader now = read_chunk_header(entry.index);
  const bool is_same = now.magic == kChunkMagic && now.lane == entry.header.lane &&
                       now.sequence == entry.header.sequence;
  return is_same ? length / sizeof(Word) : 0;
}

std::uint64_t OpenFile::size() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) throw failure_to("read", *path_);
  return status.st_size;
}

bool OpenFile::is_locked() const {
  struct flock whole = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  return ::fcntl(descriptor_, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace stepwatch::recording
