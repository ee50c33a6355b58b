#include "runtime/transport/memory/staging_thread.h"

#include <cassert>

#include <fmt/format.h>
#include <sys/mman.h>

#include "runtime/transport/protocol/protocol.h"
#include "runtime/transport/thread.h"

namespace stepwatch::transport {

StagingThread::StagingThread(Fabric& fabric, std::span<std::byte> staging,
                             std::function<void()> wake)
    : fabric_(fabric), staging_(staging), wake_(std::move(wake)) {
  if (!staging.empty() && staging.size() < slots_.size() * kBatchBytes) {
    throw Error(Failure::kInvalid, fmt::format("staging memory must have at least {} bytes, not {}",
                                               slots_.size() * kBatchBytes, staging.size()));
  }
  thread_ = start_thread("stepwatch-copy", [this] { run(); });
}

StagingThread::~StagingThread() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void StagingThread::open_staging() {
  std::shared_ptr<std::byte> memory(std::shared_ptr<void>(), staging_.data());
  std::size_t size = staging_.size();
  if (staging_.empty()) {
    size = slots_.size() * kBatchesInFlight * kBatchBytes;
    memory = map_pages(size);
    // Past RLIMIT_MEMLOCK it stays pageable, which is only slower.
    mlock(memory.get(), size);
  }
  const auto registration = fabric_.register_memory({memory.get(), size}, "host", true);
  size /= slots_.size();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    slots_[i] =
        std::make_shared<Heap>(std::shared_ptr<std::byte>(memory, memory.get() + i * size), size);
    slots_[i]->registration = registration;
  }
}

bool StagingThread::assign_slot(BatchBuffer& buffer, Side side) {
  if (!buffer.lacks_slot()) return true;
  try {
    if (slots_.back() == nullptr) open_staging();
  } catch (const Error& error) {
    buffer.error = error;
    return true;
  }
  Heap& slots = *slots_[static_cast<std::size_t>(side)];
  buffer.set_slot({slots.allocate(kBatchBytes, 1), slots.registration.get()});
  return !buffer.lacks_slot();
}

void StagingThread::start(const std::shared_ptr<BatchBuffer>& buffer, void (BatchBuffer::*work)()) {
  if (!buffer->needs_work() || buffer->error) return;
  assert(!buffer->is_on_staging_thread && !buffer->lacks_slot());
  buffer->is_on_staging_thread = true;
  const std::scoped_lock lock(mutex_);
  jobs_.push_back({buffer, work});
  changed_.notify_one();
}

void StagingThread::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    std::shared_ptr<BatchBuffer> buffer = jobs_.front().buffer.lock();
    const auto work = jobs_.front().work;
    jobs_.pop_front();
    lock.unlock();
    if (buffer == nullptr) continue;
    try {
      (*buffer.*work)();
    } catch (const Error& error) {
      buffer->error = error;
    } catch (const std::exception& error) {
      buffer->error.emplace(Failure::kCopy,
                            fmt::format("a copy function failed: {}", error.what()));
    }
    buffer->is_on_staging_thread = false;
    buffer.reset();
    wake_();
  }
}

}  // namespace stepwatch::transport
