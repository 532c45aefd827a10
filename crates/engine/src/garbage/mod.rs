//! The engine's part in garbage collection: what operations hold, what a verdict spares, and the short
//! steps into which a collector divides its work. The order of those steps is the collector's business.

mod check;
mod hold;
mod marks;
mod span;
mod sweep;
mod verdict;
mod walk;

pub use check::Checked;
pub use hold::Census;
pub(crate) use hold::{Holds, OpenHold};
pub use marks::Marks;
pub use span::Span;
pub use sweep::Swept;
pub(crate) use verdict::Pages;
pub use walk::Expansion;
