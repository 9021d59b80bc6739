//! A `BrokerCluster`.
