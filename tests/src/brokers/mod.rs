//! Redpanda brokers, from the outside.
