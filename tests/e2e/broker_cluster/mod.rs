//! BrokerClusters, with both broker controllers and the stand-in for Redpanda.

mod ipv6;
mod roll;
mod scale;
mod secure;
mod support;
mod validation;
