//! The hill climber that CentrBal, TrGuide and DistrBal share. They differ in its rules and its stages.

mod board;
mod hint;
mod level;
mod row;
mod score;
mod search;
mod site;

pub use board::{Aim, Board, Freedom, Rules};
pub use hint::Caps;
pub use row::{Code, Row, UNIT};
pub use score::{Dim, Floor};
pub use search::{Effort, Stage};
pub use site::{At, Level, Site};
