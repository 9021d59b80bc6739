//! The URLs and names in a location. The API server checks them too, but the agent can be run without one.

use quorate_core::snapshot::S3Location;
use reqwest::Url;

use super::error::{StoreError, refused};

/// With no scheme, it is https.
pub fn parse(text: &str, field: &str) -> Result<Url, StoreError> {
    let text = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    let url = Url::parse(&text).ok().filter(is_plain);
    url.ok_or_else(|| refused(format!("its {field} is not an http or https URL")))
}

/// A name that goes into a URL.
pub fn name<'a>(name: &'a str, field: &str) -> Result<&'a str, StoreError> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_valid.then_some(name).ok_or_else(|| refused(format!("its {field}'s name is not valid")))
}

/// The endpoint, and whether its host names the bucket.
pub fn of_s3(location: &S3Location) -> Result<(Url, bool), StoreError> {
    let (mut url, bucket) = (parse(&location.endpoint, "endpoint")?, name(&location.bucket, "bucket")?);
    let Some(host) = url.domain().map(str::to_owned) else { return Ok((url, false)) };
    let is_local = url.port().is_some() || !host.contains('.') || host.split('.').any(|part| part == "svc");
    // A dot would put the name outside a wildcard certificate.
    let fits_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let is_virtual = fits_host && !location.force_path_style.unwrap_or(is_local);
    if is_virtual {
        url.set_host(Some(&format!("{bucket}.{host}"))).map_err(|error| refused(error.to_string()))?;
    }
    Ok((url, is_virtual))
}

pub fn region<'a>(location: &'a S3Location, url: &'a Url) -> Result<&'a str, StoreError> {
    let of_aws = || {
        let host = url.domain()?;
        let service = host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?;
        service.strip_suffix(".vpce").unwrap_or(service).rsplit_once('.').map(|(_, last)| last)
    };
    let given = location.region.as_deref().map(str::trim).filter(|region| !region.is_empty());
    let region = given.or_else(|| of_aws().filter(|last| !last.starts_with("s3"))).unwrap_or("us-east-1");
    region
        .chars()
        .all(|c| c.is_ascii_graphic())
        .then_some(region)
        .ok_or_else(|| refused("its region is not valid"))
}

/// AWS's own STS. It gets a token, so the region must not be able to turn the host into somebody else's.
pub fn of_sts(region: &str) -> Result<Url, StoreError> {
    let is_aws = region.rsplit_once('-').is_some_and(|(area, number)| {
        area.chars().all(|c| c.is_ascii_lowercase() || c == '-') && number.parse::<u8>().is_ok()
    });
    if !is_aws {
        return Err(refused("its region is not one of AWS's, so it needs roleARN and stsEndpoint"));
    }
    let china = if region.starts_with("cn-") { ".cn" } else { "" };
    parse(&format!("sts.{region}.amazonaws.com{china}"), "region")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(endpoint: &str, bucket: &str, path_style: Option<bool>) -> Result<String, StoreError> {
        let location = json!({"endpoint": endpoint, "bucket": bucket, "forcePathStyle": path_style});
        let location: S3Location = serde_json::from_value(location).unwrap();
        let (url, _) = of_s3(&location)?;
        Ok(format!("{url} {}", region(&location, &url)?))
    }

    #[test]
    fn ordinary_spellings_of_an_endpoint_work() {
        for (endpoint, bucket, path_style, expected) in [
            ("s3.eu-west-1.amazonaws.com", "b", None, "https://b.s3.eu-west-1.amazonaws.com/ eu-west-1"),
            ("https://s3.amazonaws.com/", "b", None, "https://b.s3.amazonaws.com/ us-east-1"),
            (
                "https://s3.eu-west-1.amazonaws.com",
                "a.b",
                None,
                "https://s3.eu-west-1.amazonaws.com/ eu-west-1",
            ),
            (
                "s3.cn-north-1.amazonaws.com.cn",
                "b",
                None,
                "https://b.s3.cn-north-1.amazonaws.com.cn/ cn-north-1",
            ),
            (
                "v.s3.eu-west-1.vpce.amazonaws.com",
                "b",
                None,
                "https://b.v.s3.eu-west-1.vpce.amazonaws.com/ eu-west-1",
            ),
            ("https://s3.example.com", "b", Some(true), "https://s3.example.com/ us-east-1"),
            ("http://minio.storage.svc", "b", None, "http://minio.storage.svc/ us-east-1"),
            ("HTTP://minio.storage:9000", "b", None, "http://minio.storage:9000/ us-east-1"),
            ("http://minio.storage:9000", "b", Some(false), "http://b.minio.storage:9000/ us-east-1"),
            ("http://[fd00::1]:9000", "b", Some(false), "http://[fd00::1]:9000/ us-east-1"),
        ] {
            assert_eq!(resolve(endpoint, bucket, path_style).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_endpoint_that_is_no_plain_url_is_refused() {
        for endpoint in ["", "ftp://host", "https://key:secret@host", "https://host?x", "https://a{b"] {
            assert!(resolve(endpoint, "b", None).unwrap_err().1.contains("endpoint"), "{endpoint:?}");
        }
        assert!(resolve("host", "b/c", None).unwrap_err().1.contains("bucket"));
    }

    #[test]
    fn a_region_chooses_among_the_hosts_of_sts_and_no_others() {
        assert_eq!(of_sts("us-gov-west-1").unwrap().as_str(), "https://sts.us-gov-west-1.amazonaws.com/");
        assert_eq!(of_sts("cn-north-1").unwrap().as_str(), "https://sts.cn-north-1.amazonaws.com.cn/");
        // The last two would name a bucket called sts.
        for region in ["other.test/-1", "auto", "s3", "s3-us-west-2"] {
            assert!(of_sts(region).is_err(), "{region}");
        }
    }
}
