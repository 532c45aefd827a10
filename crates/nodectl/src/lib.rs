//! The admin command line, and the admin API it speaks.

pub mod access;
mod accounts;
pub mod api;
pub mod auth;
mod client;
mod commands;
mod damage;
pub mod disks;
mod jobs;
pub mod keys;
mod plan;
mod secrets;
mod shape;
mod show;
mod tls;

pub use commands::main;
