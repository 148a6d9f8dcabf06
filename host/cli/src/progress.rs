//! A bar on standard error, for work that has taken a while. It is shown only on a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};

const QUIET_TIME: Duration = Duration::from_millis(300);

/// Takes how much is done and how much there is. The bar is cleared when this is dropped.
pub fn bar() -> impl FnMut(usize, usize) {
    let (started, mut bar) = (Instant::now(), None);
    move |done, total| {
        if started.elapsed() >= QUIET_TIME {
            let bar = bar.get_or_insert_with(|| {
                ProgressBar::no_length().with_finish(ProgressFinish::AndClear)
            });
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    }
}
