//! Redpanda's release numbers.

use derive_more::Display;

/// Such as 25.2.1.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
#[display("{year}.{feature}.{patch}")]
pub struct Release {
    pub year: u16,
    pub feature: u16,
    pub patch: u16,
}

impl Release {
    /// Reads `25.2.1`, an image's tag such as `v25.2.1-fips`, or what a broker reports, such as `v25.2.1 - 0a1b2c`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim_start_matches('v').split([' ', '-']).next()?.split('.');
        let mut next = || numbers.next()?.parse().ok();
        let release = Self { year: next()?, feature: next()?, patch: next()? };
        // A tag such as 1.0.0 is somebody's own numbering.
        (21..100).contains(&release.year).then_some(release)
    }

    pub fn of_image(image: &str) -> Option<Self> {
        Self::parse(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
    }

    pub fn feature_release(self) -> (u16, u16) {
        (self.year, self.feature)
    }

    /// The feature release that follows this one. A year has three.
    pub fn next_feature_release(self) -> (u16, u16) {
        if self.feature >= 3 { (self.year + 1, 1) } else { (self.year, self.feature + 1) }
    }

    /// Whether it has the pre-restart and post-restart probes. They work only once every broker has them.
    pub fn has_restart_probes(self) -> bool {
        self.year >= 25
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_redpandas_own_numbers_are_read_from_an_image() {
        let read = |image| Release::of_image(image).map(|release| release.to_string());
        for image in ["redpanda:25.2.10", "a:5000/b/redpanda:v25.2.10-fips", "redpanda:v25.2.10@sha256:00"] {
            assert_eq!(read(image).as_deref(), Some("25.2.10"));
        }
        for image in ["a:25.2.1/redpanda", "redpanda:latest", "redpanda:1.2.3", "redpanda@sha256:00"] {
            assert_eq!(read(image), None);
        }
    }
}
