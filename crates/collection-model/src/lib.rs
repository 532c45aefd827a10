//! The protocol of garbage collection, small enough to try in every order. It shares no code with the store.
//!
//! It checks that no block which a range reaches, or which a valid hold keeps, is ever swept. Each safeguard
//! can be taken out, and a test shows the loss that follows.
//!
//! A process that freezes is one that takes no step for a while, so every pause is covered. Left out are
//! merges, the takeover of a range, and the storing of verdicts as blocks.
#![cfg(test)]

mod access;
mod blocks;
mod collector;
mod control;
mod disk;
mod safeguard;
mod tests;
mod world;
