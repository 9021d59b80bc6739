//! TLS and auth.
