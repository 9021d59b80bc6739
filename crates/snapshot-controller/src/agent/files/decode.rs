//! Recognises compression and encryption by a file's first bytes, and undoes them.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::{fs, path::Path};

use age::{DecryptError, Decryptor, Identity, armor::ArmoredReader};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use crate::agent::report::{Cause, Fault};

const BUFFER: usize = 128 << 10;
/// Encryption around compression is two.
const MAX_LAYERS: usize = 4;

/// age's private keys.
#[derive(Default)]
pub struct Identities(Vec<Box<dyn Identity>>);

fn identity(line: &str) -> Option<Box<dyn Identity>> {
    let classic = line.parse::<age::x25519::Identity>().map(|key| Box::new(key) as _);
    classic.or_else(|_| line.parse::<age::pq::Identity>().map(|key| Box::new(key) as _)).ok()
}

impl Identities {
    /// Reads a key file, or every file in a folder, so that a Secret's key may have any name.
    pub fn read(path: Option<&Path>) -> Result<Self, Fault> {
        let Some(path) = path else { return Ok(Self::default()) };
        let in_folder = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut keys = Vec::new();
        for bytes in in_folder.chain([path.into()]).filter_map(|file| fs::read(file).ok()) {
            // Keys are ASCII. This also reads a file that Windows saved as UTF-16 or with a byte order mark.
            let text: String =
                bytes.into_iter().filter(|byte| matches!(byte, 1..128)).map(char::from).collect();
            keys.extend(text.split(['\r', '\n']).map(str::trim).filter_map(identity));
        }
        if keys.is_empty() {
            let message = "The decryption key has no line that is an age private key, which starts with AGE-SECRET-KEY-";
            return Err(Fault::new(Cause::NoKey, message));
        }
        Ok(Self(keys))
    }
}

#[derive(Debug, PartialEq)]
enum Format {
    Age,
    Zstd,
    Gzip,
    Zlib,
    Zip,
    Unsupported(&'static str),
    Plain,
}

fn format(head: &[u8]) -> Format {
    match head {
        _ if head.starts_with(b"age-encryption.") || head.starts_with(b"-----BEGIN AGE ") => Format::Age,
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Format::Zstd,
        [0x1f, 0x8b, ..] => Format::Gzip,
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Format::Zlib,
        [b'P', b'K', 3, 4, ..] => Format::Zip,
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Format::Unsupported("compressed with xz"),
        [b'B', b'Z', b'h', ..] => Format::Unsupported("compressed with bzip2"),
        [0x04, 0x22, 0x4d, 0x18, ..] => Format::Unsupported("compressed with lz4"),
        _ if head.get(257..262) == Some(b"ustar") => Format::Unsupported("a tar archive"),
        _ => Format::Plain,
    }
}

/// Its text reads on from the file's name.
pub struct Unreadable(pub Cause, pub String);

/// A file's content.
pub struct Decoded<'a> {
    pub content: Box<dyn BufRead + 'a>,
    /// The file is neither compressed nor encrypted, so its size is the content's.
    pub is_plain: bool,
}

pub fn decode<'a>(file: impl BufRead + 'a, identities: &Identities) -> Result<Decoded<'a>, Unreadable> {
    let mut content: Box<dyn BufRead + 'a> = Box::new(file);
    for layer in 0..MAX_LAYERS {
        let mut head = Vec::new();
        content.by_ref().take(512).read_to_end(&mut head).map_err(damaged)?;
        let (format, whole) = (format(&head), Cursor::new(head).chain(content));
        let inner: Box<dyn Read + 'a> = match format {
            Format::Plain => return Ok(Decoded { content: Box::new(whole), is_plain: layer == 0 }),
            Format::Unsupported(what) => return Err(invalid(format!("is {what}. Unpack it first"))),
            Format::Age => decrypt(whole, identities)?,
            Format::Zstd => Box::new(zstd::Decoder::with_buffer(whole).map_err(damaged)?),
            Format::Gzip => Box::new(MultiGzDecoder::new(whole)),
            Format::Zlib => Box::new(ZlibDecoder::new(whole)),
            Format::Zip => unzip(whole)?,
        };
        content = Box::new(BufReader::with_capacity(BUFFER, inner));
    }
    Err(invalid("is compressed too many times"))
}

pub fn damaged(error: impl std::fmt::Display) -> Unreadable {
    invalid(format!("is damaged: {error}"))
}

fn invalid(why: impl Into<String>) -> Unreadable {
    Unreadable(Cause::Invalid, why.into())
}

fn decrypt<'a>(file: impl BufRead + 'a, identities: &Identities) -> Result<Box<dyn Read + 'a>, Unreadable> {
    let decryptor = Decryptor::new_buffered(ArmoredReader::new(file)).map_err(damaged)?;
    match decryptor.decrypt(identities.0.iter().map(AsRef::as_ref)) {
        Ok(content) => Ok(Box::new(content)),
        Err(DecryptError::NoMatchingKeys) => {
            let why = if identities.0.is_empty() {
                "is encrypted. Name a Secret with its age private key, in decryptionSecretRef or the plugin's --decryption-secret"
            } else {
                "is encrypted to another key than the one given. A snapshot's description lists its recipients"
            };
            Err(Unreadable(Cause::NoKey, why.into()))
        }
        Err(error) => Err(damaged(error)),
    }
}

/// The first file of a zip archive, as k3s and RKE2 write them.
fn unzip<'a>(mut file: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>, Unreadable> {
    let mut header = [0; 30];
    file.read_exact(&mut header).map_err(damaged)?;
    let number = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
    let (method, name_and_extra) = (number(8), number(26) + number(28));
    io::copy(&mut file.by_ref().take(name_and_extra), &mut io::sink()).map_err(damaged)?;
    if method != 8 {
        return Err(invalid("is a zip archive that does not start with a deflated file. Unpack it first"));
    }
    Ok(Box::new(DeflateDecoder::new(file)))
}
