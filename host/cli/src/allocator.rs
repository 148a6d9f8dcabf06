//! Tunes the C library's allocator for the gateway, which holds many large bodies at once.

/// Gives each large body pages of its own, which go back to the system when the body is dropped.
///
/// Left alone, glibc raises its threshold for that as soon as one such body is freed. Later prompts then leave holes in
/// the heap that are too small for the answers, and the process can take a third more memory than its limits allow for.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn return_large_bodies() {
    const LARGE_BYTES: libc::c_int = 128 << 10;
    // Fixing the first threshold also fixes this one, which would be so low that the heap shrank after every call.
    const SPARE_HEAP_BYTES: libc::c_int = 8 << 20;
    #[expect(unsafe_code, reason = "`mallopt` takes no pointer, and locks the allocator itself.")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, SPARE_HEAP_BYTES);
    }
}

/// Does nothing, because only glibc moves its threshold.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_large_bodies() {}
