//! Checks that the gateway's HTTP client goes to the origin that the rules judged, or nowhere.
#![no_main]

use celln_authz_rules::parsers::{Origin, OriginPattern};
use url::Url;

libfuzzer_sys::fuzz_target!(|endpoint: &str| {
    let (Ok(origin), Ok(url)) = (Origin::of(endpoint), Url::parse(endpoint)) else { return };
    assert_eq!(url.origin(), Url::parse(&origin.text).unwrap().origin());
    assert!(
        url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none()
    );
    assert_eq!(origin.is_https, url.scheme() == "https");
    assert_eq!(
        origin.port.or(Some(if origin.is_https { 443 } else { 80 })),
        url.port_or_known_default()
    );
    let own = url.domain().and_then(OriginPattern::parse);
    if let Some(pattern) = own.filter(|pattern| origin.is_allowed_by(pattern)) {
        assert!(origin.is_denied_by(&pattern));
    }
});
