//! Decodes a protobuf message where it lies in a file, without loading its byte fields.

use crate::{
    Result, damaged,
    reader::{Reader, Span},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Number,
    Bytes,
}

/// A field's last value. One that is absent is zero, or empty.
#[derive(Clone, Default)]
pub struct Field {
    pub number: u64,
    pub bytes: Span,
}

const UNDECODABLE: &str = "a record cannot be decoded";

/// `kinds` describes the fields numbered from 1. Later fields are skipped.
pub fn decode<const N: usize>(reader: &mut Reader, mut span: Span, kinds: [Kind; N]) -> Result<[Field; N]> {
    let mut fields = std::array::from_fn(|_| Field::default());
    while !span.is_empty() {
        let tag = varint(reader, &mut span)?;
        let Some(index) = (tag >> 3).checked_sub(1) else { return damaged(UNDECODABLE) };
        let mut field = Field::default();
        let (kind, length) = match tag & 7 {
            0 => {
                field.number = varint(reader, &mut span)?;
                (Some(Kind::Number), 0)
            }
            1 => (None, 8),
            2 => (Some(Kind::Bytes), varint(reader, &mut span)?),
            5 => (None, 4),
            _ => return damaged(UNDECODABLE),
        };
        if length > span.end - span.start {
            return damaged(UNDECODABLE);
        }
        field.bytes = span.start..span.start + length;
        span.start += length;
        if index < N as u64 {
            if kind != Some(kinds[index as usize]) {
                return damaged(UNDECODABLE);
            }
            fields[index as usize] = field;
        }
    }
    Ok(fields)
}

fn varint(reader: &mut Reader, span: &mut Span) -> Result<u64> {
    let mut value = 0;
    for (shift, at) in (0..64).step_by(7).zip(span) {
        let [byte] = reader.array(at)?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    damaged(UNDECODABLE)
}
