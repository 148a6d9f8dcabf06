//! Shows a progress bar on standard error once work has taken a while. The bar appears only on a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};

const QUIET_TIME: Duration = Duration::from_millis(300);

/// Returns a function that takes how much is done and how much there is. Dropping the function clears the bar.
pub fn bar() -> impl FnMut(usize, usize) {
    let started = Instant::now();
    let mut bar = None;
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
