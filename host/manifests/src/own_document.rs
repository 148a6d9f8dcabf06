//! Documents of this project's own kinds, which are not Kubernetes objects.

use celln_authz::ObjectKey;

use crate::documents::FileObjects;
use crate::node::Node;
use crate::object::Object;
use crate::{InputError, Options, Position};

/// A PolicyTest, ModelQuota or ModelPrices document, kept as it was written.
#[derive(Clone, Copy)]
pub struct OwnDocument<'m> {
    pub(crate) file: &'m FileObjects<'m>,
    pub(crate) node: &'m Node<'m>,
}

impl OwnDocument<'_> {
    /// Returns the document as JSON, with its null members kept.
    pub fn to_value(self) -> serde_json::Value {
        self.node.to_value()
    }

    /// Returns the position of the value at a JSON Pointer, or of its nearest parent if the value was not written.
    pub fn position(self, path: &str) -> Position {
        self.file.position(&self.node.locate(path, &self.file.source.text))
    }

    /// Returns whether a value was written at a JSON Pointer.
    pub fn has(self, path: &str) -> bool {
        self.node.at(path).is_some()
    }

    /// Reads the manifest that is embedded at a JSON Pointer, and returns its key and JSON.
    ///
    /// # Errors
    /// Fails if the value is not exactly one well-formed object of a kind that the resolver reads.
    pub fn object(self, path: &str, options: &Options) -> Result<(ObjectKey, Vec<u8>), InputError> {
        let mut picked = FileObjects::from_documents(
            self.file.source,
            Vec::from_iter(self.node.at(path).cloned()),
        )?;
        let Some((kind, node)) = picked.objects.pop().filter(|_| picked.objects.is_empty()) else {
            return Err(InputError::new(
                "this is not one object of a kind that the resolver reads",
                "check its `apiVersion` and `kind`",
            )
            .at(self.position(path), ""));
        };
        let object = Object::new(kind, node, &picked, options)?;
        Ok((object.key, object.node.to_json()))
    }
}
