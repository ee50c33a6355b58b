#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>

#include "runtime/transport/memory/batch_buffer.h"
#include "runtime/transport/memory/heap.h"

namespace stepwatch::transport {

/// Whose batch it is. Each has slots of its own, or two workers that read from each other could
/// hold all of theirs and wait for one more.
enum class Side : std::uint8_t { kOwn, kPeer };

/// Stages and sums batch buffers on a second thread, so that this overlaps with transfers and a
/// slow copy function holds up no deadline but its own. The engine's thread calls it.
class StagingThread {
 public:
  /// `wake` is called after each piece of work.
  StagingThread(Fabric& fabric, std::span<std::byte> staging, std::function<void()> wake);
  StagingThread(const StagingThread&) = delete;
  StagingThread& operator=(const StagingThread&) = delete;
  ~StagingThread();

  /// False while the buffer needs a slot and none is free.
  bool assign_slot(BatchBuffer& buffer, Side side);
  /// The work is over when the buffer is no longer being worked on, which may be at once.
  void start(const std::shared_ptr<BatchBuffer>& buffer, void (BatchBuffer::*work)());

 private:
  struct Job {
    /// Gone if its batch has been cancelled.
    std::weak_ptr<BatchBuffer> buffer;
    void (BatchBuffer::*work)();
  };

  void open_staging();
  void run();

  Fabric& fabric_;
  std::span<std::byte> staging_;
  std::function<void()> wake_;
  std::array<std::shared_ptr<Heap>, 2> slots_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace stepwatch::transport
