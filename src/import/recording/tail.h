#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "import/recording/recording_index.h"
#include "import/recording/step_starts.h"
#include "model/sink.h"

namespace stepwatch::recording {

/// The end of a recording that grows. It keeps the chunks of the latest steps in memory, since one
/// can be decoded only from its start, and so reads each event from the file once.
class Tail {
 public:
  explicit Tail(InputPath path) : path_(std::move(path)) {}

  /// Reads what is new, and pushes a profile of at most the latest `steps`, the unfinished one
  /// among them. Throws Error.
  void push(std::size_t steps, Parts parts, const ProfileSink& sink);

 private:
  struct KeptChunk {
    ChunkEntry entry;
    std::vector<Word> words;
    /// It has been read since its lane went on to the next.
    bool is_complete = false;
  };
  struct KeptLane {
    /// By their sequence.
    std::map<std::uint32_t, KeptChunk> chunks;
    /// Those before this one have been overwritten.
    std::uint32_t first_sequence = 0;
  };

  void update_header(const OpenFile& file);
  /// Null if it has been overwritten.
  KeptChunk* update_chunk(const OpenFile& file, const ChunkEntry& entry);
  const KeptChunk* update_previous(const OpenFile& file, const KeptChunk& chunk);
  Excerpt update();

  InputPath path_;
  std::unique_ptr<Header> header_;
  std::size_t newest_anchor_ = 0;
  std::map<std::uint32_t, KeptLane> lanes_;
  StepStarts starts_;
};

}  // namespace stepwatch::recording
