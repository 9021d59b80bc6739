//! A `BrokerCluster`: the Brokers of one Redpanda cluster.
