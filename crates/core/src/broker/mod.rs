//! A `Broker`: one Redpanda Pod and its claims.
