#include "output/notebook.h"

namespace stepwatch {
namespace {

constexpr std::string_view kMstxNotebook =
#include "notebook/mstx_sum.ipynb.inc"
    ;
constexpr std::string_view kTablesNotebook =
#include "notebook/tables.ipynb.inc"
    ;
constexpr std::string_view kDisplayModule =
#include "notebook/cluster_display.py.inc"
    ;

}  // namespace

void add_notebook(std::string_view recipe, const Path& folder, FileSet& files) {
  files.add(folder / "stats.ipynb", [&](TextSink& sink) {
    sink.write(recipe == "mstx_sum" ? kMstxNotebook : kTablesNotebook);
  });
  files.add(folder / "cluster_display.py", [](TextSink& sink) { sink.write(kDisplayModule); });
}

}  // namespace stepwatch
