//! Runs Brokers: one Pod and its claims each.
