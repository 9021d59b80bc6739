//! Runs BrokerClusters: Brokers, their configuration and their grants.
