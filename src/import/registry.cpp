#include "import/registry.h"

#include <array>

#include "import/ascend_db/importer.h"
#include "import/ascend_sums/importer.h"
#include "import/flight_recorder/importer.h"
#include "import/nsight/importer.h"
#include "import/recording/importer.h"
#include "import/trace_json/importer.h"
#include "import/unread/importer.h"

namespace stepwatch {

Importers all_importers() {
  static const std::array importers = {
      &recording::importer(),
      &ascend_db::importer(),
      &ascend_sums::importer(),
      &nsight::importer(),
      &flight_recorder::importer(),
      &unread::importer(),
      // Last, since any JSON or compressed file could be a trace.
      &trace_json::importer(),
  };
  return importers;
}

const Importer& importer_of(const Source& source, Importers importers) {
  for (const Importer* importer : importers) {
    if (importer->traits().name == source.importer) return *importer;
  }
  throw Error(source.path, "no importer is named " + source.importer);
}

}  // namespace stepwatch
