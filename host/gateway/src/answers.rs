//! The answers that a duplicate request can still be given. They are kept only in memory, never in the ledger.

use axum::body::Bytes;
use celln_authz::Decision;
use celln_authz_server::ErrorReply;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::ledger::{RequestId, TurnKey};

const MAX_BYTES: u64 = 32 << 20;
/// The bytes that a cached answer is assumed to take besides its body.
const OVERHEAD: usize = 1024;

/// The provider's body, or the refusal that took its place.
pub type Answer = Result<Bytes, ErrorReply>;

/// A cache of answers, keyed by turn and request ID. Each answer is stored with its turn's deadline.
pub struct Answers(Cache<(TurnKey, RequestId), (i64, Answer), Size>);

impl Default for Answers {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MAX_BYTES, Size))
    }
}

impl Answers {
    pub fn keep(&self, turn: TurnKey, request_id: RequestId, deadline: i64, answer: &Answer) {
        // The body is copied, so that the original's share of the buffers is given back once it is sent.
        self.0.insert(
            (turn, request_id),
            (deadline, answer.clone().map(|body| Bytes::copy_from_slice(&body))),
        );
    }

    /// Returns the cached answer, unless its turn is no longer open. `is_open` comes from the ledger, because another
    /// replica may have closed the turn.
    pub fn recall(&self, turn: TurnKey, request_id: RequestId, is_open: bool) -> Option<Answer> {
        let key = (turn, request_id);
        if !is_open {
            self.0.remove(&key);
        }
        self.0.get(&key).map(|(_, answer)| answer)
    }

    pub fn forget_closed(&self, closed: &Decision) {
        self.0.retain(|(turn, _), _| !turn.is_closed_by(closed));
    }

    pub fn forget_expired(&self, now: i64) {
        self.0.retain(|_, (deadline, _)| now < *deadline);
    }
}

#[derive(Clone)]
struct Size;

impl<K> Weighter<K, (i64, Answer)> for Size {
    fn weight(&self, _: &K, (_, answer): &(i64, Answer)) -> u64 {
        (OVERHEAD + answer.as_ref().map_or(0, Bytes::len)) as u64
    }
}
