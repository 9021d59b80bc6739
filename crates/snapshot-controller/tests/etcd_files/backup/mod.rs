//! A continuous backup of real etcd to a folder, and what is restored from it.

mod damage;
mod faults;
mod fixture;
mod formats;
mod histories;
mod upkeep;
