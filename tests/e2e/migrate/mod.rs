//! `quorate-migrate`, on sources in the shape that each installer gives them.

mod redpanda;
