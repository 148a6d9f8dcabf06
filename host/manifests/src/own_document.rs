//! A document of one of our own kinds, such as test cases or a quota. It is kept as it was written.

use celln_authz::ObjectKey;

use crate::documents::FileObjects;
use crate::node::Node;
use crate::object::Object;
use crate::{InputError, Options, Position};

#[derive(Clone, Copy)]
pub struct OwnDocument<'m> {
    pub(crate) file: &'m FileObjects<'m>,
    pub(crate) node: &'m Node<'m>,
}

impl OwnDocument<'_> {
    pub fn to_value(self) -> serde_json::Value {
        self.node.to_value()
    }

    /// Where the value at a JSON Pointer was written, or else its nearest parent.
    pub fn position(self, path: &str) -> Position {
        self.file.position(&self.node.locate(path, &self.file.source.text))
    }

    pub fn has(self, path: &str) -> bool {
        self.node.at(path).is_some()
    }

    /// Reads the manifest at a JSON Pointer as any other is read, and returns its JSON.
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
