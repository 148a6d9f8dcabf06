//! Reads Kubernetes manifests as `kubectl apply` would, and fills in what the API server would.
//!
//! Policies only narrow one another, so a policy that is dropped widens the result. Whatever might
//! be one of our objects is therefore loaded or reported, never passed over.
//!
//! [`Sources`] holds the text of the files. [`Manifests`] turns it into the objects that the
//! component takes, and finds the line of any field that the component points at.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod documents;
mod excerpt;
mod files;
mod ignored;
mod input_error;
mod json;
mod kinds;
mod kustomization;
mod kustomize;
mod manifests;
mod mentions;
mod node;
mod object;
mod originals;
mod own_document;
mod quotas;
mod repository;
mod scalar;
mod source;
#[cfg(unix)]
mod stamp;
mod walk;
mod yaml;

pub use excerpt::Excerpt;
pub use files::Sources;
pub use ignored::Ignored;
pub use input_error::InputError;
pub use manifests::{Manifests, Options};
pub use object::{StandIn, stand_in_uid};
pub use own_document::OwnDocument;
pub use quotas::{QuotaDocuments, read_quotas_file};
pub use repository::Repository;
pub use source::Position;
#[cfg(unix)]
pub use stamp::Stamp;
