//! Tells the linker what kind of library this is.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libpmrt.so");
    // MPI_X must reach our own PMPI_X, and without a relocation. Data stays interposable, since
    // executables hold copies of it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
    // Threads of the runtime may outlive a dlclose.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
