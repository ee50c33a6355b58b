#pragma once

#include <nlohmann/json_fwd.hpp>

#include "model/last_moves.h"

namespace stepwatch::flight_recorder {

/// What a dump says of its rank. It passes over what is not as PyTorch writes it.
LastMoves read_moves(const nlohmann::json& dump);

}  // namespace stepwatch::flight_recorder
