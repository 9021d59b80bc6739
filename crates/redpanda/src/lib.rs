//! A client for Redpanda's Admin API.
