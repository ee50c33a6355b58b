#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "base/file.h"
#include "table/table.h"

/// Pages that need no other file, and make no request.
///
/// A page is the template, style and scripts of web/, with tables as JSON. Those are plain files
/// that the build embeds, without a bundler or a library. The scripts make text nodes only, so no
/// name can become markup, and the page's content security policy forbids every request.
namespace stepwatch {

/// The most rows of any list on a page.
constexpr std::size_t kMostListed = 1000;
constexpr std::size_t kLongestName = 300;
constexpr std::size_t kLongestMessage = 4000;
/// Of each section of the text that a page holds.
constexpr std::size_t kTextRowsOnPage = 10;

/// Keeps the first rows of a table, and makes its texts short and fit to show.
Table for_page(Table table, std::size_t most_rows = kMostListed,
               std::size_t longest = kLongestName);

/// `text` is for readers without scripts, as in the preview of an attachment. `write_all_data`
/// calls `write_page_data` for each set of tables that web/main.js looks for.
void write_page(std::string_view text, const std::function<void()>& write_all_data, TextSink& sink);
void write_page_data(std::string_view id, std::span<const Table> tables, TextSink& sink);

/// The page of a result that has no charts of its own: its text, and each table to sort and search.
void write_tables_page(std::string_view text, std::span<const Table> tables, TextSink& sink);

}  // namespace stepwatch
