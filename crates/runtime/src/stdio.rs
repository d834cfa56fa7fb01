//! C's standard streams. The buffer of `stdout` would die with a rank that crashes or is killed, and
//! would hold a prompt back while the rank waits for the answer.

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// It runs when the library is loaded, since a program may prompt before it joins its job.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = flush_before_each_read;

/// glibc flushes a line-buffered `stdout` before it refills a stream that is line-buffered too, as a
/// terminal is. A rank's input is a pipe, so it is marked as such. Nothing else changes for it.
extern "C" fn flush_before_each_read() {
    // SAFETY: the stream is libc's own, and without a new buffer glibc only sets a flag. A buffer of
    // one byte means that the program asked for none.
    unsafe {
        if ftrylockfile(stdin) == 0 {
            if __fbufsize(stdin) != 1 {
                libc::setvbuf(stdin, std::ptr::null_mut(), libc::_IOLBF, 0);
            }
            funlockfile(stdin);
        }
    }
}

/// Never waits for another thread.
pub(crate) fn flush() {
    // SAFETY: the stream is libc's own, and is flushed only if no other thread is using it.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
    }
}

/// Makes C's standard output line-buffered if it is a pipe, as it is under `pmrun`. A rank can then
/// crash or be killed without losing a line.
pub(crate) fn flush_each_line() {
    // SAFETY: the stream is libc's own, `status` is filled before it is read, and glibc allows a
    // change of mode at any time. A buffer of one byte means that the program asked for none.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        let is_pipe =
            libc::fstat(1, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFIFO;
        if is_pipe && __fbufsize(stdout) != 1 {
            libc::fflush(stdout);
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}
