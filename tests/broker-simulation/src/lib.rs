//! The broker planners, against models of Kubernetes and Redpanda.
