#pragma once

#include "deploy/hooks/hook.h"

namespace fabricscope::hooks {

// Runs `call` once every other call of this hook has ended. A call that has succeeded gives the
// same answer again and does nothing, and one that a later call of its action has overtaken is
// refused. A failure that cannot rule out the effect of an earlier attempt becomes unsure.
Outcome run_logged(const Hook& hook, const Call& call);

}  // namespace fabricscope::hooks
