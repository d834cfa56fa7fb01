//! The integration tests, one module to an area. They use the tree that `make` staged.

mod harness;
