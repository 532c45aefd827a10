//! Black-box tests of real `onefold` processes. AWS's documented behaviour is the specification.

#![allow(clippy::unwrap_used)]

mod fixture;

mod access;
mod addressing;
mod buckets;
mod checksums;
mod cluster;
mod collection;
mod conditions;
mod copies;
mod cors;
mod damage;
mod dedup;
mod deletes;
mod disks;
mod encryption;
mod formats;
mod forms;
mod hostile_text;
mod lifecycle;
mod limits;
mod listings;
mod locks;
mod multipart;
mod multipart_checksums;
mod multipart_listings;
mod object_attributes;
mod objects;
mod operations;
mod payloads;
mod plans;
mod ranges;
mod signatures;
mod signatures_v2;
mod slow_clients;
mod sosapi;
mod tags;
mod tls;
mod unbuilt;
mod versions;
