#pragma once

#include <cstdint>
#include <optional>

#include "format/recording.h"

namespace stepwatch::recorder {

/// Who this process is in its job.
struct RankInfo {
  std::optional<std::int64_t> rank;
  std::optional<std::int64_t> world_size;
};

/// Fills in what the launcher's variables say of the job. A program may set them after
/// its first event, as under `torch.multiprocessing.spawn`.
void describe_rendezvous(recording::Lineage& lineage);

}  // namespace stepwatch::recorder
