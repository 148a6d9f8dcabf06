//! Reads HTTP bodies within one budget of memory for the whole process.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Settings;

const ROOM_PATIENCE: Duration = Duration::from_secs(5);

pub struct Buffers {
    all: Arc<Semaphore>,
    /// Three quarters of that, so that no crowd of callers leaves none for a paid answer or a close.
    for_callers: Arc<Semaphore>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Anyone,
    /// It has shown the transport token.
    Controller,
    /// Its answer is paid for, so it waits a little for room.
    Provider,
}

/// A body, which holds its share of the budget until it is dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    shares: Vec<OwnedSemaphorePermit>,
}

pub enum Unread<E> {
    TooLarge,
    /// The process holds as many bytes as it may.
    NoRoom,
    Failed(E),
}

impl Buffers {
    pub fn configure(settings: &mut Settings) -> anyhow::Result<Self> {
        let bytes = settings.positive("maxBufferedBytes", 256 << 20)?;
        Ok(Self {
            all: Semaphore::new(bytes).into(),
            for_callers: Semaphore::new(bytes / 4 * 3).into(),
        })
    }

    /// Room is taken as bytes arrive, so announcing a large body reserves nothing.
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
        limit: usize,
        sender: Sender,
    ) -> Result<Buffer, Unread<B::Error>> {
        if body.size_hint().lower() > limit as u64 {
            return Err(Unread::TooLarge);
        }
        let mut buffer = Buffer { bytes: Vec::new(), shares: Vec::new() };
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(Unread::Failed)?.into_data() else { continue };
            if buffer.bytes.len() + chunk.len() > limit {
                return Err(Unread::TooLarge);
            }
            self.take(chunk.len(), sender, &mut buffer.shares).await.ok_or(Unread::NoRoom)?;
            // Growing by doubling would leave up to twice the counted bytes in use.
            buffer.bytes.reserve_exact(chunk.len() + body.size_hint().lower() as usize);
            buffer.bytes.extend_from_slice(&chunk);
        }
        buffer.bytes.shrink_to_fit();
        Ok(buffer)
    }

    /// For text that was made from a caller's body. None if there is no room.
    pub async fn hold(&self, mut text: String) -> Option<Buffer> {
        let mut shares = Vec::new();
        self.take(text.len(), Sender::Anyone, &mut shares).await?;
        text.shrink_to_fit();
        Some(Buffer { bytes: text.into(), shares })
    }

    async fn take(
        &self,
        bytes: usize,
        sender: Sender,
        shares: &mut Vec<OwnedSemaphorePermit>,
    ) -> Option<()> {
        let pools = if sender == Sender::Anyone {
            &[&self.all, &self.for_callers][..]
        } else {
            &[&self.all]
        };
        for (index, pool) in pools.iter().map(|pool| Arc::clone(pool)).enumerate() {
            let share = match sender {
                Sender::Provider => {
                    timeout(ROOM_PATIENCE, pool.acquire_many_owned(bytes.try_into().ok()?))
                        .await
                        .ok()?
                        .ok()?
                }
                _ => pool.try_acquire_many_owned(bytes.try_into().ok()?).ok()?,
            };
            match shares.get_mut(index) {
                Some(held) => held.merge(share),
                None => shares.push(share),
            }
        }
        Some(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
