#pragma once

#include "analysis/summary/report.h"
#include "output/text/document.h"

/// The sections of the summary that explain a step.
namespace stepwatch {

void add_shares(const Report& report, TextDocument& document);
void add_idle(const Report& report, std::size_t top, TextDocument& document);
void add_operators(const Report& report, std::size_t top, TextDocument& document);

/// "mean of steps 5-10 on 8 ranks"
std::string describe_scope(const StepOutline& outline);

/// "idle, waiting for input" for `idle_input`.
std::string_view title_of(const StepShare& share);

}  // namespace stepwatch
