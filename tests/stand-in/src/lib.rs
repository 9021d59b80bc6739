//! A stand-in for Redpanda, written from its Admin API's contract.
