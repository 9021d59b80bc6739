use std::time::Duration;

use tokio::time::sleep;

const TRIM_PERIOD: Duration = Duration::from_secs(30);

/// Returns free memory to the system, which glibc does not do by itself after a burst of work.
/// `docs/performance.md` shows how much that saves.
pub async fn trim_periodically() {
    loop {
        sleep(TRIM_PERIOD).await;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code, reason = "the call takes no pointer, and is safe from any thread")]
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
