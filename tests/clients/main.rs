//! Real S3 clients against a real store. aws-cli, rclone and restic must be on PATH; `.ci/run` installs them.

#![allow(clippy::unwrap_used)]

mod aws;
mod rclone;
mod restic;
mod site;
