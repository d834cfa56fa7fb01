//! The switch, its routes and its files, through the public interface.

mod files;
mod lossy;
mod routes;
mod switch;
