"""From a root to a bundle: the closure, the plan and the relocation."""
