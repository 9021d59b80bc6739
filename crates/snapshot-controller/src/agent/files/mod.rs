//! Reading and writing whole files in a [`Store`](super::store::Store), compressed and encrypted or not.

mod decode;
mod read;
mod write;

pub use decode::{Identities, decode};
pub use read::{Source, in_background, read_json};
pub use write::{Stored, Writer, write_file, write_json};

/// `sha256:` and what `sha256sum` prints.
fn checksum(digest: ring::digest::Context) -> String {
    digest.finish().as_ref().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}
