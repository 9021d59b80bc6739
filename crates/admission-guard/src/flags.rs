use k8s_openapi::jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::rules::pools::Pool;

/// Quorate's admission guard. It finds the API server as kubectl does, or from its Pod.
#[derive(Debug, clap::Args)]
pub struct Flags {
    /// The ValidatingWebhookConfiguration to publish this replica's CA in
    #[arg(long)]
    pub(crate) webhook_configuration: String,

    /// The name by which the API server calls the guard: SERVICE.NAMESPACE.svc
    #[arg(long)]
    pub(crate) dns_name: String,

    /// Where to serve reviews, on every address
    #[arg(long, default_value_t = 8443)]
    pub(crate) port: u16,

    /// How long each serving certificate lasts, such as 12h or 7d
    #[arg(long, default_value = "7d", value_parser = lifetime)]
    pub(crate) certificate_lifetime: SignedDuration,

    /// Warn of what would have been refused, and reserve nothing
    #[arg(long)]
    pub(crate) warn_only: bool,

    /// A pool of machines to guard, as JSON; may be repeated
    #[arg(long = "pool", value_name = "JSON")]
    pub(crate) pools: Vec<Pool>,
}

fn lifetime(text: &str) -> Result<SignedDuration, String> {
    let allowed = SignedDuration::from_secs(10)..=SignedDuration::from_hours(24 * 3650);
    let span = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.ok().filter(|span| allowed.contains(span)).ok_or_else(|| "expected a time from 10s to 3650d".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_leaves_time_to_renew() {
        for (text, hours) in [("7d", 168), ("12h", 12), ("1d12h", 36)] {
            assert_eq!(lifetime(text), Ok(SignedDuration::from_hours(hours)));
        }
        assert!(["9s", "-1h", "7", "4000d", ""].iter().all(|text| lifetime(text).is_err()));
    }
}
