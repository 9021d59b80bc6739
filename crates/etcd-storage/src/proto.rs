//! Decodes a protobuf message where it lies in a file, without loading its byte fields.

use crate::error::Error;
use crate::reader::{Reader, Span};

/// A wire type.
#[derive(Clone, Copy)]
pub enum Kind {
    Number = 0,
    Bytes = 2,
}

/// A field's last value. One that is absent is zero, or empty.
#[derive(Clone, Default)]
pub struct Field {
    pub number: u64,
    pub bytes: Span,
}

/// Why a message was not decoded.
pub enum Failure {
    /// It ends in the middle of a field.
    Short,
    Malformed,
    Unread(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Short | Failure::Malformed => Self::Damaged("a record cannot be decoded".into()),
            Failure::Unread(error) => error,
        }
    }
}

/// `kinds` describes the fields numbered from 1. Later fields are skipped.
pub fn decode<const N: usize>(
    reader: &mut Reader,
    mut span: Span,
    kinds: [Kind; N],
) -> Result<[Field; N], Failure> {
    let mut fields = std::array::from_fn(|_| Field::default());
    // No known field is a group, so what is inside one is skipped.
    let mut groups = 0_u64;
    while !span.is_empty() || groups > 0 {
        let tag = varint(reader, &mut span)?;
        let known = match tag >> 3 {
            _ if groups > 0 => None,
            0 => return Err(Failure::Malformed),
            number => (number <= N as u64).then(|| number as usize - 1),
        };
        if known.is_some_and(|index| kinds[index] as u64 != tag & 7) {
            return Err(Failure::Malformed);
        }
        let (mut number, mut length) = (0, 0);
        match tag & 7 {
            0 => number = varint(reader, &mut span)?,
            1 => length = 8,
            2 => length = varint(reader, &mut span)?,
            3 => groups += 1,
            4 if groups > 0 => groups -= 1,
            5 => length = 4,
            _ => return Err(Failure::Malformed),
        }
        if length > span.end - span.start {
            return Err(Failure::Short);
        }
        if let Some(index) = known {
            fields[index] = Field { number, bytes: span.start..span.start + length };
        }
        span.start += length;
    }
    Ok(fields)
}

fn varint(reader: &mut Reader, span: &mut Span) -> Result<u64, Failure> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = reader.array(span.next().ok_or(Failure::Short)?).map_err(Failure::Unread)?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Failure::Malformed)
}
