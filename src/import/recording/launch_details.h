#pragma once

#include <string_view>

#include "model/profile.h"

namespace stepwatch::recording {

/// From the text of a label. What follows any damage is left out.
LaunchDetails decode_details(std::string_view bytes);

}  // namespace stepwatch::recording
