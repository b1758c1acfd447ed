#pragma once

#include "collector/store/block_table.h"

namespace fabricscope::collector {

// Up to schema version 3 each partition was a table with a row for each record. Moves any such
// records into blocks, unchanged, a block to a transaction, so that it can be interrupted and needs
// no room on the disk.
Result<> pack_old_rows(sqlite::Database& database, BlockTable& blocks);

}  // namespace fabricscope::collector
