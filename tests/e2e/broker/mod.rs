//! A `Broker` by itself.
