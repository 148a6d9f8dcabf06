//! What the operator has said about particular origins and addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use celln_authz::{Component, Destination};
use url::Url;

use crate::Settings;

/// The domains of OpenAI and Azure OpenAI. Their subdomains count too.
const COMPLETION_BOUND_DOMAINS: [&str; 4] =
    ["api.openai.com", "openai.azure.com", "openai.azure.us", "cognitiveservices.azure.com"];

pub struct Origins {
    private: Vec<String>,
    private_ranges: Vec<String>,
    /// The origins that get `max_completion_tokens`. `None` stands for [`COMPLETION_BOUND_DOMAINS`].
    with_completion_bound: Option<Vec<String>>,
    allowed_parameters: BTreeMap<String, Vec<String>>,
}

impl Origins {
    pub fn new(settings: &Settings, component: &Component) -> Result<Self> {
        let origins = Self {
            private: settings.private_origins.clone(),
            private_ranges: settings.private_ranges.clone(),
            with_completion_bound: settings.max_completion_tokens_origins.clone(),
            allowed_parameters: settings.allowed_parameters.clone(),
        };
        check_origins("privateOrigins", &origins.private)?;
        check_origins(
            "maxCompletionTokensOrigins",
            origins.with_completion_bound.iter().flatten(),
        )?;
        check_origins("allowedParameters", origins.allowed_parameters.keys())?;
        // Only the component parses the ranges, so checking a harmless destination finds a bad range at start-up.
        let loopback = origins.destination("https://localhost", &[[127, 0, 0, 1].into()]);
        (component.check_destination(&Destination { is_listed: true, ..loopback }))
            .context("`privateRanges` is not valid")?;
        Ok(origins)
    }

    pub fn destination(&self, origin: &str, addresses: &[IpAddr]) -> Destination {
        Destination {
            origin: origin.into(),
            is_listed: self.private.iter().any(|listed| listed == origin),
            addresses: addresses.iter().map(ToString::to_string).collect(),
            private_ranges: self.private_ranges.clone(),
        }
    }

    /// Returns whether this origin gets the output bound as `max_completion_tokens`, which other servers ignore.
    pub fn obeys_completion_bound(&self, origin: &str) -> bool {
        match &self.with_completion_bound {
            Some(origins) => origins.iter().any(|listed| listed == origin),
            None => is_openai_or_azure(origin),
        }
    }

    pub fn allowed_parameters(&self, origin: &str) -> Vec<String> {
        self.allowed_parameters.get(origin).cloned().unwrap_or_default()
    }
}

fn check_origins<'a>(key: &str, origins: impl IntoIterator<Item = &'a String>) -> Result<()> {
    for origin in origins {
        let authority = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
        let is_bare = |authority: &str| {
            !authority.contains(['/', '@', '?', '#', '*']) && *origin == origin.to_lowercase()
        };
        ensure!(
            authority.is_some_and(is_bare) && Url::parse(origin).is_ok(),
            "`{key}` takes only `scheme://host[:port]`, in lower case and with no path"
        );
    }
    Ok(())
}

fn is_openai_or_azure(origin: &str) -> bool {
    let host = origin.strip_prefix("https://").unwrap_or_default().trim_end_matches(":443");
    let mut prefixes =
        COMPLETION_BOUND_DOMAINS.iter().filter_map(|domain| host.strip_suffix(domain));
    prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_openai_and_azure_get_the_newer_bound_by_default() {
        for (origin, expected) in [
            ("https://api.openai.com", true),
            ("https://api.openai.com:443", true),
            ("https://eu.api.openai.com", true),
            ("https://acme.openai.azure.com", true),
            ("https://acme.cognitiveservices.azure.com", true),
            ("https://api.openai.com.example", false),
            ("https://myapi.openai.com", false),
            ("https://notopenai.azure.com", false),
            ("https://api.deepseek.com", false),
        ] {
            assert_eq!(super::is_openai_or_azure(origin), expected, "{origin}");
        }
    }
}
