//! Reads HTTP bodies within one budget of memory for the whole process.

use std::sync::Arc;

use axum::body::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::fair_share::{FairShare, Share, Tenant};

/// The number of bytes up to which a tenant may use the reserve. It is enough for one call of the largest size.
const LITTLE_BYTES: usize = 1 << 20;
/// The size up to which an answer takes no room, because its call's slot already bounds it. Some providers send white
/// space for minutes before the answer, and those calls should not hold room meanwhile.
const UNCOUNTED_ANSWER_BYTES: usize = 16 << 10;

/// The process's budget of memory for HTTP bodies.
pub struct Buffers {
    /// The room for callers with the transport token. It is separate, so that tenants cannot crowd out a close.
    controller: Arc<FairShare>,
    tenants: Arc<FairShare>,
}

/// The party whose share of the budget a body counts against.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    /// A caller that has the transport token.
    Controller,
    /// A tenant, whose room is shared fairly with the other tenants.
    Tenant(&'a Tenant),
}

/// A body, which holds its share of the budget until it is dropped.
pub struct Buffer {
    bytes: Bytes,
    _share: Share,
}

/// The reason why a body was not read.
pub enum Unread<E> {
    /// The body is over its size limit.
    TooLarge,
    /// The sender, or the whole process, holds as many bytes as it may.
    NoRoom,
    /// The stream of the body failed with this error.
    Failed(E),
}

impl Buffers {
    /// Returns the budget for a service whose callers all have the transport token.
    pub fn new(bytes: usize) -> Self {
        Self::divided(bytes, 0)
    }

    /// Returns a budget of which tenants share seven eighths. The rest is for callers with the transport token.
    pub fn with_tenants(bytes: usize) -> Self {
        Self::divided(bytes, bytes / 8 * 7)
    }

    fn divided(bytes: usize, tenants: usize) -> Self {
        Self {
            controller: FairShare::new(bytes - tenants, 0, 0),
            tenants: FairShare::new(tenants, tenants / 16, LITTLE_BYTES),
        }
    }

    /// Returns an empty share, and the most bytes that the sender's requests may hold together.
    fn share(&self, sender: Sender<'_>) -> (Share, usize) {
        match sender {
            Sender::Controller => {
                (self.controller.share(&Tenant::default()), self.controller.capacity())
            }
            Sender::Tenant(tenant) => (self.tenants.share(tenant), self.tenants.capacity() / 4 * 3),
        }
    }

    /// Reads a request's body. Room is taken as bytes arrive, so announcing a large body reserves nothing.
    ///
    /// # Errors
    /// The body is over `limit`, the sender has no room for it, or its stream fails.
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
        sender: Sender<'_>,
    ) -> Result<Buffer, Unread<B::Error>> {
        let (mut share, most) = self.share(sender);
        let mut bytes = Vec::new();
        while let Some(chunk) = next_chunk(&mut body, bytes.len(), limit).await? {
            share.grow(chunk.len(), most).map_err(|_| Unread::NoRoom)?;
            append(&mut bytes, &chunk, &body);
        }
        Ok(Buffer::new(bytes, share))
    }

    /// Reads a provider's answer. The answer is already paid for, so this waits for room and may use more than a
    /// request may. All the room that could be needed is taken at once, because answers that each held a part could
    /// wait for each other for ever.
    ///
    /// # Errors
    /// The answer is over `limit`, is larger than a tenant may ever hold, or its stream fails.
    pub async fn read_answer<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
        tenant: &Tenant,
    ) -> Result<Buffer, Unread<B::Error>> {
        let mut share = self.tenants.share(tenant);
        let most = self.tenants.capacity() / 8 * 7;
        let mut bytes = Vec::new();
        let mut room = UNCOUNTED_ANSWER_BYTES;
        while let Some(chunk) = next_chunk(&mut body, bytes.len(), limit).await? {
            let length = bytes.len() + chunk.len();
            if length > room {
                if room > UNCOUNTED_ANSWER_BYTES || length > most {
                    return Err(Unread::NoRoom);
                }
                room =
                    body.size_hint().exact().map_or(limit, |rest| length + rest as usize).min(most);
                share.grow_when_free(room, most).await;
            }
            append(&mut bytes, &chunk, &body);
        }
        share.shrink_to(bytes.len());
        Ok(Buffer::new(bytes, share))
    }

    /// Counts bytes that are already in memory against a tenant's share. Returns `None` if the tenant has no room.
    pub fn hold(&self, bytes: Bytes, tenant: &Tenant) -> Option<Bytes> {
        let (mut share, most) = self.share(Sender::Tenant(tenant));
        share.grow(bytes.len(), most).ok()?;
        Some(Bytes::from_owner(Buffer { bytes, _share: share }))
    }
}

/// Returns the next piece of a body of which `length` bytes have been read, or `None` at its end.
pub async fn next_chunk<B: Body<Data = Bytes> + Unpin>(
    body: &mut B,
    length: usize,
    limit: usize,
) -> Result<Option<Bytes>, Unread<B::Error>> {
    if body.size_hint().lower() > (limit - length) as u64 {
        return Err(Unread::TooLarge);
    }
    let Some(frame) = body.frame().await else { return Ok(None) };
    let chunk = frame.map_err(Unread::Failed)?.into_data().unwrap_or_default();
    if length + chunk.len() > limit { Err(Unread::TooLarge) } else { Ok(Some(chunk)) }
}

/// Appends a chunk, and reserves the exact length if that is known. Growing by doubling would use up to twice the bytes
/// that are counted.
fn append(bytes: &mut Vec<u8>, chunk: &[u8], rest: &impl Body) {
    if let Some(rest) = rest.size_hint().exact() {
        bytes.reserve_exact(chunk.len() + rest as usize);
    }
    bytes.extend_from_slice(chunk);
}

impl Buffer {
    fn new(bytes: Vec<u8>, share: Share) -> Self {
        Self { bytes: bytes.into_boxed_slice().into(), _share: share }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
