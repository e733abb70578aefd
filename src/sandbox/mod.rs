//! A real local control plane, as child processes.
