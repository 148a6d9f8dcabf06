//! Answers that a duplicate request can still be given. They live only here, never in the ledger.

use crate::ledger::TurnKey;
use axum::body::Bytes;
use celln_authz::Decision;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use celln_authz_server::ErrorReply;

const MAX_BYTES: u64 = 32 << 20;
/// What an entry takes besides its body.
const OVERHEAD: usize = 1024;

/// The provider's body, or the refusal that took its place.
pub type Answer = Result<Bytes, ErrorReply>;

/// By turn and request ID, each with its turn's deadline.
pub struct Answers(Cache<(TurnKey, String), (i64, Answer), Size>);

impl Default for Answers {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, MAX_BYTES, Size))
    }
}

impl Answers {
    pub fn keep(&self, turn: TurnKey, request_id: String, deadline: i64, answer: &Answer) {
        // A copy, so that the original's share of the buffers is given back once it is sent.
        self.0.insert(
            (turn, request_id),
            (deadline, answer.clone().map(|body| Bytes::copy_from_slice(&body))),
        );
    }

    /// Another replica may have closed the turn, so the ledger says whether it is still open.
    pub fn recall(&self, turn: TurnKey, request_id: String, is_open: bool) -> Option<Answer> {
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
