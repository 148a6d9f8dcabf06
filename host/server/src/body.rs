//! Reads HTTP bodies within one budget of memory for the whole process.

use std::sync::Arc;

use axum::body::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::fair_share::{FairShare, Share, Tenant};

/// A tenant with no more than this in memory can always have a call of the largest size.
const LITTLE_BYTES: usize = 1 << 20;
/// An answer this small is counted with its call's slot. Some providers send white space for minutes
/// before the answer, and those calls should not hold room meanwhile.
const UNCOUNTED_ANSWER_BYTES: usize = 16 << 10;

pub struct Buffers {
    /// For callers with the transport token, so that no crowd of tenants leaves none for a close.
    controller: Arc<FairShare>,
    tenants: Arc<FairShare>,
}

/// Whose room a body takes.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Controller,
    Tenant(&'a Tenant),
}

/// A body, which holds its share of the budget until it is dropped.
pub struct Buffer {
    bytes: Bytes,
    _share: Share,
}

pub enum Unread<E> {
    TooLarge,
    /// The sender, or the whole process, holds as many bytes as it may.
    NoRoom,
    Failed(E),
}

impl Buffers {
    /// For a service whose callers all have the transport token.
    pub fn new(bytes: usize) -> Self {
        Self::divided(bytes, 0)
    }

    pub fn with_tenants(bytes: usize) -> Self {
        Self::divided(bytes, bytes / 8 * 7)
    }

    fn divided(bytes: usize, tenants: usize) -> Self {
        Self {
            controller: FairShare::new(bytes - tenants, 0, 0),
            tenants: FairShare::new(tenants, tenants / 16, LITTLE_BYTES),
        }
    }

    /// An empty share, and the most that its sender's requests may hold.
    fn share(&self, sender: Sender<'_>) -> (Share, usize) {
        match sender {
            Sender::Controller => {
                (self.controller.share(&Tenant::default()), self.controller.capacity())
            }
            Sender::Tenant(tenant) => (self.tenants.share(tenant), self.tenants.capacity() / 4 * 3),
        }
    }

    /// Room is taken as bytes arrive, so announcing a large body reserves nothing.
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
        sender: Sender<'_>,
    ) -> Result<Buffer, Unread<B::Error>> {
        let ((mut share, most), mut bytes) = (self.share(sender), Vec::new());
        while let Some(chunk) = next_chunk(&mut body, bytes.len(), limit).await? {
            share.grow(chunk.len(), most).map_err(|_| Unread::NoRoom)?;
            append(&mut bytes, &chunk, &body);
        }
        Ok(Buffer::new(bytes, share))
    }

    /// An answer is paid for, so it waits for room, and may use more of it than requests may. It takes all
    /// that it could need at once, or answers that each had a part could wait for each other.
    pub async fn read_answer<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
        tenant: &Tenant,
    ) -> Result<Buffer, Unread<B::Error>> {
        let (mut share, most) = (self.tenants.share(tenant), self.tenants.capacity() / 8 * 7);
        let (mut bytes, mut room) = (Vec::new(), UNCOUNTED_ANSWER_BYTES);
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

    /// Counts bytes that are already in memory. None if the tenant has no room.
    pub fn hold(&self, bytes: Bytes, tenant: &Tenant) -> Option<Bytes> {
        let (mut share, most) = self.share(Sender::Tenant(tenant));
        share.grow(bytes.len(), most).ok()?;
        Some(Bytes::from_owner(Buffer { bytes, _share: share }))
    }
}

/// The next piece of a body of which `length` bytes have been read.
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

/// Growing by doubling would leave up to twice the counted bytes in use, so a known length is used.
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
