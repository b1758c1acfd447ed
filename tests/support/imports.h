#pragma once

#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "common/formats/topology_file.h"
#include "common/import/document.h"
#include "common/import/importer.h"
#include "common/import/topology_writer.h"

namespace fabricscope::import_testing {

// The files are called "1", "2" and so on. Whatever is imported must load again.
inline Result<Imported> import_texts(const std::vector<std::string>& texts,
                                     const ImportOptions& options = {}) {
  std::vector<import::Document> documents;
  for (const std::string& text : texts) {
    auto document = import::decode_document(std::to_string(documents.size() + 1), text);
    if (!document) return fail(document.error());
    documents.push_back(std::move(*document));
  }
  auto imported = import_documents(documents, options);
  if (imported) {
    const auto loaded = parse_topology(topology_as_yaml(imported->topology), "output");
    EXPECT_TRUE(loaded) << loaded.error().message;
  }
  return imported;
}

// The topology, or else the error.
inline std::string yaml_of(const Result<Imported>& imported) {
  return imported ? topology_as_yaml(imported->topology) : imported.error().message;
}

inline std::string error_of(const Result<Imported>& imported) {
  return imported ? "no error" : imported.error().message;
}

// Such as "gpu-01:eth0<->leaf-0:?1", or else the error.
inline std::vector<std::string> cables_of(const Result<Imported>& imported) {
  if (!imported) return {imported.error().message};
  std::vector<std::string> cables;
  for (uint32_t link = 0; link < imported->topology.link_count(); link += 2)
    cables.push_back(imported->topology.cable_name(LinkId{link}));
  return cables;
}

}  // namespace fabricscope::import_testing
