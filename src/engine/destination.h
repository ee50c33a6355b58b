#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "base/file.h"

/// What the name after `-o` asks for, and whether what is there may be lost. Each refusal is a
/// UsageError.
namespace stepwatch::engine {

/// `json`, `csv`, `html` or `sqlite`, or empty for a name that leaves it open. Refuses a name that
/// promises a format or a compression that stepwatch does not write.
std::string_view format_named_by(const Path& file);

/// Refuses a name that promises another format.
void check_file_name(const Path& file, std::string_view format);
/// Refuses the name of a file, for a folder that is not there yet.
void check_folder_name(const Path& folder);

/// Lets a report or plain text be replaced, unless it is one of `inputs`, and nothing else.
void check_may_replace(const Path& file, std::span<const Path> inputs = {});
/// The same, but an earlier timeline may give way to one of other input.
void check_timeline_may_replace(const Path& file, std::span<const Path> inputs);
/// For the files of `cluster`, whose names are fixed and which msprof-analyze writes too.
void check_is_no_profile(const Path& file);

/// As write_text, but compressed if the name ends in `.gz`.
void write_as_named(const Path& file, const std::function<void(TextSink&)>& write);

}  // namespace stepwatch::engine
