//! Reads HTTP bodies within one budget of memory for the whole process.

use std::sync::Arc;

use axum::body::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Settings;

pub struct Buffers(Arc<Semaphore>);

/// A body, which holds its share of the budget until it is dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    share: OwnedSemaphorePermit,
}

pub enum Unread<E> {
    TooLarge,
    /// The process holds as many bytes as it may.
    NoRoom,
    Failed(E),
}

impl Buffers {
    pub fn configure(settings: &mut Settings) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Semaphore::new(settings.positive("maxBufferedBytes", 256 << 20)?))))
    }

    /// Room is taken as bytes arrive, so announcing a large body reserves nothing.
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
    ) -> Result<Buffer, Unread<B::Error>> {
        if body.size_hint().lower() > limit as u64 {
            return Err(Unread::TooLarge);
        }
        let mut buffer = Buffer { bytes: Vec::new(), share: self.take(0)? };
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(Unread::Failed)?.into_data() else { continue };
            if buffer.bytes.len() + chunk.len() > limit {
                return Err(Unread::TooLarge);
            }
            buffer.share.merge(self.take(chunk.len())?);
            buffer.bytes.extend_from_slice(&chunk);
        }
        buffer.bytes.shrink_to_fit();
        Ok(buffer)
    }

    fn take<E>(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Unread<E>> {
        let bytes = bytes.try_into().map_err(|_| Unread::TooLarge)?;
        Arc::clone(&self.0).try_acquire_many_owned(bytes).map_err(|_| Unread::NoRoom)
    }
}

impl Buffer {
    /// Swaps the content for text that was made from it, under the same share.
    pub fn replace(self, text: String) -> Self {
        Self { bytes: text.into(), ..self }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
