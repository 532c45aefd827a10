//! Real S3 clients against a real cluster. They must be on PATH; `.ci/run` installs them.

#![allow(clippy::unwrap_used)]

mod aws;
mod boto3;
mod duplicity;
mod mc;
mod pgbackrest;
mod rclone;
mod restic;
mod s3cmd;
mod s5cmd;
mod site;
