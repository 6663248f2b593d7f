#pragma once

namespace coord::agent {

// `coord-agent --tethered`, which coordctl starts through ssh or srun for a single job. It reads an
// Invitation from standard input, and leaves, with its ranks and its files, when that input or its
// connection ends. Returns the exit status.
int RunTethered();

}  // namespace coord::agent
