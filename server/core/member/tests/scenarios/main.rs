//! Hard interleavings, each as a short scenario on virtual time. The simulator explores; these explain.

mod administration;
mod authentication;
mod client;
mod ensemble;
mod failover;
mod fairness;
mod keeper;
mod kerberos;
mod leases;
mod long_paths;
mod memory;
mod order;
mod overload;
mod restarts;
mod sessions;
mod tenants;
mod watches;
