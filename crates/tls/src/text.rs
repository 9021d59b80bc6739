//! PEM as text.

use pem::{EncodeConfig, LineEnding, Pem};

/// Takes off what editors and YAML leave behind: a byte-order mark, and spaces around lines.
pub fn tidy(pem: &[u8]) -> Vec<u8> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    pem.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b'\n')
}

pub fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
