#include "runtime/guard/mirror_slot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "runtime/guard/scans.h"
#include "runtime/transport/memory/checksum.h"

namespace stepwatch::guard {
namespace {

constexpr std::size_t kHeaderBytes = 4096;
/// A slot grows, and is summed, by so much at a time.
constexpr std::size_t kChunkBytes = std::size_t{256} << 10;
/// Another layout of the header or the content needs another number.
constexpr std::uint64_t kWholeMark = 0x3152'4f52'5249'4d57;

}  // namespace

struct MirrorSlot::Header {
  std::atomic<std::uint64_t> mark;
  StepId step;
  std::int64_t lineage;
  std::uint64_t size;
  std::uint64_t checksum;
  std::atomic<bool> is_sealed;
};

MirrorSlot::MirrorSlot(std::string path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
  struct stat status = {};
  try {
    if (file_ < 0 || fstat(file_, &status) != 0)
      throw std::system_error(errno, std::generic_category(), path_);
    map(std::max(static_cast<std::size_t>(status.st_size), kHeaderBytes));
  } catch (const std::system_error&) {
    if (file_ >= 0) close(file_);
    throw;
  }
}

MirrorSlot::~MirrorSlot() { close(file_); }

void MirrorSlot::map(std::size_t capacity) {
  int failure = 0;
  while ((failure = posix_fallocate(file_, 0, static_cast<off_t>(capacity))) == EINTR) continue;
  if (failure != 0) throw std::system_error(failure, std::generic_category(), path_);
  void* pages = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path_);
  // A loader's workers would keep the memory after the file is gone.
  madvise(pages, capacity, MADV_DONTFORK);
  mapping_ = {pages, [capacity, owner = getpid()](void* mapped) {
                if (getpid() == owner) munmap(mapped, capacity);
              }};
  mapped_ = capacity;
}

MirrorSlot::Header& MirrorSlot::header() const { return *static_cast<Header*>(mapping_.get()); }

std::optional<MirrorSlot::Stamp> MirrorSlot::stamp() const {
  if (header().mark != kWholeMark || header().size > mapped_ - kHeaderBytes) return std::nullopt;
  return Stamp{header().step, header().lineage};
}

std::optional<std::uint64_t> MirrorSlot::checksum() const {
  return header().is_sealed ? std::optional(header().checksum) : std::nullopt;
}

std::span<std::byte> MirrorSlot::bytes() const {
  return {static_cast<std::byte*>(mapping_.get()) + kHeaderBytes,
          std::min<std::size_t>(header().size, mapped_ - kHeaderBytes)};
}

void MirrorSlot::clear(std::size_t size) {
  header().mark = 0;
  header().is_sealed = false;
  if (kHeaderBytes + size > mapped_) map(kHeaderBytes + (size / kChunkBytes + 1) * kChunkBytes);
  header().size = size;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the file.
void MirrorSlot::fill(std::span<const Part> parts) {
  const std::span<std::byte> room = bytes();
  for (const auto& [from, offset] : parts) {
    if (offset > room.size() || from.size() > room.size() - offset)
      throw std::out_of_range("a part does not fit the mirror's slot");
    stream_copy(from, room.data() + offset);
  }
  finish_streaming();
}

void MirrorSlot::commit(Stamp stamp) {
  std::tie(header().step, header().lineage) = stamp;
  header().mark = kWholeMark;
}

std::uint64_t MirrorSlot::seal() {
  const std::span<const std::byte> all = bytes();
  std::uint64_t sum = 0;
  for (std::size_t at = 0; at < all.size(); at += kChunkBytes)
    sum = transport::checksum(all.subspan(at, std::min(kChunkBytes, all.size() - at)), sum);
  header().checksum = sum;
  header().is_sealed = true;
  return sum;
}

bool MirrorSlot::is_intact() const {
  if (!stamp()) return false;
  // Through the file, a poisoned page is an error. Through the mapping, it would end the process.
  std::vector<std::byte> chunk(kChunkBytes);
  std::uint64_t sum = 0;
  for (std::size_t at = 0, size = header().size; at < size; at += kChunkBytes) {
    const std::span part(chunk.data(), std::min(kChunkBytes, size - at));
    if (pread(file_, part.data(), part.size(), static_cast<off_t>(kHeaderBytes + at)) !=
        std::ssize(part)) {
      return false;
    }
    sum = transport::checksum(part, sum);
  }
  return checksum().value_or(sum) == sum;
}

}  // namespace stepwatch::guard
