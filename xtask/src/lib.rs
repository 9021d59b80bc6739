//! Development tasks. A library, because the end-to-end tests drive the lab through it.

pub mod argocd;
pub mod bench;
pub mod chaos;
pub mod chart;
pub mod check;
pub mod fuzz;
pub mod generate;
pub mod images;
pub mod lab;
pub mod reference;
pub mod released;
pub mod shell;
pub mod test;
pub mod tools;
pub mod up;
pub mod workspace;
