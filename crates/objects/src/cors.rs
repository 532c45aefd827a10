//! A bucket's rules on which web pages may read its answers.

use serde::{Deserialize, Serialize};

/// An origin or a header's name may hold one `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorsRule {
    pub id: Option<String>,
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    /// What a page may send.
    pub headers: Vec<String>,
    /// What a page may read.
    pub exposed: Vec<String>,
    pub max_age_seconds: Option<u32>,
}
