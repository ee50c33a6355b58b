#include "base/spilled_blocks.h"

#include <utility>

namespace stepwatch {

std::shared_ptr<const SpilledBlocks> SpilledBlocks::write(std::shared_ptr<SpillFile> file,
                                                          std::span<const std::string> blocks) {
  std::string all;
  for (const std::string& block : blocks) all += block;
  const std::optional<SpillFile::Place> place = file->try_to_append(all);
  if (!place) return nullptr;
  const auto spilled = std::make_shared<SpilledBlocks>();
  spilled->file_ = std::move(file);
  spilled->offsets_.reserve(blocks.size() + 1);
  spilled->offsets_.push_back(place->offset);
  for (const std::string& block : blocks)
    spilled->offsets_.push_back(spilled->offsets_.back() + block.size());
  return spilled;
}

void SpilledBlocks::load(std::size_t block) const {
  bytes_ = file_->read({offsets_[block], offsets_[block + 1] - offsets_[block]});
  loaded_ = block;
}

}  // namespace stepwatch
