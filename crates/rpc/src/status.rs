//! What a gRPC status means: a store's error, or the fate of a call. `proto/node.proto` lists the codes.

use onefold_block::{CallError, Error};
use tonic::{Code, Status};

pub(crate) fn not_delivered(why: impl Into<String>) -> Status {
    Status::failed_precondition(why)
}

pub(crate) fn refused(why: impl Into<String>) -> Status {
    Status::permission_denied(why)
}

/// The stream failed after the message may have left.
pub(crate) fn broken(error: h2::Error) -> Status {
    Status::unknown(format!("the connection was lost in mid-call ({error})"))
}

pub(crate) fn of_store(error: Error) -> Status {
    match error {
        Error::Unavailable(why) => Status::unavailable(why),
        Error::Full => Status::resource_exhausted(""),
        Error::Damaged(why) => Status::data_loss(why),
        Error::Deposed => Status::aborted(""),
    }
}

fn describe(status: &Status, address: &str) -> String {
    match status.code() {
        Code::Unimplemented => format!("{address}: its version does not have this call"),
        _ => format!("{address}: {}", status.message()),
    }
}

pub(crate) fn to_store(status: &Status, address: &str) -> Error {
    match status.code() {
        Code::Unavailable => Error::Unavailable(status.message().into()),
        Code::ResourceExhausted => Error::Full,
        Code::DataLoss => Error::Damaged(status.message().into()),
        Code::Aborted => Error::Deposed,
        _ => Error::Unavailable(describe(status, address)),
    }
}

pub(crate) fn to_call(status: &Status, address: &str) -> CallError {
    let why = describe(status, address);
    match status.code() {
        Code::FailedPrecondition => CallError::NotDelivered(why),
        Code::PermissionDenied | Code::InvalidArgument | Code::Unimplemented => CallError::Refused(why),
        _ => CallError::NoAnswer(why),
    }
}
