//! The records that etcd stores, as far as Quorate reads or writes them.

use prost::Message;

use crate::error::{Error, Result};

#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    pub value: Vec<u8>,
    /// Zero for none.
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// A [`KeyValue`], without copying the value.
#[derive(Message)]
pub struct Key {
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
}

/// The numbers in a [`KeyValue`]. etcd panics at its start if one of them does not decode.
#[derive(Message)]
pub struct Numbers {
    #[prost(int64, tag = "2")]
    create_revision: i64,
    #[prost(int64, tag = "3")]
    mod_revision: i64,
    #[prost(int64, tag = "4")]
    version: i64,
}

#[derive(Clone, Copy, Message)]
pub struct Lease {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(int64, tag = "2")]
    pub ttl: i64,
    /// Set only by etcd's lease checkpoints.
    #[prost(int64, tag = "3")]
    pub remaining_ttl: i64,
}

#[derive(Message)]
pub struct User {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    /// A bcrypt hash.
    #[prost(bytes = "vec", tag = "2")]
    pub password: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub roles: Vec<Vec<u8>>,
    /// A message whose only field says that the user has no password.
    #[prost(bytes = "vec", optional, tag = "4")]
    pub options: Option<Vec<u8>>,
}

pub fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|_| Error::Damaged("a record cannot be decoded".into()))
}
