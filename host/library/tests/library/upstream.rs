//! Tests against upstream's published data, which is not in this repository.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::{Issue, Reason};
use celln_authz_testing::{items, outside, read_json, text, vectors};
use serde_json::Value;

use crate::*;

#[test]
#[ignore = "needs outside data"]
fn canonical_encoding_vectors() {
    let file = read_json(outside("upstream/celln-model-requests/v1.json"));
    assert_eq!(items(&file["vectors"]).count(), 11);
    for vector in items(&file["vectors"]) {
        let result = COMPONENT.canonicalize(text(&vector["request"]));
        match vector["canonical"].as_str() {
            Some(canonical) => assert_eq!(result.unwrap().text, canonical),
            None => assert_eq!(reason(result), Reason::CredMalformed, "{}", vector["name"]),
        }
    }
}

#[test]
#[ignore = "needs outside data"]
fn issuing_reproduces_the_accepted_credentials() {
    let bundle = outside("upstream/celln-authorisation/v1");
    let cases = read_json(bundle.join("cases.json.gz"));
    let keys = read_json(bundle.join("signing/test-private-keys.json"));
    let accepted: Vec<_> = vectors(&cases)
        .filter(|(vector, _)| {
            vector["evaluator"] == "verify" && vector["expect"]["outcome"] == "accept"
        })
        .collect();
    assert_eq!(accepted.len(), 9);
    for (vector, decision) in accepted {
        let credential = text(&vector["credential"]);
        let [header, claims]: [Value; 2] = [0, 1].map(|index| {
            serde_json::from_slice(
                &URL_SAFE_NO_PAD.decode(credential.split('.').nth(index).unwrap()).unwrap(),
            )
            .unwrap()
        });
        let issue = Issue {
            expires_at: claims["exp"].as_i64(),
            jti: Some(text(&claims["jti"]).into()),
            ..Issue::new(
                text(&header["kid"]),
                text(&claims["operation"]).parse().unwrap(),
                claims["iat"].as_i64().unwrap(),
            )
        };
        let key = key_from(items(&keys["keys"]).find(|key| key["kid"] == header["kid"]).unwrap());
        assert_eq!(
            COMPONENT.issue(decision, issue, &key).unwrap(),
            credential,
            "{}",
            vector["name"]
        );
    }
}
