"""`gemmviz check`. `pool` gives each submission to a `worker`, whose child marks its `answers`."""
